"""`fit`: from its arguments to a training loop."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ranvier import nn, optim
from ranvier.core.context import enable_grad
from ranvier.core.devices import Device
from ranvier.core.random import default_generator
from ranvier.training.batches import Augmentation, ClassWeights, Rows, Source, check_count, labelled
from ranvier.training.history import History
from ranvier.training.loop import Callback, Loop, Place
from ranvier.training.objective import Loss, Metrics, Objective, Penalty, choose_loss, choose_metrics
from ranvier.training.parallel import team_for
from ranvier.training.probe import check_model, in_mode, is_batch_norm
from ranvier.training.progress import progress_for
from ranvier.training.schedules import SPANNING, Schedule, scheduling
from ranvier.training.scoring import Scorer
from ranvier.training.splits import Split, hold_out
from ranvier.training.steps import runnable
from ranvier.training.stopping import Monitor
from ranvier.training.timetable import Timetable
from ranvier.utils.data import DataLoader

_OPTIMIZERS: dict[str, Callable[..., optim.Optimizer]] = {
    "adam": optim.Adam,
    "adamw": optim.AdamW,
    "sgd": optim.SGD,
    "rmsprop": optim.RMSprop,
}


def fit(
    model: nn.Module,
    x: Any,
    y: Any = None,
    *,
    loss: str | Loss | None = None,
    optimizer: str | optim.Optimizer | Callable[..., optim.Optimizer] = "adam",
    epochs: int = 10,
    batch_size: int | Literal["auto"] | None = "auto",
    shuffle: bool | None = None,
    validation: Any = None,
    metrics: Metrics | None = None,
    class_weight: Any = None,
    sample_weight: Any = None,
    augment: Augmentation | None = None,
    penalty: Penalty | None = None,
    clip_norm: float | None = None,
    schedule: Schedule | None = None,
    schedule_every: Literal["batch", "epoch"] | None = None,
    patience: int | None = None,
    monitor: str | None = None,
    maximize: bool | None = None,
    callbacks: Callback | Sequence[Callback] = (),
    time_limit: float | None = None,
    checkpoint: str | Path | None = None,
    resume: bool = False,
    progress: bool = True,
    compile: bool = True,
    precision: str = "float32",
    device: Device = None,
    distributed: bool = True,
) -> History:
    """Train `model` in place, one compiled step a batch, and return its figures by epoch.

    Args:
        x, y: Arrays, tensors or memory maps with a row for each example, or tuples of them for a model with several
            inputs or outputs. Or `x` alone, a DataLoader of (inputs..., target).
        loss: A name or a function of (output, target). By default cross-entropy for integer targets, else "mse".
        optimizer: A name, an optimizer, or a function that makes one from the parameters.
        batch_size: 64 by default; None for full-batch and 1 for on-line training. A DataLoader has its own.
        shuffle: Whether to put the rows in a new order each epoch, as is the default for arrays.
        validation: A fraction of the rows, a `hold_out` split, a pair (x, y), (x, y, weights) or a DataLoader.
        metrics: Names or functions, in a list or a dict. By default accuracy under a cross-entropy.
        class_weight: "balanced", a list or a dict. It multiplies `sample_weight`, which has a number for each row.
        augment: Changes each batch of the first input: `augment(array, numpy_generator)`.
        penalty: A function of the model that is added to the loss, such as `L2(1e-4)`. The history leaves it out.
        clip_norm: The largest norm that the gradient may have.
        schedule: "one_cycle", "cosine", "plateau", a scheduler, or a function that makes one from the optimizer.
        schedule_every: By default each batch for "cosine" and for one cycle, and each epoch for the rest.
        patience: Stop once this many epochs bring no better `monitor`, and end with the best weights in any case.
        monitor: By default "val_loss", or "loss" with no validation. `maximize` says which way is better.
        callbacks: Called with the history after each epoch. One that returns True stops training.
        time_limit: Seconds after which to stop, within an epoch if need be.
        checkpoint: A file that keeps the whole state. With `resume`, training goes on from it, if it exists.
        compile: False for a model that `rv.compile` refuses. L-BFGS is never compiled.
        precision: "bfloat16" speeds up large products in training, as in `rv.compile`. Validation stays float32.
        device: Move the model there first, as `model.to(device)` does.
        distributed: Under `mpiexec`, whether the ranks train one model together, each on a share of every batch.
    """
    check_model(model)
    check_count("epochs", epochs)
    if patience is not None:
        check_count("patience", patience)
    for name, value in {"time_limit": time_limit, "clip_norm": clip_norm}.items():
        if value is not None and not value > 0:
            raise ValueError(f"{name} must be above 0, but got {value}.")
    timetable = Timetable(time_limit)
    callbacks = [callbacks] if callable(callbacks) else list(callbacks or ())
    for name, function in [("augment", augment), ("penalty", penalty), *(("callbacks", each) for each in callbacks)]:
        if function is not None and not callable(function):
            raise TypeError(f"{name} takes a function, but got {function!r:.80}.")
    team = team_for(distributed)
    path = _checkpoint_path(checkpoint, resume) if team.is_first else None
    if device is not None:
        if not compile and str(device) != "cpu":
            raise ValueError(f"Only compiled steps run on {device!r}, so it cannot go with compile=False.")
        model.to(device)

    data = labelled(x, y, sample_weight, model, joins_lone_row=any(map(is_batch_norm, model.modules())))
    team.align(model, data.generators or [default_generator])
    data, held_out = _with_validation(data, validation, model)
    data, held_out, is_weighted = _weighed(_batched(data, batch_size, shuffle), held_out, class_weight)
    team.check(data)

    loss = choose_loss(loss, loss is None and data.has_labels)
    measures = choose_metrics(metrics, loss)
    figures = [prefix + name for prefix in ([""] if held_out is None else ["", "val_"]) for name in ["loss", *measures]]
    watched = Monitor.of(monitor, maximize, figures)
    objective = Objective(loss, measures, is_weighted)
    optimizer = _optimizer_for(model, optimizer)
    is_compiled = compile and not isinstance(optimizer, optim.LBFGS)
    if precision != "float32" and not is_compiled:
        raise ValueError(f"precision={precision!r} needs a compiled step, which compile=False and L-BFGS rule out.")
    runner = partial(runnable, model=model, is_compiled=is_compiled, precision=precision)
    scorer = Scorer(model, Objective(loss, measures, is_weighted), compile, getattr(augment, "centre", None))

    with ExitStack() as stack:
        scheduler, schedules_batches = stack.enter_context(
            scheduling(schedule, schedule_every, optimizer, epochs, data.count, watched.maximize)
        )
        identity = {
            "number of rows": len(data.chosen) if isinstance(data, Rows) else None,
            "batch size": data.batch_size if isinstance(data, Rows) else data.loader.batch_size,
            "list of figures": figures,
            "optimizer": type(optimizer).__name__,
            "list of parameter groups": [len(group["params"]) for group in optimizer.param_groups],
            "schedule": scheduler and type(scheduler).__name__,
            "number of epochs, which the schedule spans,": epochs if schedule in SPANNING else None,
            "monitor": watched.name,
        }
        loop = Loop(
            model=model,
            optimizer=optimizer,
            objective=objective,
            step=team.step(model, objective, optimizer, penalty, clip_norm, runner),
            is_compiled=is_compiled,
            data=data,
            augment=augment,
            scorer=scorer,
            validation=held_out,
            epochs=epochs,
            scheduler=scheduler,
            schedules_batches=schedules_batches,
            monitor=watched,
            patience=patience,
            callbacks=callbacks,
            timetable=timetable,
            checkpoint=path,
            identity=identity,
            progress=stack.enter_context(progress_for(epochs, progress and team.is_first)),
            place=Place(_seed_for(data, augment)),
            team=team,
        )
        loop.resume()
        with in_mode(model, training=True), enable_grad():
            return loop.run()


def _checkpoint_path(checkpoint: str | Path | None, resume: bool) -> Path | None:
    if not isinstance(resume, bool) or (resume and checkpoint is None):
        raise ValueError(f"To resume, pass checkpoint=PATH and resume=True, but got {checkpoint=} and {resume=}.")
    if checkpoint is None:
        return None
    path = Path(checkpoint).expanduser()
    if path.exists() and not resume:
        raise FileExistsError(f"{path} already exists. Pass resume=True to go on from it, or choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _seed_for(data: Source, augment: Augmentation | None) -> int:
    """The seed of shuffling and augmentation. With neither, the random stream is as a hand-written loop's would be."""
    is_needed = augment is not None or (isinstance(data, Rows) and data.shuffle)
    return int(default_generator.bits(()).item()) if is_needed else 0


