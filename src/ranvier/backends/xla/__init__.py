"""The XLA back end: a graph becomes one JAX function, for a GPU or whatever else JAX has."""
