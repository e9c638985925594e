"""Ways to run a graph."""

from ranvier.backends import cuda, cudnn, mps

__all__ = ["cuda", "cudnn", "mps"]
