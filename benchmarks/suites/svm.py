"""The SVM beside scikit-learn's `SVC` and `LinearSVC`, on LIBSVM's data, on digits, and on problems from the seed."""

import os
import statistics
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.process import Child
from benchmarks.settings import Settings
from benchmarks.tables import Row, Table

# NumPy is imported only in the children, after they have set their environment.

LIBSVM = ["a9a", "w8a"]
DRAWN = ["small", "many-classes", "wide", "text", "badly-scaled"]
FORMS = ["sparse", "dense"]
TRIAL_STEPS = 150
LONG = 3.0  # Seconds. A fit that takes longer is not repeated.


@dataclass(frozen=True)
class Entrant:
    model: str
    form: str
    kernel: str
    tol: float | None = None  # None is the model's default.


@dataclass(frozen=True)
class Outcome:
    fit: float  # Seconds.
    predict: float
    accuracy: float  # Percent, on held-out rows.
    objective: float | None  # With two classes.


def svm(settings: Settings) -> Iterator[Table]:
    def chosen(names: list[str]) -> list[str]:
        return [name for name in names if not settings.only or name in settings.only]

    rbf, linear = Table("RBF kernel, default settings"), Table("Linear kernel, C = 1")
    rbf.notes.append("Both get the form of input that is faster for `SVC`. Objectives are worked out from the models.")
    linear.notes.append("Each gets sparse input. `LinearSVC` has hinge loss, and penalises its intercept.")
    with Child() as ours, Child() as theirs:
        for name in chosen([*LIBSVM, "mnist", *DRAWN]):
            form = theirs.call(_faster_form, name, settings.seed)
            entrants = [(ours, Entrant("SVM", form, "rbf")), (theirs, Entrant("SVC", form, "rbf"))]
            rbf.rows.append({"Data": name, "Input": form} | _comparison(*_race(entrants, name, settings)))
        yield rbf
        for workload in chosen([f"{name}-linear" for name in LIBSVM]):
            name = workload.removesuffix("-linear")
            models = [("SVC", None), ("SVM", None), ("LinearSVC", None), ("SVM", 0.1), ("LinearSVC", 0.1)]
            entrants = [(ours if m == "SVM" else theirs, Entrant(m, "sparse", "linear", tol)) for m, tol in models]
            outcomes = _race(entrants, name, settings)
            for (model, tol), outcome in zip(models, outcomes):
                row = {"Data": name, "Model": model, "tol": str(tol or "default"), "Fit s": outcome.fit}
                row |= {"Accuracy": f"{outcome.accuracy:.2f}", "Objective over SVC's": _excess(outcome, outcomes[0])}
                linear.rows.append(row)
        yield linear


def _comparison(ours: Outcome, theirs: Outcome) -> Row:
    return {
        "Fit s": ours.fit,
        "SVC fit s": theirs.fit,
        "Fit ratio": theirs.fit / ours.fit,
        "Predict s": ours.predict,
        "SVC predict s": theirs.predict,
        "Predict ratio": theirs.predict / ours.predict,
        "Accuracy": f"{ours.accuracy:.2f}",
        "SVC accuracy": f"{theirs.accuracy:.2f}",
        "Objective over SVC's": _excess(ours, theirs),
    }


def _excess(outcome: Outcome, reference: Outcome) -> str:
    return f"{outcome.objective / reference.objective - 1:+.4%}" if outcome.objective and reference.objective else ""


def _race(entrants: list[tuple[Child, Entrant]], name: str, settings: Settings) -> list[Outcome]:
    """Each entrant's median times, over alternating rounds."""
    turns: list[list[Outcome]] = [[] for _ in entrants]
    for _ in range(settings.rounds):
        for (child, entrant), outcomes in zip(entrants, turns):
            if not outcomes or outcomes[0].fit < LONG:
                outcomes.append(child.call(_measure, entrant, name, settings.seed, not outcomes))
    medians = [[statistics.median(getattr(o, part) for o in turn) for part in ("fit", "predict")] for turn in turns]
    return [Outcome(*times, turn[0].accuracy, turn[0].objective) for times, turn in zip(medians, turns)]


def _faster_form(name: str, seed: int) -> str:
    """By `SVC`'s first steps on all the rows. A sample would fit in the processor's cache, and flatter dense input."""
    from sklearn.svm import SVC

    def seconds(form: str) -> float:
        x, y, _, _ = _data(name, seed, form)
        start = time.process_time()
        SVC(max_iter=TRIAL_STEPS).fit(x, y)
        return time.process_time() - start

    warnings.simplefilter("ignore")
    return "sparse" if name == "text" else min(FORMS, key=seconds)


def _model(entrant: Entrant) -> Any:
    options = {} if entrant.tol is None else {"tol": entrant.tol}
    if entrant.model == "SVM":
        from ranvier.classic import SVM

        return SVM(kernel=entrant.kernel, **options)
    from sklearn.svm import SVC, LinearSVC

    return SVC(kernel=entrant.kernel) if entrant.model == "SVC" else LinearSVC(loss="hinge", **options)


