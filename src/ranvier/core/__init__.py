"""Tensors, primitives, graphs and gradients. Nothing here knows a back end."""

# Tensor's methods are the functions in `ops`, which in turn make tensors. Loading it first settles that cycle.
from ranvier.core import tensor as tensor

# isort: split
from ranvier.core import random as random