def _with_validation(data: Source, validation: Any, model: nn.Module) -> tuple[Source, Source | None]:
    if validation is None:
        return data, None
    if isinstance(validation, float | np.floating | Split):
        if not isinstance(data, Rows):
            raise ValueError("Rows cannot be held out of a DataLoader. Use random_split, and pass a second DataLoader.")
        split = validation if isinstance(validation, Split) else hold_out(data.targets[0], float(validation))
        if not all(len(rows) for rows in split):
            raise ValueError("A split needs some rows to train on and some to validate on, but one part is empty.")
        return data.only(split.train), data.only(split.validation)
    if isinstance(validation, DataLoader):
        return data, labelled(validation, None, None, model)
    if isinstance(validation, tuple | list) and len(validation) in (2, 3):
        return data, labelled(validation[0], validation[1], validation[2] if len(validation) > 2 else None, model)
    raise ValueError(
        f"validation is a fraction, a hold_out(...) split, (x, y) or a DataLoader, but got {validation!r:.80}."
    )


def _batched(data: Source, batch_size: Any, shuffle: bool | None) -> Source:
    if not isinstance(data, Rows):
        if batch_size != "auto" or shuffle is not None:
            raise ValueError("A DataLoader makes its own batches. Give batch_size and shuffle to it, not to fit.")
        return data
    if batch_size not in ("auto", None):
        check_count("batch_size", batch_size)
    size = 64 if batch_size == "auto" else batch_size
    return dataclasses.replace(data, batch_size=size, shuffle=shuffle is None or bool(shuffle))