def _measure(entrant: Entrant, name: str, seed: int, is_first: bool) -> Outcome:
    x, y, test_x, test_y = _data(name, seed, entrant.form)
    warnings.simplefilter("ignore")  # LinearSVC stops at its limit of passes.
    if is_first:
        rows = slice(None, None, max(1, len(y) // 1000))
        _model(entrant).fit(x[rows], y[rows]).predict(x[:10])  # Loads the library and its compiled code.
    model, start = _model(entrant), time.perf_counter()
    model.fit(x, y)
    fitted = time.perf_counter()
    predictions = model.predict(test_x)
    times = fitted - start, time.perf_counter() - fitted
    objective = _objective(model, x, y) if is_first and len(model.classes_) == 2 else None
    return Outcome(*times, 100 * float((predictions == test_y).mean()), objective)


def _objective(model: Any, x: Any, y: Any) -> float:
    """|w|²/2 + Σ hinge, from the model's coefficients and scikit-learn's kernel."""
    import numpy as np
    from scipy import sparse
    from sklearn.metrics.pairwise import rbf_kernel

    def dense(matrix: Any) -> Any:
        return matrix.toarray() if sparse.issparse(matrix) else matrix

    if hasattr(model, "coef_"):
        weights = dense(model.coef_)[0]
        sums, squared_norm = x @ weights, weights @ weights
    else:
        x, beta = dense(x) if x.shape[1] < 1000 else x, dense(model.dual_coef_)[0]
        variance = x.power(2).mean() - x.mean() ** 2 if sparse.issparse(x) else x.var()
        gamma, vectors = 1 / (x.shape[1] * variance), x[model.support_]
        sums = np.concatenate([rbf_kernel(x[at : at + 500], vectors, gamma) @ beta for at in range(0, len(y), 500)])
        squared_norm = beta @ sums[model.support_]
    signs = np.where(y == model.classes_[1], 1, -1)
    return float(squared_norm / 2 + np.maximum(0, 1 - signs * (sums + model.intercept_[0])).sum())


@cache
def _data(name: str, seed: int, form: str) -> tuple[Any, Any, Any, Any]:
    from scipy import sparse

    def formed(x: Any) -> Any:
        if form == "dense":
            return x.toarray() if sparse.issparse(x) else x
        x = sparse.csr_matrix(x)
        x.indices, x.indptr = x.indices.astype("int32"), x.indptr.astype("int32")  # As `SVC` demands.
        return x

    x, test_x, y, test_y = _split(name, seed)
    return formed(x), y, formed(test_x), test_y


@cache
def _split(name: str, seed: int) -> list[Any]:
    from sklearn.datasets import load_svmlight_file
    from sklearn.model_selection import train_test_split

    if name == "mnist":
        from ranvier.data import load

        digits, count = load("mnist"), 10_000
        images = [part[:count].reshape(count, -1) / 255 for part in (digits.train_images, digits.test_images)]
        return [*images, digits.train_labels[:count], digits.test_labels]
    if name in DRAWN:
        return train_test_split(*_drawn(name, seed), test_size=0.2, random_state=0)
    folder = Path(os.environ["RANVIER_DATA"]) / "libsvm"
    x, y = load_svmlight_file(str(folder / f"{name}.gz"))
    if name == "w8a":
        return train_test_split(x, y, test_size=0.2, random_state=0)
    test_x, test_y = load_svmlight_file(str(folder / f"{name}.t.gz"), n_features=x.shape[1])
    return [x, test_x, y, test_y]


def _drawn(name: str, seed: int) -> tuple[Any, Any]:
    import numpy as np
    from scipy import sparse
    from sklearn.datasets import make_blobs, make_classification
    from sklearn.feature_extraction.text import TfidfTransformer

    generator = np.random.default_rng(seed)
    if name == "many-classes":
        return make_blobs(6000, 30, centers=40, cluster_std=8, random_state=seed)
    if name == "text":  # 100 words a row, by Zipf's law, of which five depend on the class.
        y, words = generator.integers(2, size=4000), (50_000 ** generator.random((4000, 100))).astype(int)
        words[:, :5] = (2 * words[:, :5] + y[:, None] + 100) % 50_000
        counts = sparse.csr_matrix((np.ones(words.size), (np.arange(words.size) // 100, words.ravel())))
        return TfidfTransformer().fit_transform(counts), y
    shape = {"small": (500, 20), "wide": (600, 5000), "badly-scaled": (8000, 20)}[name]
    x, y = make_classification(*shape, n_informative=15, flip_y=0.05, random_state=seed)
    if name == "badly-scaled":
        x = x * 10 ** generator.uniform(-3, 5, 20) + 10 ** generator.uniform(0, 5, 20)
    return x, y
