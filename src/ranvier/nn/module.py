"""The base class of layers and models."""

from __future__ import annotations

import inspect
import re
import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Self

from ranvier.core.autograd import clear_gradients
from ranvier.core.context import no_grad
from ranvier.core.devices import placement, requested
from ranvier.core.dtypes import DType, float32, float64
from ranvier.core.errors import ShapeError
from ranvier.core.ops.creation import tensor
from ranvier.core.tensor import Tensor
from ranvier.nn.hooks import Hook, RemovableHandle, with_backward_hooks
from ranvier.nn.parameter import Parameter

# A longer list or dict is searched for layers only if it starts with one, so that a replay memory costs nothing.
_LONGEST_SEARCHED = 256


class IncompatibleKeys(NamedTuple):
    """The keys that only the model has, and those that only the state dict has."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class Module:
    """A function with state. Subclasses keep layers and parameters as attributes, and define `forward`.

    Nothing is registered: a module's parts are whatever its attributes hold now, in plain lists and dicts too.
    """

    training = True
    # An instance has these only once it needs them, since a compiled function checks every attribute on every call.
    _buffer_is_saved: Mapping[str, bool] = MappingProxyType({})
    _forward_pre_hooks: Sequence[Hook] = ()
    _forward_hooks: Sequence[Hook] = ()
    _backward_hooks: Sequence[Hook] = ()

    def __init__(self) -> None:
        self.training = True

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(vars(self).get(name), Parameter) and not isinstance(value, Parameter | None):
            raise TypeError(
                f"{name} is a parameter, and a {type(value).__name__} there would be neither trained nor saved.\n"
                f"Assign nn.Parameter(value), or change its values with {name}.data = value."
            )
        super().__setattr__(name, value)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} cannot be called: it has no forward method.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            for hook in tuple(self._forward_pre_hooks):
                if (changed := hook(self, args)) is not None:
                    args = changed if isinstance(changed, tuple) else (changed,)
            output = with_backward_hooks(self, args, kwargs) if self._backward_hooks else self.forward(*args, **kwargs)
            for hook in tuple(self._forward_hooks):
                if (changed := hook(self, args, output)) is not None:
                    output = changed
            return output
        except ShapeError as error:
            _name_the_layer(error, self)
            raise

    def register_forward_pre_hook(self, hook: Hook, *, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, args)` before each `forward`. What it returns, if anything, replaces the arguments."""
        return RemovableHandle(vars(self).setdefault("_forward_pre_hooks", []), hook, prepend)

    def register_forward_hook(self, hook: Hook, *, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, args, output)` after each `forward`. What it returns, if anything, replaces the output."""
        return RemovableHandle(vars(self).setdefault("_forward_hooks", []), hook, prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` in the backward pass. What it returns replaces `grad_input`."""
        return RemovableHandle(vars(self).setdefault("_backward_hooks", []), hook, prepend)

    register_backward_hook = register_full_backward_hook

    # Adding parts

    def _add(self, name: str, value: Any, kind: type) -> None:
        if value is not None and not isinstance(value, kind):
            raise TypeError(f"{name!r} must be a {kind.__name__} or None, but got {type(value).__name__}.")
        if not name or "." in name or hasattr(type(self), name):
            raise KeyError(f"{name!r} cannot name a part: it is empty, has a dot, or is one of Module's own names.")
        setattr(self, name, value)

    def add_module(self, name: str, module: Module | None) -> None:
        self._add(name, module, Module)

    register_module = add_module

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self._add(name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Keep a tensor that is converted with the module, and saved with it if `persistent`, but not trained."""
        self._add(name, tensor, Tensor)
        self._buffer_is_saved = {**self._buffer_is_saved, name: persistent}

    # Finding parts. Scripts read PyTorch's three tables; here a write to one would be lost, so it fails.

    @property
    def _modules(self) -> Mapping[str, Module]:
        return MappingProxyType(dict(_held(vars(self), Module)))

    @property
    def _parameters(self) -> Mapping[str, Parameter]:
        return MappingProxyType(dict(_held(vars(self), Parameter)))

    @property
    def _buffers(self) -> Mapping[str, Tensor]:
        return MappingProxyType({k: x for k in self._buffer_is_saved if isinstance(x := vars(self).get(k), Tensor)})

    def _children(self) -> Iterator[tuple[str, Module]]:
        # A layer may keep its parent in a plain list, and that must not send `train` round in a circle.
        listed = _proper(self._modules, _attached(self))
        return ((name, child) for name, child in listed if "." not in name or id(self) not in _attached(child))

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return _distinct(self._children())

    def named_modules(self, *, prefix: str = "", remove_duplicate: bool = True) -> Iterator[tuple[str, Module]]:
        """This module and all that it contains, each with its dotted path."""
        found = _descendants(self, prefix, _attached(self), ())
        return _distinct(found) if remove_duplicate else found

    def _named_tensors(
        self, own: Callable[[Module], Mapping[str, Tensor]], prefix: str, recurse: bool, distinct: bool
    ) -> Iterator[tuple[str, Any]]:
        attached = _attached(self)
        owners = _descendants(self, prefix, attached, ()) if recurse else [(prefix, self)]
        found = ((_join(path, name), x) for path, owner in owners for name, x in _proper(own(owner), attached))
        return _distinct(found) if distinct else found

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named_tensors(lambda module: module._parameters, prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named_tensors(lambda module: module._buffers, prefix, recurse, remove_duplicate)

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> Module:
        return _look_up(self.named_modules(remove_duplicate=False), target, "layer")

    def get_parameter(self, target: str) -> Parameter:
        return _look_up(self.named_parameters(remove_duplicate=False), target, "parameter")

    def get_buffer(self, target: str) -> Tensor:
        return _look_up(self.named_buffers(remove_duplicate=False), target, "buffer")

    # Changing every part

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        """Call `fn` on every module, children before their parent."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Switch dropout and batch normalisation to their behaviour in training or, with False, in prediction."""
        if not isinstance(mode, bool):
            raise ValueError(f"train() takes True or False, but got {type(mode).__name__}. To train, call rv.fit.")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_gradients(self.parameters(), set_to_none)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Move the parameters and buffers, and convert the float ones, in place. The arguments are `Tensor.to`'s."""
        device, dtype = requested(*args, **kwargs)
        if dtype is not None and dtype.kind != "f":
            raise TypeError(f"A module's parameters must stay floats, but got {dtype}.")
        for x in (*self.parameters(), *self.buffers()):
            if dtype is not None and x.dtype.kind == "f" and dtype != x.dtype:
                gradient, x.data = x.grad, x.detach().to(dtype)
                x.grad = None if gradient is None else gradient.to(dtype)
            if device is not None and device != x.device:
                x.device, placement.changes = device, object()
        return self

    def float(self) -> Self:
        return self.to(float32)

    def double(self) -> Self:
        return self.to(float64)

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self, device: Any = None) -> Self:
        return self.to("cuda" if device is None else device)

    # Saving and loading

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> OrderedDict[str, Tensor]:
        """The parameters and persistent buffers by name. They follow later training, so copy them for a snapshot."""

        def saved(module: Module) -> dict[str, Tensor]:
            return {**module._parameters, **{k: x for k, x in module._buffers.items() if module._buffer_is_saved[k]}}

        tensors = self._named_tensors(saved, "", recurse=True, distinct=False)
        return OrderedDict((prefix + name, x if keep_vars else x.detach()) for name, x in tensors)

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> IncompatibleKeys:
        """Copy in our tensors, PyTorch's, or arrays. If anything does not fit, nothing is changed."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(
                f"Expected a dict such as model.state_dict() gives, but got {type(state_dict).__name__}.\n"
                "To fill a model from a file, call rv.load(path, module=model)."
            )
        own = self.state_dict(keep_vars=True)
        # Older PyTorch files, many pretrained networks among them, have no count of batches.
        missing = [key for key in own if key not in state_dict and not key.endswith("num_batches_tracked")]
        keys = IncompatibleKeys(missing, [key for key in state_dict if key not in own])
        values = {key: _copied(state_dict[key], x.dtype) for key, x in own.items() if key in state_dict}
        problems = [
            f"{key} has shape {own[key].shape} in the model, but {value.shape} in the state dict."
            for key, value in values.items()
            if value.shape != own[key].shape
        ]
        if strict:
            problems += [f"{kind} keys: {names}." for kind, names in zip(["Missing", "Unexpected"], keys) if names]
        if problems:
            raise RuntimeError("\n".join([f"The state dict does not fit this {type(self).__name__}.", *problems]))
        with no_grad():
            for key, value in values.items():
                own[key].copy_(value)
        return keys

    # Printing

    def extra_repr(self) -> str:
        """What to print between the brackets. Ranvier's own layers show the settings that are not at their default."""
        if not _is_built_in(self):
            return ""
        signature = inspect.signature(type(self)).parameters
        return ", ".join(f"{k}={v!r}" for k, v in settings(self).items() if not _is_default(v, signature[k].default))

    def __repr__(self) -> str:
        name, extra = type(self).__name__, self.extra_repr()
        children = [f"({key}): {child!r}" for key, child in self._children()]
        if not children:
            return f"{name}({extra})"
        return "\n".join([f"{name}(", *(textwrap.indent(line, "  ") for line in [extra, *children] if line), ")"])


