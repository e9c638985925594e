"""What every optimizer shares: groups of parameters, state for each parameter, and the loop over them."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ranvier.core.autograd import clear_gradients
from ranvier.core.context import context, enable_grad, is_tracing, no_grad, untraced
from ranvier.core.dtypes import float64, int64
from ranvier.core.ops.creation import full, tensor
from ranvier.core.tensor import Tensor
from ranvier.optim.native import update_natively

# Parameters, or dicts that each hold some under "params" beside settings of their own.
Params = Iterable[Tensor] | Iterable[dict[str, Any]]
Group = dict[str, Any]
State = dict[str, Any]

_NOT_NEGATIVE = ("lr", "eps", "momentum", "weight_decay", "alpha", "rho", "lr_decay", "initial_accumulator_value")


class Optimizer:
    """A subclass gives its settings as `defaults`, and its rule for one parameter as `update`.

    Settings live in `param_groups` and may change between steps. A rule applies only operators to them, never
    `float` or `math`, so that a compiled step follows a change without being compiled again.
    """

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        self.defaults = defaults
        self.state: dict[Tensor, State] = defaultdict(dict)
        self.param_groups: list[Group] = []
        if isinstance(params, Tensor) or not isinstance(params, Iterable):
            raise TypeError(f"Expected model.parameters() or a list of tensors, but got a {type(params).__name__}.")
        given = _in_order(params)
        if not given:
            raise ValueError("There are no parameters to optimize. Pass model.parameters(), which can be read once.")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        """Optimize more parameters, with the default for each setting that the group leaves out."""
        given = param_group["params"]
        params = [given] if isinstance(given, Tensor) else _in_order(given)
        for parameter in params:
            if not isinstance(parameter, Tensor):
                raise TypeError(f"Only tensors can be optimized, but got {type(parameter).__name__}.")
            if not parameter.is_leaf:
                raise ValueError("A computed tensor cannot be optimized. Use x.detach().requires_grad_().")
        if not set(params).isdisjoint(self._parameters()):
            raise ValueError("A parameter is in two groups, so it would be updated twice. Give it to one.")
        group = {**self.defaults, **param_group, "params": list(dict.fromkeys(params))}
        for name in _NOT_NEGATIVE:
            if isinstance(group.get(name), int | float):
                if not group[name] >= 0:
                    raise ValueError(f"{name} must be 0 or more, but got {group[name]}.")
                group[name] = float(group[name])  # A compiled step is traced again when a setting changes its type.
        self.param_groups.append(group)

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients, which `backward` would otherwise add to."""
        clear_gradients(self._parameters(), set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. `closure`, if given, first computes the gradients and the loss."""
        loss = None if closure is None else enable_grad()(closure)()
        if context.trace is None and (first := self.param_groups[0]["params"]) and first[0].device.type != "cpu":
            warnings.warn(f"Only compiled code runs on {first[0].device}. Put @rv.compile on this step.", stacklevel=2)
        if not update_natively(self):
            self._update_all()
        return loss

    @no_grad()
    def _update_all(self) -> None:
        for group in self.param_groups:
            for parameter in group["params"]:
                if (gradient := parameter.grad) is not None:
                    self.update(
                        parameter, -gradient if group.get("maximize") else gradient, self.state[parameter], group
                    )

    def update(self, p: Tensor, g: Tensor, state: State, group: Group) -> None:
        """Change the parameter `p` and its `state` in place, given its gradient `g`."""
        raise NotImplementedError(f"{type(self).__name__} must define update or step.")

    def state_dict(self) -> dict[str, Any]:
        """The state and the settings, with each parameter replaced by its number."""
        numbers = {parameter: number for number, parameter in enumerate(self._parameters())}
        return {
            "state": {numbers[p]: dict(state) for p, state in self.state.items() if state},
            "param_groups": [group | {"params": [numbers[p] for p in group["params"]]} for group in self.param_groups],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take a copy of our saved state, or of PyTorch's. If it does not fit, nothing is changed."""
        groups = state_dict["param_groups"]
        own, saved = ([len(group["params"]) for group in side] for side in (self.param_groups, groups))
        if own != saved:
            raise ValueError(f"This optimizer has groups of {own} parameters, but the saved one had {saved}.")
        if missing := [name for name in self.defaults if any(name not in group for group in groups)]:
            raise ValueError(f"The saved state has no {', '.join(missing)}: it is not from a {type(self).__name__}.")
        owners = dict(zip((number for group in groups for number in group["params"]), self._parameters()))
        states = {
            owners[number]: {name: self._restored(name, value, owners[number]) for name, value in state.items()}
            for number, state in state_dict["state"].items()
        }
        self.state.clear()
        self.state.update(states)
        for group, settings in zip(self.param_groups, groups):
            group.update({name: value for name, value in settings.items() if name != "params"})

    def _restored(self, name: str, value: Any, parameter: Tensor) -> Any:
        if not hasattr(value, "shape"):
            return value
        restored = tensor(np.asarray(value), int64 if name == "step" else parameter.dtype)
        if restored.ndim and restored.shape != parameter.shape:
            raise ValueError(f"The saved {name} has shape {restored.shape}, but its parameter has {parameter.shape}.")
        return restored

    def __repr__(self) -> str:
        groups = [{name: value for name, value in group.items() if name != "params"} for group in self.param_groups]
        return f"{type(self).__name__}({', '.join(map(str, groups))})"


def _in_order(params: Iterable[Any]) -> list[Any]:
    if isinstance(params, set):
        raise TypeError("Parameters must come in a fixed order, for saved state to match them. Use a list.")
    return [item[1] if isinstance(item, tuple) else item for item in params]  # `named_parameters()` gives pairs.


def slot(state: State, name: str, like: Tensor, start: float = 0.0) -> Tensor:
    """A tensor of state in the shape of its parameter, made on first use."""
    if state.get(name) is None:
        with untraced():
            state[name] = full(like.shape, float(start), dtype=like.dtype)
    return state[name]


def count_step(state: State, start: int = 0) -> Tensor:
    """The number of this update, from 1. It is float64, since 1 - 0.999ᵗ loses most of its digits in float32."""
    if "step" not in state:
        with untraced():
            state["step"] = tensor(start, int64)
    return state["step"].add_(1).to(float64)


def decays(group: Group) -> bool:
    """Whether to apply weight decay. A compiled step always does, so that turning it on needs no new code."""
    return is_tracing() or group["weight_decay"] != 0


def with_l2(g: Tensor, p: Tensor, group: Group) -> Tensor:
    """The gradient once weight_decay · |p|² / 2 is added to the loss."""
    return g + group["weight_decay"] * p if decays(group) else g
