"""The flags of `ranvier train FILE`."""

import dataclasses
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ranvier.data.table_format import Format
from ranvier.report import RunSettings

Task = Literal["classification", "regression"]


@dataclass(frozen=True, kw_only=True)
class _Choices:
    data: Path | None = field(default=None, kw_only=False)
    """A CSV or TSV file (also compressed), a workbook or a Parquet file."""
    target: str | None = None
    """The column to predict."""
    task: Task | None = None
    """By default, text and up to 10 different whole numbers are classes."""
    drop: list[str] = field(default_factory=list)
    """A column not to learn from. Repeat the flag, or use commas, for more."""
    type: list[str] = field(default_factory=list)
    """COLUMN=number, COLUMN=category or COLUMN=date. Repeat the flag for more."""
    preview: bool = False
    """Show how the table was understood, and stop."""
    test: Path | None = None
    """A second table to test on, in place of a fifth of the rows."""
    time: str | None = None
    """A column of dates or numbers. Train on the earlier rows, and test on the later."""
    group: str | None = None
    """A column, such as a patient, whose rows must not be divided between training and testing."""
    folds: int | None = None
    """Cross-validate on this many folds, then train on all the rows."""
    model: Literal["neural", "perceptron", "delta-rule", "linear-machine", "svm"] = "neural"
    """The others are classic classifiers."""
    layers: str | None = None
    """The widths of the hidden layers, such as 128,64. By default they, the rate and the epochs suit the data."""
    lr: float | None = None
    """The learning rate."""
    epochs: int | None = None
    """The most passes over the training rows."""
    balanced: bool = False
    """Give each class the same total weight, so that rare ones are predicted more often."""


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings, Format, _Choices):
    """Train a model to predict one column of a table from the others.

    For a folder of photos, see: ranvier train FOLDER --help
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        widths = self.layers is None or re.fullmatch(r" *[1-9]\d{0,3}([, ]+[1-9]\d{0,3}){0,31} *", self.layers)
        self.require("layers", bool(widths), "widths from 1 to 9999 with commas between them, such as 128,64")
        self.require("lr", self.lr is None or 0 < self.lr < math.inf, "above 0")
        self.require("epochs", self.epochs is None or self.epochs >= 1, "1 or more")
        self.require("folds", self.folds is None or self.folds >= 2, "2 or more")
        self.require("seed", 0 <= self.seed < 2**32, "from 0 to 4294967295")
        self.require("type", all("=" in each for each in self.type), "like zip=category")
        for one, other in (("test", "folds"), ("time", "group")):
            if getattr(self, one) and getattr(self, other):
                raise ValueError(f"--{one} and --{other} cannot be used together. Leave one out.")
        unused: tuple[str, ...] = () if self.model == "neural" else ("layers", "time_limit")
        unused += {"neural": (), "svm": ("lr", "epochs")}.get(self.model, ("balanced",))
        for name in unused:
            self.require(name, not getattr(self, name), f"left out with --model {self.model}")

    @property
    def form(self) -> Format:
        return Format(**{each.name: getattr(self, each.name) for each in dataclasses.fields(Format)})

    @property
    def types(self) -> dict[str, str]:
        return {name.strip(): kind.strip().lower() for name, _, kind in (each.rpartition("=") for each in self.type)}
