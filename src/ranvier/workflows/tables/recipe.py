"""The estimator that the flags ask for, as an object and as a script that does what the command did."""

import dataclasses
import importlib
from pathlib import Path
from typing import Any, NamedTuple

from ranvier.estimators import TableEncoder
from ranvier.workflows.tables.model import TableModel
from ranvier.workflows.tables.planning import Plan
from ranvier.workflows.tables.settings import Settings

MOST_KERNEL_ROWS = 50_000  # A kernel SVM's time grows with the square of the rows.
_CLASSIC = {
    "perceptron": ("Perceptron", {"pocket": True, "max_iter": 50}),
    "delta-rule": ("DeltaRule", {"max_iter": 200}),
    "linear-machine": ("LinearMachine", {"pocket": True, "max_iter": 50}),
}
_READING = ("data", "target", "task", "drop", "type", "test", "time", "group", "folds", "seed")

_SCRIPT = '''\
"""What `ranvier train` did, in Python. Change the estimator, and run it again."""

import ranvier as rv
from {module} import {name}
{encoder_import}from ranvier.workflows.tables import Settings, TableModel, plan

# Read and type the table, and choose the rows to test on. `table.rows` is a pandas frame.
table = plan(Settings({reading}))


def trained(places):
    estimator = {name}({arguments})
    return TableModel(estimator, table.schema{encoder}).fit(*table.training(places))


for train, test in table.splits:
    model = trained(train)
    print(model.scores(table.rows.iloc[test]))
{refit}
rv.save(model, "script-model.safetensors")
'''


class Recipe(NamedTuple):
    module: str
    name: str
    arguments: dict[str, Any]

    @classmethod
    def of(cls, settings: Settings, plan: Plan) -> "Recipe":
        weights = {"class_weight": "balanced" if settings.balanced else None}
        if settings.model == "neural":
            module, name = "estimators", "NeuralClassifier" if plan.task == "classification" else "NeuralRegressor"
            arguments: dict[str, Any] = {
                "hidden_layers": settings.layers and tuple(map(int, settings.layers.replace(",", " ").split())),
                "learning_rate": settings.lr,
                "epochs": settings.epochs,
                "validation_split": "time" if settings.time else None,
                **weights,
            }
        elif settings.model == "svm":
            module, name = "classic", "SVM"
            arguments = {"kernel": "rbf" if len(plan.final) <= MOST_KERNEL_ROWS else "linear", **weights}
        else:
            module, (name, usual) = "classic", _CLASSIC[settings.model]
            arguments = {**usual, "learning_rate": settings.lr, "max_iter": settings.epochs or usual["max_iter"]}
        given = {key: value for key, value in arguments.items() if value is not None}
        return cls(f"ranvier.{module}", name, {**given, "random_state": settings.seed})

    @property
    def is_neural(self) -> bool:
        return self.module == "ranvier.estimators"

    def __str__(self) -> str:
        return f"{self.name}({_spelt(self.arguments)})"

    def model(self, plan: Plan, **running: Any) -> TableModel:
        """`running` holds the checkpoint and its like, which only the neural estimators take."""
        make = getattr(importlib.import_module(self.module), self.name)
        if self.is_neural:
            return TableModel(make(**self.arguments, **running), plan.schema)
        return TableModel(make(**self.arguments), plan.schema, TableEncoder())

    def script(self, settings: Settings) -> str:
        reading = {name: getattr(settings, name) for name in _READING} | dataclasses.asdict(settings.form)
        for name in ("data", "test"):
            reading[name] = reading[name] and str(Path(reading[name]).expanduser().absolute())
        return _SCRIPT.format(
            module=self.module,
            name=self.name,
            reading=_spelt({name: value for name, value in reading.items() if value}),
            arguments=_spelt(self.arguments),
            encoder_import="" if self.is_neural else "from ranvier.estimators import TableEncoder\n",
            encoder="" if self.is_neural else ", TableEncoder()",
            refit="model = trained(table.final)\n" if settings.folds else "",
        )


def _spelt(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in arguments.items())
