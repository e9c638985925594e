"""What the studies share, and all that a study of your own needs: settings, seeds, plots and the result."""

from ranvier.core.graph import Array
from ranvier.report.page import Picture
from ranvier.studies.kit.drawing import COLOURS, curves, dots, panels, percent, scatter, show_images
from ranvier.studies.kit.materials import Digits, accuracy, digits, mlp, train
from ranvier.studies.kit.result import Claim, Findings, Result, tabulate, write_page
from ranvier.studies.kit.settings import Between, Count, Examples, Layers, NonNegative, Positive, Share, study
from ranvier.studies.kit.trials import Runs, along, compare, generator, repeat

__all__ = [
    "COLOURS",
    "Array",
    "Between",
    "Claim",
    "Count",
    "Digits",
    "Examples",
    "Findings",
    "Layers",
    "NonNegative",
    "Picture",
    "Positive",
    "Result",
    "Runs",
    "Share",
    "accuracy",
    "along",
    "compare",
    "curves",
    "digits",
    "dots",
    "generator",
    "mlp",
    "panels",
    "percent",
    "repeat",
    "scatter",
    "show_images",
    "study",
    "tabulate",
    "train",
    "write_page",
]
