"""Ways to run a graph."""

from ranvier.backends import cudnn, mps

__all__ = ["cudnn", "mps"]
