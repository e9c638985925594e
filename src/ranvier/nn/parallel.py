"""What scripts wrap a model in, in case there are several GPUs."""

from collections.abc import Sequence
from typing import Any

from ranvier.nn.module import Module


class DataParallel(Module):
    """`module` itself, as in PyTorch without a GPU. Its state-dict keys begin with "module."."""

    def __init__(self, module: Module, device_ids: Sequence[Any] | None = None) -> None:
        super().__init__()
        self.module = module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)
