"""What the classifier and the regressor have in common: everything but their targets."""

import copy
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, MultiOutputMixin, clone
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted

import ranvier as rv
from ranvier import nn
from ranvier.core.graph import Array
from ranvier.estimators import validation
from ranvier.estimators.encoder import Encoded, TableEncoder, accepting_any_table
from ranvier.estimators.network import TableNetwork
from ranvier.estimators.settings import defaults
from ranvier.estimators.targets import Targets, target_array
from ranvier.estimators.trainer import BATCH, AveragingAdamW, Examples, Inputs, Trainee, train
from ranvier.training import History
from ranvier.training.probe import Snapshot


class NeuralEstimator(MultiOutputMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        *,
        hidden_layers: Sequence[int] | None = None,
        members: int | None = None,
        dropout: float | None = None,
        batch_norm: bool = False,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        patience: int | None = None,
        validation_fraction: float | None = None,
        validation_split: Literal["random", "time"] = "random",
        time_limit: float | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        module: nn.Module | Callable[[int, int], nn.Module] | None = None,
        encoder: TableEncoder | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.hidden_layers, self.members, self.dropout, self.batch_norm = hidden_layers, members, dropout, batch_norm
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.epochs, self.batch_size, self.patience = epochs, batch_size, patience
        self.validation_fraction, self.validation_split = validation_fraction, validation_split
        self.time_limit, self.checkpoint, self.module, self.encoder = time_limit, checkpoint, module, encoder
        self.verbose, self.random_state = verbose, random_state

    def _learn_targets(self, y: Array, classes: Any = None) -> None:
        raise NotImplementedError

    @property
    def _targets(self) -> Targets:
        raise NotImplementedError

    def _weights(self, y: Array, sample_weight: Any) -> Array:
        return np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)

    def _calibrate(self, outputs: Array, targets: Array) -> None:
        pass

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, X_val: Any = None, y_val: Any = None
    ) -> Self:
        y = target_array(y)
        seed = check_random_state(self.random_state).randint(2**31)
        self.encoder_ = (TableEncoder() if self.encoder is None else clone(self.encoder)).fit(X)
        self.n_features_in_ = self.encoder_.n_features_in_
        self._learn_targets(y)
        table, targets, weights = self.encoder_.encode(X), self._targets.encoded(y), self._weights(y, sample_weight)
        check_consistent_length(table.codes, y, weights, groups)
        chosen = defaults(len(y), table.numbers.shape[1], table.codes.shape[1], self.encoder_.is_sparse_)
        s = self.settings_ = {k: v if getattr(self, k, None) is None else getattr(self, k) for k, v in chosen.items()}
        if X_val is None:
            labels = targets if hasattr(self._targets, "labels") else np.zeros(len(y))
            by_time = self.validation_split == "time"
            hidden, self.validation_ = validation.planned(
                labels, self.validation_fraction, by_time, groups, s["members"], seed
            )
        else:
            own, y_val = self.encoder_.encode(X_val), target_array(y_val)
            table = Encoded(*map(np.concatenate, zip(table, own)))
            targets = np.concatenate([targets, self._targets.encoded(y_val)])
            weights = np.concatenate([weights, self._weights(y_val, None)])
            hidden = np.repeat([validation.NO_MEMBER, validation.EVERY_MEMBER], [len(y), len(y_val)])
            self.validation_ = f"It was validated on {len(y_val):,} rows that were given apart."
        with Snapshot():
            rv.manual_seed(seed)
            network = TableNetwork(
                table.numbers.shape[1],
                self.encoder_.category_counts,
                self._targets.outputs,
                s["hidden_layers"],
                s["members"],
                s["bins"],
                s["embedding"],
                s["dropout"],
                self.batch_norm,
            )
            if s["bins"]:
                network.place_bins(table.numbers[:: max(1, len(y) // 50_000)])
            trainee = Trainee(network)
            examples = Examples(self._inputs(table), targets, weights, hidden, s["members"])
            self.network_ = trainee.average
            self.history_ = train(
                trainee,
                examples,
                self._targets,
                s["batch_size"],
                optimizer=AveragingAdamW(trainee, s["learning_rate"], s["weight_decay"]),
                epochs=s["epochs"],
                patience=s["patience"],
                time_limit=self.time_limit,
                progress=self.verbose,
                checkpoint=self.checkpoint,
                resume=self.checkpoint is not None,
            )
        if (loader := examples.validation()) is not None:
            with rv.no_grad():
                trainee.eval()
                outputs = np.concatenate([trainee(*map(rv.tensor, batch[:-1]))[0].numpy() for batch in loader])
            self._calibrate(outputs[: len(examples.held_out)], targets[examples.held_out])
        return self

    def _inputs(self, table: Encoded) -> Inputs:
        def inputs(rows: Array) -> tuple[Array, ...]:
            numbers, codes = table.take(rows)
            numbers = numbers.toarray() if sparse.issparse(numbers) else numbers
            return (numbers, codes) if codes.shape[1] else (numbers,)

        return inputs

    def _outputs(self, X: Any) -> Array:
        check_is_fitted(self)
        table = self.encoder_.encode(X, type(self).__name__)
        rows = len(table.codes)
        return rv.predict(self.network_, self._inputs(table)(np.arange(max(rows, BATCH)) % rows))[:rows]

    def __sklearn_tags__(self) -> Any:
        return accepting_any_table(super().__sklearn_tags__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "history_" in state:
            self.history_ = History(self.history_)
