"""`rv.compile`: recording a function, guarding what it assumed, and replaying it."""

from ranvier.runtime.compiled import Compiled, compile

__all__ = ["Compiled", "compile"]
