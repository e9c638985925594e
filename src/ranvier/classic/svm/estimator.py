"""The support vector classifier, as users see it."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import _check_sample_weight

from ranvier.classic.base import Classifier
from ranvier.classic.rows import Matrix, dense, squared_norms
from ranvier.classic.svm import pairs
from ranvier.classic.svm.kernels import Kernel
from ranvier.classic.svm.machines import Machine, Training
from ranvier.classic.svm.spaces import KernelScorer, LinearScorer, kernel_trainer, linear_trainer
from ranvier.classic.svm.workers import hire, spans
from ranvier.core.graph import Array

SCORES_IN_BATCH = 2_000_000
_POSITIVE = Interval(Real, 0, None, closed="neither")


class SVM(Classifier):
    """The boundary with the widest margin: it minimises |w|²/2 + C Σ max(0, 1 - y f(x)). Cortes and Vapnik, 1995.

    The arguments, defaults and fitted attributes are those of scikit-learn's `SVC`, with `solver` added. More than two
    classes get a machine for each pair, and a vote.

    Args:
        C: The price of slack. `float("inf")` asks for a hard margin.
        kernel: "linear", "poly", "rbf", "sigmoid", "precomputed", or a function of two matrices.
        degree: Of the polynomial kernel, (gamma x·z + coef0)^degree.
        gamma: A number, "scale" for 1 / (features * variance), or "auto" for 1 / features.
        coef0: The constant in the polynomial and sigmoid kernels.
        shrinking: Has no effect: the solvers always set settled rows aside.
        probability: Whether to offer `predict_proba`, which costs five more fits.
        tol: The largest violation of the conditions for an optimum, and the largest relative duality gap.
        cache_size: Megabytes of kernel values that each machine may hold while it trains.
        class_weight: A factor of C for each class, or "balanced".
        verbose: Whether to print a line for each machine.
        max_iter: The most steps for each machine, or -1 to leave that to the solver.
        decision_function_shape: "ovr" for a score a class, or "ovo" for a score a pair.
        break_ties: Whether the scores settle a tied vote, which otherwise goes to the first class.
        random_state: The seed of the folds for `probability`, and of the subgradient method's order. None is 0.
        solver: "dual", or "subgradient" for the textbook's much slower method, with a linear kernel and a finite C.

    Fitting also sets `converged_` and, for each pair of classes, `margin_` (1 / |w|), `objective_` and `duality_gap_`
    (the most by which the objective can exceed its least).
    """

    _parameter_constraints: ClassVar = {
        "C": [Interval(Real, 0, None, closed="right")],
        "kernel": [StrOptions({"linear", "poly", "rbf", "sigmoid", "precomputed"}), callable],
        "degree": [Interval(Integral, 0, None, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "tol": [_POSITIVE],
        "cache_size": [_POSITIVE],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "random_state": ["random_state"],
        "solver": [StrOptions({"dual", "subgradient"})],
    } | {flag: ["boolean"] for flag in ("shrinking", "probability", "break_ties")}

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Matrix, Matrix], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        solver: str = "dual",
    ) -> None:
        self.C, self.kernel, self.degree, self.gamma, self.coef0 = C, kernel, degree, gamma, coef0
        self.shrinking, self.probability, self.tol, self.cache_size = shrinking, probability, tol, cache_size
        self.class_weight, self.verbose, self.max_iter = class_weight, verbose, max_iter
        self.decision_function_shape, self.break_ties = decision_function_shape, break_ties
        self.random_state, self.solver = random_state, solver

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row's weight multiplies its C, so a weight of 2 is the row twice and a weight of 0 leaves it out."""
        x, labels = self._training_data(X, y)
        self._check_settings(x)
        weights = _check_sample_weight(sample_weight, x, dtype=np.float64, ensure_non_negative=True)
        labels, factors = self._weigh(labels, weights)
        self._kernel = self.kernel, self._chosen_gamma(x, weights), int(self.degree), float(self.coef0)
        seed = 0
        if self.probability or self.solver == "subgradient":
            seed = check_random_state(self.random_state or 0).randint(2**31 - 1)
        if self.kernel == "linear":
            trainer = linear_trainer(x, seed if self.solver == "subgradient" else None)
        else:
            trainer = kernel_trainer(x, Kernel(*self._kernel), self.cache_size)
        limit = math.inf if self.max_iter < 0 else self.max_iter
        training = Training(trainer, labels, factors, self.C, self.tol, limit, self.verbose)
        machines = training.machines(weights if self.probability else None, seed)
        self._keep(machines, x, labels)
        self._prepare_to_score()
        complaints = [machine.complaint for machine in machines if machine.complaint]
        share = f" This befell {len(complaints):,} of {len(machines):,} pairs of classes." * (len(machines) > 1)
        self._finish(not complaints, f"{''.join(complaints[:1])}{share}")
        return self

    def decision_function(self, X: Any) -> Array:
        """With two classes f(x), which is positive for the second. With more, see `decision_function_shape`."""
        x, classes = self._new_data(X), len(self.classes_)
        if classes > 2 and self.decision_function_shape == "ovr":
            return self._scores(x, lambda scores: pairs.ranking(scores, classes))
        return self._scores(x, lambda scores: scores.T if classes > 2 else scores[0])

    def predict(self, X: Any) -> Array:
        x, classes = self._new_data(X), len(self.classes_)
        tally = pairs.ranking if self.break_ties else pairs.votes
        winners = self._scores(x, lambda scores: tally(scores, classes).argmax(1) if classes > 2 else scores[0] > 0)
        return self.classes_[winners.astype(int)]

    def _offers_probability(self) -> bool:
        if not self.probability:
            raise AttributeError("Probabilities need SVM(probability=True).")
        return True

    @available_if(_offers_probability)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Platt's probabilities. Near a boundary the likeliest class can differ from the one that wins the vote."""
        x = self._new_data(X)
        if not len(self._sigmoids):
            raise ValueError("This SVM was fitted with probability=False. Fit it again.")
        return self._scores(x, lambda scores: pairs.probabilities(scores, self._sigmoids, len(self.classes_)))

    @available_if(_offers_probability)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Array:
        return np.log(self.predict_proba(X))

    def margins(self, X: Any, y: Any) -> Array:
        """Each row's distance from the boundary, y f(x) / |w|, which is negative on the wrong side.

        With more than two classes there is a column for each pair, and NaN where the row is in neither class.
        """
        return self._functional_margins(X, y) * self.margin_

    def slacks(self, X: Any, y: Any) -> Array:
        """max(0, 1 - y f(x)): up to 1 inside the margin, and more on the wrong side. Shaped like `margins`, with 0."""
        return np.fmax(1 - self._functional_margins(X, y), 0)

    @property
    def coef_(self) -> Matrix:
        """w for each pair of classes."""
        if self._coef is None:
            raise AttributeError("coef_ exists only with kernel='linear'.")
        return self._coef

    def _check_settings(self, x: Matrix) -> None:
        if self.solver == "subgradient" and (self.kernel != "linear" or math.isinf(self.C)):
            raise ValueError("solver='subgradient' needs kernel='linear' and a finite C. Otherwise use solver='dual'.")
        if self.kernel == "precomputed" and x.shape[0] != x.shape[1]:
            raise ValueError(f"A precomputed kernel must be a square matrix, but has shape {x.shape}.")
        values = x.data if sparse.issparse(x) else x
        if max(values.max(initial=0), -values.min(initial=0)) > 1e50:
            raise ValueError("X holds values beyond 1e50, whose products would overflow. Scale the features.")

    def _weigh(self, labels: Array, weights: Array) -> tuple[Array, Array]:
        """The labels and each row's factor of C. A row of no weight is labelled -1; an empty class is dropped."""
        totals = np.bincount(labels, weights)
        if self.class_weight == "balanced":
            by_class = np.divide(totals[totals > 0].mean(), totals, out=np.zeros_like(totals), where=totals > 0)
        elif self.class_weight:
            by_class = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
        else:
            by_class = np.ones_like(totals)
        if not (np.isfinite(by_class) & (by_class >= 0)).all():
            raise ValueError(f"Class weights must be finite and not negative, but are {self.class_weight}.")
        factors, kept = weights * by_class[labels], totals * by_class > 0
        if kept.sum() < 2:
            raise ValueError("SVM needs two or more classes, but the weights are zero for all but one class or none.")
        self.classes_, self.class_weight_ = self.classes_[kept], by_class[kept]
        return np.where(factors > 0, kept.cumsum()[labels] - 1, -1), factors

    def _chosen_gamma(self, x: Matrix, weights: Array) -> float:
        if self.gamma != "scale" or self.kernel not in ("rbf", "poly", "sigmoid"):
            return 1 / x.shape[1] if isinstance(self.gamma, str) else float(self.gamma)
        shares = weights / (weights.sum() * x.shape[1])  # Of each entry.
        mean = shares @ np.asarray(x.sum(1)).ravel()
        if sparse.issparse(x):
            counts = np.diff(x.indptr)
            variance = np.repeat(shares, counts) @ (x.data - mean) ** 2 + shares @ (x.shape[1] - counts) * mean**2
        else:
            variance = sum(
                shares[span] @ squared_norms(x[span] - mean) for span in spans(len(x), 100_000 // x.shape[1])
            )
        return float(1 / (x.shape[1] * variance)) if variance > 1e-24 * mean**2 + 1e-200 else 1.0

    def _keep(self, machines: list[Machine], x: Matrix, labels: Array) -> None:
        classes, stack = len(self.classes_), sparse.vstack if sparse.issparse(x) else np.vstack
        rows = np.concatenate([machine.support for machine in machines])
        support = np.unique(rows)
        self.support_ = support[np.argsort(labels[support], kind="stable")].astype(np.int32)
        self.n_support_ = np.bincount(labels[support], minlength=classes).astype(np.int32)
        self.support_vectors_ = np.empty((0, 0)) if self.kernel == "precomputed" else x[self.support_]
        places = np.zeros(len(labels), int)
        places[self.support_] = np.arange(len(support))
        other = np.repeat(sum(pairs.rivals(classes)), [len(machine.support) for machine in machines]) - labels[rows]
        dual_coef = np.zeros((classes - 1, len(support)))
        dual_coef[other - (other > labels[rows]), places[rows]] = np.concatenate([machine.beta for machine in machines])
        self.dual_coef_ = type(x)(dual_coef) if sparse.issparse(x) else dual_coef
        self._coef = stack([machine.weights for machine in machines]) if self.kernel == "linear" else None
        self._sigmoids = np.array([machine.sigmoid for machine in machines if machine.sigmoid is not None])
        self.intercept_ = np.array([machine.intercept for machine in machines])
        self.margin_ = np.array([machine.margin for machine in machines])
        self.objective_ = np.array([machine.objective for machine in machines])
        self.duality_gap_ = np.array([machine.gap for machine in machines])
        self.n_iter_ = np.array([machine.steps for machine in machines])

    def _prepare_to_score(self) -> None:
        self._scorer: LinearScorer | KernelScorer
        if self._coef is not None:
            self._scorer = LinearScorer(self._coef)
        else:
            vectors = self.support_vectors_, self.support_, self.n_support_, dense(self.dual_coef_)
            self._scorer = KernelScorer(Kernel(*self._kernel), *vectors)

    def _scores(self, x: Matrix, summarise: Callable[[Array], Array]) -> Array:
        """What `summarise` makes of the pairs' scores, a batch of rows at a time."""
        batches = spans(x.shape[0], min(self._scorer.batch(x), SCORES_IN_BATCH // len(self.intercept_)))
        with hire() as workers:

            def score(batch: slice) -> Array:
                sums = self._scorer.sums(x[batch] if len(batches) > 1 else x, workers)
                return summarise(sums + self.intercept_[:, None])

            return np.concatenate(workers.map(score, batches))

    def _functional_margins(self, X: Any, y: Any) -> Array:
        x, y = self._new_data(X), column_or_1d(y)
        check_consistent_length(x, y)
        matches = y[:, None] == self.classes_
        if len(unknown := y[~matches.any(1)]):
            raise ValueError(f"y holds {unknown.tolist()[0]!r}, which is not one of the classes {self.classes_}.")
        positive, negative = pairs.rivals(len(self.classes_))
        signs = np.select([matches[:, positive], matches[:, negative]], [1.0, -1.0], np.nan)
        margins = signs * self._scores(x, np.transpose)
        return margins if len(self.classes_) > 2 else margins[:, 0]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_scorer"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "converged_" in state:
            self._prepare_to_score()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags
