"""The CPU back end: loop nests become LLVM IR, then object code, then one native call."""
