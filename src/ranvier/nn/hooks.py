"""Functions that run before or after a module's `forward`."""

from collections.abc import Callable
from typing import Any, Self

Hook = Callable[..., Any]


class RemovableHandle:
    """Keeps a hook in place until `remove()` is called, or a `with` block on the handle ends."""

    def __init__(self, hooks: list[Hook], hook: Hook, prepend: bool) -> None:
        self.hooks: list[Hook] | None = hooks
        self.hook = hook
        hooks.insert(0 if prepend else len(hooks), hook)

    def remove(self) -> None:
        if self.hooks is not None:
            self.hooks.remove(self.hook)
            self.hooks = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()
