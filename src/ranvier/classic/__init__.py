"""The learners that came before deep networks, and two classic systems that are tools in their own right."""

# ruff: noqa: F401
# mypy: implicit-reexport

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ranvier.classic.cover import cover_count, cover_probability, separable, separator, simulate_cover
    from ranvier.classic.delta import DeltaRule
    from ranvier.classic.embeddings import Word2Vec, WordVectors
    from ranvier.classic.graphs import Chain, Graph, Ranks, diagnose_chain, pagerank, random_surfer, read_edges
    from ranvier.classic.hebbian import hebb
    from ranvier.classic.likelihood import fit_bernoulli, fit_categorical, fit_gaussian
    from ranvier.classic.perceptron import LinearMachine, Perceptron
    from ranvier.classic.svm import SVM

# Each name loads on first use, so that one learner does not pay for the libraries of another.
_MODULES = {
    "cover": ["cover_count", "cover_probability", "separable", "separator", "simulate_cover"],
    "delta": ["DeltaRule"],
    "embeddings": ["Word2Vec", "WordVectors"],
    "graphs": ["Chain", "Graph", "Ranks", "diagnose_chain", "pagerank", "random_surfer", "read_edges"],
    "hebbian": ["hebb"],
    "likelihood": ["fit_bernoulli", "fit_categorical", "fit_gaussian"],
    "perceptron": ["LinearMachine", "Perceptron"],
    "svm": ["SVM"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"ranvier.classic has no {name!r}.")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
