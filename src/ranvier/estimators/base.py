"""What the classifier and the regressor have in common: everything but their targets."""

import copy
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

import ranvier as rv
from ranvier import nn
from ranvier.core import ranks
from ranvier.core.errors import ShapeError
from ranvier.core.graph import Array
from ranvier.estimators import inference, settings, validation
from ranvier.estimators.encoder import Encoded, TableEncoder, accepting_any_table
from ranvier.estimators.examples import Examples, Inputs
from ranvier.estimators.network import TableNetwork
from ranvier.estimators.targets import Targets, target_array
from ranvier.estimators.trainer import Trainer
from ranvier.estimators.validation import EVERY_MEMBER, NO_MEMBER
from ranvier.training import History
from ranvier.training.batches import check_count, checked_weights
from ranvier.training.probe import seeded


@dataclass(kw_only=True, eq=False, repr=False)
class NeuralEstimator(MultiOutputMixin, BaseEstimator):  # type: ignore[misc]
    """A setting that is left as None is chosen from the size of the table.

    Args:
        hidden_layers: The width of each hidden layer.
        members: How many networks are trained side by side and averaged.
        dropout: The share of hidden units that each training step leaves out.
        batch_norm: Whether to normalise each hidden layer over the batch.
        learning_rate, weight_decay: Those of AdamW.
        epochs: The most passes over the rows.
        patience: Stop once this many epochs bring no lower validation loss. The best epoch is kept in any case.
        validation_fraction: The share of rows, or of `groups`, to hold out. With 0, every epoch is run.
        validation_split: "random", which keeps classes in proportion, or "time", which holds out the last rows.
        time_limit: Seconds after which `fit` stops training.
        checkpoint: A file that keeps the state of training. If it exists, `fit` goes on from it.
        module: A network of your own that reads the matrix of `TableEncoder.transform`. Either an `nn.Module`, which
            is copied, or a function that makes one from the numbers of inputs and outputs.
        encoder: A `TableEncoder` with other settings.
        device: Where to train and predict, as in `rv.fit`.
        verbose: Whether to show progress on standard error.
        random_state: With a number, the same data gives the same model.

    Attributes:
        encoder_: The fitted `TableEncoder`, whose `columns_` say how each column was understood.
        network_: The trained `nn.Module`.
        settings_: The settings that were used.
        history_: The figures of each epoch, as from `rv.fit`.
        validation_: A sentence on which rows were held out.
    """

    hidden_layers: Sequence[int] | None = None
    members: int | None = None
    dropout: float | None = None
    batch_norm: bool = False
    learning_rate: float | None = None
    weight_decay: float | None = None
    epochs: int | None = None
    batch_size: int | None = None
    patience: int | None = None
    validation_fraction: float | None = None
    validation_split: Literal["random", "time"] = "random"
    time_limit: float | None = None
    checkpoint: str | os.PathLike[str] | None = None
    module: nn.Module | Callable[[int, int], nn.Module] | None = None
    encoder: TableEncoder | None = None
    device: str | None = None
    verbose: bool = False
    random_state: Any = None

    # What a subclass knows about its targets

    def _learn_targets(self, y: Array, weights: Array, classes: Any) -> None:
        raise NotImplementedError

    @property
    def _targets(self) -> Targets:
        raise NotImplementedError

    def _class_weights(self, y: Array, training_y: Array) -> Array | float:
        return 1.0

    def _calibrate(self, trainer: Trainer, examples: Examples) -> None:
        """Learn from what the networks made of rows that they had not seen."""

    # Training

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Train from the start. After Ctrl-C, the estimator can be used as far as it has come.

        Args:
            X: An array, a sparse matrix, or a pandas or Polars frame, with numbers, text, dates and blanks.
            y: One target for each row, or several.
            sample_weight: How much each row counts.
            groups: A label for each row. Rows with the same one are held out together.
            X_val, y_val: Rows to validate on, instead of holding any out.
        """
        started = time.monotonic()
        settings.check(self.get_params(deep=False))
        by_time = self.validation_split == "time"
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val go together, but only one was given.")
        if X_val is not None and (groups is not None or by_time or self.validation_fraction is not None):
            raise ValueError("With X_val no rows are held out, so leave out groups and the validation_ settings.")
        with self._undone_on_error():
            y = target_array(y)
            table, targets, weights = self._begin(X, y, sample_weight)
            if X_val is None:
                members = self.settings_["members"]
                strata = targets if self._targets.are_classes else None
                hidden_from, self.validation_ = validation.planned(
                    weights, strata, groups, self.validation_fraction, by_time, members, self.seed_
                )
            else:
                y_val = target_array(y_val)
                own_table, own_targets, own_weights = self._encoded(X_val, y_val, _row_weights(None, y_val), y)
                table = table.followed_by(own_table)
                targets, weights = np.concatenate([targets, own_targets]), np.concatenate([weights, own_weights])
                hidden_from = np.repeat([NO_MEMBER, EVERY_MEMBER], [len(y), len(y_val)])
                self.validation_ = f"{len(y_val):,} other rows were given to validate on."
            examples = Examples(self._inputs(table), targets, weights, hidden_from, self.settings_["members"])
            self._train(examples, started)
        return self

    def _train(self, examples: Examples, started: float) -> None:
        trainer = Trainer(self.network_, self._targets, self.settings_)
        options = {
            "epochs": self.settings_["epochs"],
            "patience": self.settings_["patience"] if len(examples.held_out) else None,
            "time_limit": self.time_limit and max(1e-9, self.time_limit - (time.monotonic() - started)),
            "checkpoint": self.checkpoint and Path(self.checkpoint).expanduser(),
            "progress": self.verbose,
            "device": self.device,
        }
        self.history_ = History()
        try:
            with seeded(self.seed_ + 1):
                self.history_ = trainer.run(examples, callbacks=lambda so_far: self.history_.update(so_far), **options)
        except KeyboardInterrupt:
            self._calibrate(trainer, examples)
            raise
        self._calibrate(trainer, examples)

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        settings.check(self.get_params(deep=False))
        with self._undone_on_error():
            y = target_array(y)
            if self.__sklearn_is_fitted__():
                table, targets, weights = self._encoded(X, y, _row_weights(sample_weight, y), y)
            else:
                table, targets, weights = self._begin(X, y, sample_weight, classes, is_partial=True)
                self.history_ = History()
            if "_trainer" not in vars(self):
                self._trainer = Trainer(self.network_, self._targets, self.settings_)
            self._trainer.set_rate(self.learning_rate or self.settings_["learning_rate"])
            hidden_from, self.validation_ = validation.unvalidated(len(y))
            examples = Examples(self._inputs(table), targets, weights, hidden_from, self.settings_["members"])
            epoch = len(self.history_.get("epoch", ())) + 1
            with seeded(self.seed_ + epoch):
                figures = self._trainer.run(examples, epochs=1, progress=self.verbose, device=self.device).last
            self.history_.add(dict.fromkeys(self.history_, np.nan) | figures | {"epoch": epoch})
            self.history_.stopped = self.history_.best_epoch = None
            self._calibrate(self._trainer, examples)
        return self

    def _begin(
        self, X: Any, y: Array, sample_weight: Any, classes: Any = None, is_partial: bool = False
    ) -> tuple[Encoded, Array, Array]:
        """Understand the table and its targets, and make a network for them."""
        for name in ("network_", "history_", "feature_names_in_", "_trainer"):
            self.__dict__.pop(name, None)
        # A resumed training must hold out the same rows.
        is_seeded = self.random_state is not None or self.checkpoint is None
        self.seed_ = ranks.from_first(int(check_random_state(self.random_state if is_seeded else 0).randint(2**31)))
        weights = _row_weights(sample_weight, y)
        self._learn_targets(y, weights, classes)
        self.encoder_ = (TableEncoder(keep_constant=is_partial) if self.encoder is None else clone(self.encoder)).fit(X)
        self.n_features_in_ = self.encoder_.n_features_in_
        if hasattr(self.encoder_, "feature_names_in_"):
            self.feature_names_in_ = self.encoder_.feature_names_in_
        table, targets, weights = self._encoded(X, y, weights, y)
        self.settings_ = settings.chosen(self.get_params(deep=False), table, is_partial)
        with seeded(self.seed_):
            self.network_ = self._default_network(table) if self.module is None else self._own_network(table)
        return table, targets, weights

    def _encoded(self, X: Any, y: Array, weights: Array, training_y: Array) -> tuple[Encoded, Array, Array]:
        table = self.encoder_.encode(X, type(self).__name__)
        if len(table.codes) != len(y):
            raise ValueError(f"X has {len(table.codes):,} rows, but y has {len(y):,}. Each needs one an example.")
        targets, weights = self._targets.encoded(y), weights * self._class_weights(y, training_y)
        return table, targets, checked_weights(weights, "The product of class and sample weights")

    def _default_network(self, table: Encoded) -> TableNetwork:
        shape = {name: self.settings_[name] for name in settings.OF_THE_NETWORK}
        network = TableNetwork(table.numbers.shape[1], self.encoder_.category_counts, self._targets.outputs, **shape)
        network.adapt(table.numbers)
        return network

    def _own_network(self, table: Encoded) -> nn.Module:
        example, outputs = self.encoder_.one_hot(table.take([0, 0])), self._targets.outputs
        module: Any = self.module
        network = copy.deepcopy(module) if isinstance(module, nn.Module) else module(example.shape[1], outputs)
        needs = f"For this table, module must take {example.shape[1]} inputs and give {outputs} outputs"
        try:
            given = rv.predict(network, example, compile=False)[0].size
        except ShapeError as error:
            raise ValueError(f"{needs}, or be a function that makes one from those two numbers.\n{error}") from None
        if given != outputs:
            raise ValueError(f"{needs}, but it gives {given}. Two classes need one logit, and more need one each.")
        *_, last = network.modules()
        if self._targets.are_classes and isinstance(last, nn.Softmax | nn.Sigmoid):
            raise ValueError(f"module must give logits, but ends in {type(last).__name__}. Leave that layer out.")
        return network

    @contextmanager
    def _undone_on_error(self) -> Iterator[None]:
        """A refused fit leaves the earlier model. So does Ctrl-C, until training has begun."""
        before = dict(vars(self))
        try:
            yield
        except BaseException as error:
            if not (isinstance(error, KeyboardInterrupt) and self.__sklearn_is_fitted__()):
                self.__dict__ = before
            raise

    # Using the trained network

    def _inputs(self, table: Encoded) -> Inputs:
        return Inputs(table, None if isinstance(self.network_, TableNetwork) else self.encoder_)

    def _inputs_of(self, X: Any) -> Inputs:
        check_is_fitted(self)
        return self._inputs(self.encoder_.encode(X, type(self).__name__))

    def _outputs(self, X: Any) -> Array:
        inputs = self._inputs_of(X)
        return inference.outputs(self.network_, inputs)

    def _sampled_outputs(self, X: Any, samples: int) -> Array:
        check_count("samples", samples)
        inputs = self._inputs_of(X)
        with seeded(self.seed_):
            return inference.sampled_outputs(self.network_, inputs, samples)

    def hidden_activations(self, X: Any, layer: int | str = -1) -> Array:
        """What a hidden layer makes of each row, as (rows, units), with the members' units side by side.

        For a `module` of your own, `layer` may also be the name of one of its parts.
        """
        inputs = self._inputs_of(X)
        return inference.activations(self.network_, inputs, layer)

    def export_onnx(self, path: Any) -> None:
        """Write the model and its preprocessing as one ONNX file, to a path or an open file."""
        from ranvier.estimators.export import export

        check_is_fitted(self)
        export(self.encoder_, self.network_, self._targets, path)

    # scikit-learn's contract

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "history_")

    def __sklearn_tags__(self) -> Any:
        return accepting_any_table(super().__sklearn_tags__())

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in super().__getstate__().items() if name != "_trainer"}
        return state | ({"history_": (dict(self.history_), vars(self.history_))} if "history_" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(dict(state))
        if "history_" in state:
            figures, ending = state["history_"]
            self.history_ = History(figures)
            vars(self.history_).update(ending)


def _row_weights(sample_weight: Any, y: Array) -> Array:
    if sample_weight is None:
        return np.ones(len(y))
    weights = np.asarray(sample_weight, np.float64)
    if weights.shape != (len(y),):
        raise ValueError(f"sample_weight needs a number for each of {len(y):,} rows, but has shape {weights.shape}.")
    if not weights.any():
        raise ValueError("Every sample weight is zero, which leaves nothing to learn from.")
    return checked_weights(weights, "sample_weight")
