"""The operations on tensors, one family a file. Each primitive stands beside the functions that use it."""
