"""Modules as plain data. A file can name only our layers and the models that `kinds` lists."""

import inspect
import json
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from ranvier import nn
from ranvier.core.tensor import Tensor
from ranvier.io.kinds import MODELS, class_of, kind_of
from ranvier.io.sketch import Sketch
from ranvier.nn.module import Module, settings

LAYERS = {name: cls for name, cls in vars(nn).items() if isinstance(cls, type) and issubclass(cls, Module)}

_KINDS = {cls: name for name, cls in LAYERS.items()}
_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)

Plan = dict[str, Any]  # "class", "arguments", and the plans of its "parts" by name.


class WeightsOnlyError(TypeError, ValueError):
    """A file with the weights of a model, but not the means to build it."""


class _NoPlan(Exception):
    """Why a module cannot be built again from a file alone."""


@dataclass
class SavedModule:
    class_name: str
    plan: Plan | str  # Or the reason that there is none.
    state: dict[str, Tensor]
    ties: dict[str, str]  # From a key to an earlier key of the same tensor.
    evaluating: list[str]  # The paths of the parts that are not in training mode.

    @classmethod
    def of(cls, module: Module) -> Self:
        state = module.state_dict(keep_vars=True)
        first = {id(tensor): key for key, tensor in reversed(state.items())}
        ties = {key: first[id(tensor)] for key, tensor in state.items() if first[id(tensor)] != key}
        evaluating = [path for path, part in module.named_modules(remove_duplicate=False) if not part.training]
        return cls(type(_bare(module)).__name__, _proven_plan(module, state), dict(state), ties, evaluating)

    def rebuilt(self) -> Module:
        if isinstance(self.plan, str):
            raise WeightsOnlyError(
                f"The file has only the weights of this {self.class_name!s:.80}, because {self.plan:.300}.\n"
                "Build the model and pass it: rv.load(path, module=model)."
            )
        module = Sketch(partial(_build, self.plan), self.state).filled()
        tensors = module.state_dict(keep_vars=True)
        for key, earlier in self.ties.items():
            if tensors[key] is not tensors[earlier]:
                path, _, name = key.rpartition(".")
                setattr(module.get_submodule(path), name, tensors[earlier])
        evaluating = set(self.evaluating)
        for path, part in module.named_modules(remove_duplicate=False):
            part.training = path not in evaluating
        return module


def _bare(module: Module) -> Module:
    """The module itself, if this is what `rv.compile` made of one."""
    return inspect.unwrap(module)


def _proven_plan(module: Module, state: dict[str, Tensor]) -> Plan | str:
    """A plan that has been seen to build a module like this one, or the reason that there is none."""
    try:
        plan = _plan(module)
        faithful = _outline(Sketch(partial(_build, plan), state).module) == _outline(module)
    except _NoPlan as reason:
        return str(reason)
    except (TypeError, ValueError) as refusal:
        return f"its attributes are not enough to build it ({refusal})"
    return plan if faithful else "it was changed after it was built, or does not keep all its settings"


def _plan(module: Module) -> Plan:
    module = _bare(module)
    cls = type(module)
    kind = _KINDS.get(cls) or kind_of(cls, MODELS)
    if kind is None:
        raise _NoPlan(f"{cls.__name__} is not one of Ranvier's own classes")
    arguments = settings(module)
    try:
        json.dumps(arguments, default=np.generic.item)
    except TypeError:
        raise _NoPlan(f"a {cls.__name__} was given a function or another object") from None
    # Other parts are made by the constructor itself.
    given = module._modules if cls in _CONTAINERS else inspect.signature(cls).parameters
    parts = {name: _plan(part) for name, part in module._modules.items() if name in given}
    return {"class": kind, "arguments": arguments, "parts": parts}


def _outline(module: Module) -> list[Any]:
    """Everything about a module that a plan must get right."""
    parts = {path: _bare(part) for path, part in module.named_modules(remove_duplicate=False)}
    built = [(path, type(part), settings(part)) for path, part in parts.items()]
    return [built, {key: tensor.shape for key, tensor in module.state_dict(keep_vars=True).items()}]


def _build(plan: Plan) -> Module:
    cls = LAYERS.get(plan["class"]) or class_of(plan["class"], MODELS)
    parts = {name: _build(part) for name, part in plan["parts"].items()}
    if "weights" in plan["arguments"]:
        raise ValueError("a model may not ask for weights from another file, or from a download")
    if cls not in _CONTAINERS:
        return cls(**plan["arguments"], **parts)
    container = cls()
    for name, part in parts.items():
        container.add_module(name, part)
    return container
