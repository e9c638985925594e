"""Functions that run before or after a module's `forward`, or as gradients pass back through it."""

from collections.abc import Callable
from typing import Any, Self

from ranvier.core.context import context
from ranvier.core.dispatch import is_tensor
from ranvier.core.function import Function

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


class _Tap(Function):
    """Passes values on, and shows their gradients together to `watch`, which may return others."""

    @staticmethod
    def forward(ctx: Any, watch: Hook, *values: Any) -> tuple[Any, ...]:
        ctx.watch = watch
        ctx.mark_non_differentiable(*(x for x in values if is_tensor(x) and not x.requires_grad))
        return values

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        gradients = tuple(g if is_needed else None for g, is_needed in zip(gradients, ctx.needs_input_grad[1:]))
        return None, *(ctx.watch(gradients) or gradients)


def _tapped(watch: Hook, values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(y if is_tensor(x) and x.requires_grad else x for x, y in zip(values, _Tap.apply(watch, *values)))


def with_backward_hooks(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The module's `forward`, such that its backward hooks are called once the gradients of `args` are known."""
    is_reached = context.grad_enabled and any(is_tensor(x) and x.requires_grad for x in args)
    arrived: tuple[Any, ...] = ()

    def call_hooks(gradients: tuple[Any, ...]) -> tuple[Any, ...]:
        for hook in tuple(module._backward_hooks):
            gradients = tuple(hook(module, gradients, arrived) or gradients)
        return gradients

    def arrive(gradients: tuple[Any, ...]) -> None:
        nonlocal arrived
        arrived = gradients
        if not is_reached:
            call_hooks((None,) * count)

    count = len(args)
    output = module.forward(*_tapped(call_hooks, args), **kwargs)
    return _tapped(arrive, output) if type(output) is tuple else _tapped(arrive, (output,))[0]