def settings(layer: Module) -> dict[str, Any]:
    """The constructor's arguments for a layer like this one, apart from tensors and layers, from its attributes."""
    found = {}
    for name, argument in inspect.signature(type(layer)).parameters.items():
        if name not in vars(layer):
            continue
        value = vars(layer)[name]
        if isinstance(argument.default, bool) and not isinstance(value, bool):
            found[name] = bool(value) if isinstance(value, int) else value is not None  # `bias=True` became a tensor.
        elif not isinstance(value, Tensor | Module):
            found[name] = value
    return found


def _is_default(value: Any, default: Any) -> bool:
    return value == default or (isinstance(value, tuple) and set(value) == {default})


def _is_built_in(module: Module) -> bool:
    return type(module).__module__.startswith("ranvier.nn.")


def _copied(value: Any, dtype: DType) -> Tensor:
    """Our own tensor from a state dict's entry, which may be another library's, or a view of the model being filled."""
    return tensor(value.detach() if hasattr(value, "detach") else value, dtype)


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _held(container: Any, kind: type, outer: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each `kind` in nested lists, tuples and dicts, with the dotted keys that lead to it."""
    is_data = bool(outer) and len(container) > _LONGEST_SEARCHED
    for key, value in container.items() if isinstance(container, dict) else enumerate(container):
        if isinstance(value, kind):
            is_data = False
            yield str(key), value
        elif isinstance(value, (list, tuple, dict)) and id(value) not in outer:
            for rest, found in _held(value, kind, (*outer, id(container))):
                is_data = False
                yield f"{key}.{rest}", found
        if is_data:
            return


def _attached(root: Module) -> set[int]:
    """The identities of the modules and parameters that are reached from `root` by attributes alone."""
    found: set[int] = set()
    pending: list[Module | Parameter] = [root]
    while pending:
        if id(part := pending.pop()) not in found:
            found.add(id(part))
            if isinstance(part, Module):
                pending.extend(value for value in vars(part).values() if isinstance(value, (Module, Parameter)))
    return found


def _proper(parts: Mapping[str, Any], attached: set[int]) -> list[tuple[str, Any]]:
    """`parts` without those in a plain list that also have an attribute, which keeps the names equal to PyTorch's."""
    return [(name, part) for name, part in parts.items() if "." not in name or id(part) not in attached]


def _descendants(module: Module, path: str, attached: set[int], outer: tuple[int, ...]) -> Iterator[tuple[str, Module]]:
    yield path, module
    outer = (*outer, id(module))
    for name, child in _proper(module._modules, attached):
        if id(child) not in outer:
            yield from _descendants(child, _join(path, name), attached, outer)


def _distinct(named: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    seen = set()
    for name, part in named:
        if id(part) not in seen:
            seen.add(id(part))
            yield name, part


def _look_up(named: Iterator[tuple[str, Any]], target: str, kind: str) -> Any:
    parts = dict(named)
    if target not in parts:
        raise AttributeError(f"There is no {kind} named {target!r}. There are: {', '.join(filter(None, parts))}.")
    return parts[target]


def _name_the_layer(error: ShapeError, caller: Module) -> None:
    """Say which layer raised `error`, by its path from `caller`. Each enclosing call lengthens the path."""
    layer, problem = vars(error).setdefault("_origin", (caller, str(error)))
    path = next((name for name, module in caller.named_modules() if module is layer), None)
    if path is not None:
        label = f"{path} ({type(layer).__name__})" if path else type(layer).__name__
        subject = re.match(r"\w+(?= expects )", problem) if _is_built_in(layer) else None
        error.args = (label + problem[subject.end() :] if subject else f"In {label}: {problem}",)
