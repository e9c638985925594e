"""A setting that PyTorch scripts make for NVIDIA's GPUs. It cannot change a result here."""

from types import SimpleNamespace

matmul = SimpleNamespace(allow_tf32=False)