def _weighed(data: Source, held_out: Source | None, class_weight: Any) -> tuple[Source, Source | None, bool]:
    """Both sets under the same weights, so that early stopping watches the loss that training lowers."""
    by_class = None
    if class_weight is not None:
        by_class = ClassWeights.of(class_weight, data.targets[0][data.chosen] if isinstance(data, Rows) else None)
    if by_class is None and not any(isinstance(part, Rows) and part.weights is not None for part in (data, held_out)):
        return data, held_out, False
    return data.weighed(by_class), None if held_out is None else held_out.weighed(by_class), True


def _optimizer_for(model: nn.Module, choice: Any) -> optim.Optimizer:
    make = _OPTIMIZERS.get(choice) if isinstance(choice, str) else choice
    optimizer = make(model.parameters()) if callable(make) else make
    if not isinstance(optimizer, optim.Optimizer):
        raise ValueError(f"optimizer is one of {list(_OPTIMIZERS)} or one from ranvier.optim, but got {choice!r:.80}.")
    if set(model.parameters()).isdisjoint(p for group in optimizer.param_groups for p in group["params"]):
        raise ValueError(
            "The optimizer holds none of this model's parameters, so nothing would be learnt.\n"
            "Make it from model.parameters(), or pass a function: optimizer=lambda parameters: optim.Adam(parameters)."
        )
    return optimizer
