"""Figures for predictions, and what they say in plain words. Labels are class numbers, with a column each."""

from collections.abc import Mapping, Sequence

import numpy as np

from ranvier.core.graph import Array
from ranvier.report.table import Table

Scores = Mapping[str, float]

_SHOWN = {
    "accuracy": ("Accuracy", ".1%"),
    "balanced_accuracy": ("Balanced accuracy", ".1%"),
    "roc_auc": ("ROC AUC", ".3f"),
    "log_loss": ("Log loss", ".3f"),
    "r2": ("R²", ".3f"),
    "rmse": ("RMSE", ""),
    "mae": ("MAE", ""),
}


def figure(value: float) -> str:
    """Four digits, or all those before the point."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def class_scores(labels: Array, probabilities: Array, guesses: Array | None = None) -> dict[str, float]:
    guesses = probabilities.argmax(1) if guesses is None else guesses
    counts, right = np.bincount(labels), np.bincount(labels, guesses == labels)
    scores = {
        "accuracy": right.sum() / len(labels),
        "balanced_accuracy": np.mean(right[counts > 0] / counts[counts > 0]),
    }
    if probabilities.shape[1] == 2 and np.count_nonzero(counts) == 2:
        from sklearn.metrics import roc_auc_score

        scores["roc_auc"] = roc_auc_score(labels, probabilities[:, 1])
    scores["log_loss"] = 0 - np.log(probabilities[np.arange(len(labels)), labels].clip(1e-7), dtype=float).mean()
    return {name: float(value) for name, value in scores.items()}


def value_scores(values: Array, guesses: Array) -> dict[str, float]:
    """R² is left out where the values do not vary."""
    errors, variance = np.subtract(guesses, values, dtype=float), values.var(0, dtype=float).mean()
    squared = np.mean(errors**2)
    scores = {"r2": 1 - squared / variance} if variance > 0 else {}
    return {name: float(x) for name, x in {**scores, "rmse": squared**0.5, "mae": np.abs(errors).mean()}.items()}


def class_shares(labels: Array, classes: int, rows: int) -> Array:
    """The trivial baseline: for each of `rows`, the share that each class has of the training `labels`."""
    return np.tile(np.bincount(labels, minlength=classes) / len(labels), (rows, 1))


def scores_table(title: str, scores: Mapping[str, Scores], note: str = "") -> Table:
    """A row for each model."""
    names = [name for name in _SHOWN if all(name in each for each in scores.values())]
    rows = [(model, *(shown(name, each[name]) for name in names)) for model, each in scores.items()]
    return Table(title, ("", *(_SHOWN[name][0] for name in names)), rows, note=note)


def shown(name: str, value: float) -> str:
    style = _SHOWN[name][1]
    return format(value, f"z{style}") if style else figure(value)


def class_table(labels: Array, guesses: Array, classes: Sequence[object]) -> Table:
    actual, claimed, right = (
        np.bincount(x, minlength=len(classes)) for x in (labels, guesses, labels[labels == guesses])
    )
    rows = [
        (str(name), f"{count:,}", f"{hits / count:.1%}" if count else "", f"{hits / claims:.1%}" if claims else "")
        for name, count, claims, hits in zip(classes, actual, claimed, right)
    ]
    note = "Recall is the share of a class that was found. Precision is the share of its predictions that were right."
    return Table("Each class", ("Class", "Examples", "Recall", "Precision"), rows, note=note)


def verdict(
    history: Mapping[str, Sequence[float]],
    best_epoch: float | None = None,
    *,
    train: Scores | None = None,
    test: Scores | None = None,
    trivial: Scores | None = None,
    linear: Scores | None = None,
) -> str:
    """Whether a run over- or underfits, from its curves and whichever scores are known."""
    found = test and _from_scores(train or {}, test, trivial or {}, linear or {})
    return found or _from_curves(history, best_epoch) or "There is no sign of overfitting or underfitting."


def _from_scores(train: Scores, test: Scores, trivial: Scores, linear: Scores) -> str | None:
    name, loss = ("accuracy", "log_loss") if "accuracy" in test else ("r2", "rmse")
    if name not in test:
        return None
    measure, tested = "accuracy" if name == "accuracy" else "R²", shown(name, test[name])
    gap = train.get(name, test[name]) - test[name]
    if gap > 0.1 and 1 - test[name] > 1.5 * (1 - train[name]):
        return (
            f"The model overfits: its {measure} is {shown(name, train[name])} on the examples that it trained on, "
            f"but {tested} on the others. More examples would help most; or try a smaller model or fewer epochs."
        )
    if trivial and test[loss] > 0.98 * trivial[loss] and test[name] < trivial[name] + 0.02:
        return (
            "The model underfits: it does no better than always giving the same answer. "
            "Train for longer, or the inputs may say little about the target."
        )
    if name in linear and test[name] < linear[name] - 0.02 and test[loss] > linear[loss]:
        cause = "underfits" if train.get(name, 1) < linear[name] else "gains nothing from its size"
        return f"The model {cause}: its {measure} is {tested}, and a linear model's is {shown(name, linear[name])}."
    return None


def _from_curves(history: Mapping[str, Sequence[float]], best_epoch: float | None) -> str | None:
    if not history.get("loss"):
        return None
    epochs, losses, held_out = history["epoch"], history["loss"], history.get("val_loss")
    if held_out:
        best = int(np.argmin(held_out))
        noticeable = 0.1 * max(abs(held_out[best]), 0.2 * abs(held_out[0]))
        if held_out[-1] - held_out[best] > noticeable and losses[-1] < losses[best]:
            if best_epoch is not None:
                return f"Training began to overfit after epoch {best_epoch:g}, so the weights of that epoch were kept."
            return (
                f"The model overfits: the validation loss rose after epoch {epochs[best]:g}, while the training loss "
                "went on falling. Stop there, or add examples, dropout or weight decay."
            )
    watched = held_out or losses
    earlier = min(watched[: -max(1, len(watched) // 5)], default=watched[-1])
    if earlier - watched[-1] > 0.03 * abs(earlier) and watched[-1] == min(watched):
        if watched[-1] > 0.1 * watched[0]:
            return "The model underfits: the loss was still falling when training ended. Train for more epochs."
    elif len(losses) > 2 and losses[0] - min(losses) < 0.01 * abs(losses[0]):
        return "The model underfits: the training loss hardly fell. Try another learning rate or a larger model."
    return None if held_out else "No validation examples were set aside, so the curves cannot show overfitting."
