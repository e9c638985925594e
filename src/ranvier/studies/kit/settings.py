"""From a function to a study: its arguments are checked, and it is seeded and timed."""

import functools
import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Annotated, Any, Literal, get_args, get_origin

import ranvier as rv
from ranvier.studies.kit.result import Findings, Result


@dataclass(frozen=True)
class Between:
    """The range of a setting, ends included: `Annotated[int, Between(1, 10)]`."""

    low: float
    high: float


Count = Annotated[int, Between(1, 100_000)]
Layers = Annotated[int, Between(1, 100)]
Examples = Annotated[int, Between(50, 4000)]  # Of the training digits that come with Ranvier.
Positive = Annotated[float, Between(1e-12, 1e6)]
NonNegative = Annotated[float, Between(0, 1e6)]
Share = Annotated[float, Between(0, 1)]

_SEED = inspect.Parameter(
    "seed", inspect.Parameter.KEYWORD_ONLY, default=0, annotation=Annotated[int, Between(0, 2**32 - 1)]
)


def _checked(name: str, value: Any, annotation: Any) -> Any:
    if get_origin(annotation) is Literal and value not in get_args(annotation):
        raise ValueError(f"{name} must be one of {list(get_args(annotation))}, but got {value!r}.")
    if get_origin(annotation) is not Annotated:
        return value
    kind, limits = get_args(annotation)
    family, noun = (Integral, "whole number") if kind is int else (Real, "number")
    if not (isinstance(value, family) and limits.low <= value <= limits.high):
        raise ValueError(f"{name} must be a {noun} from {limits.low:.10g} to {limits.high:.10g}, but got {value!r}.")
    return kind(value)


def study(experiment: Callable[..., Findings]) -> Callable[..., Result]:
    """Make a study of a function whose docstring opens with its question. It gains the argument `seed`.

    The caller's stream of random numbers is left as it was.
    """
    name = experiment.__module__.rpartition(".")[2].strip("_").replace("_", "-")
    manual = inspect.getdoc(experiment) or name
    signature = inspect.Signature([*inspect.signature(experiment).parameters.values(), _SEED])

    @functools.wraps(experiment)
    def run(**given: Any) -> Result:
        if unknown := [key for key in given if key not in signature.parameters]:
            raise TypeError(f"The {name} study has no setting {unknown[0]!r}. It has {list(signature.parameters)}.")
        settings = {
            key: _checked(key, given.get(key, each.default), each.annotation)
            for key, each in signature.parameters.items()
        }
        stream, began = rv.get_rng_state(), time.perf_counter()
        rv.manual_seed(settings["seed"])
        try:
            findings = experiment(**{key: value for key, value in settings.items() if key != "seed"})
        finally:
            rv.set_rng_state(stream)
        return Result(name, manual.splitlines()[0], settings, time.perf_counter() - began, findings)

    run.__doc__ = f"{manual}\n    seed: The first seed. The same seed gives the same result."
    vars(run)["__signature__"] = signature.replace(return_annotation=Result)
    return run
