"""One small file of each kind that Ranvier saves, kept as it was first written, with what it gave then.

`python -m tests.io.specimens` writes those that are missing. A file that is there is never written again: users have
files like it.
"""

import argparse
import contextlib
import importlib
import inspect
import json
import math
import shutil
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

import ranvier as rv
from ranvier import nn, optim
from ranvier.cli import main
from ranvier.io import kinds, modules
from ranvier.training import History, Run
from ranvier.utils.data import DataLoader, TensorDataset

FOLDER = Path(__file__).with_name("saved")
MODEL, CHECKPOINT = Path("model.safetensors"), Path("checkpoint.safetensors")


class Specimen(NamedTuple):
    write: Callable[[], Any]  # Leaves files in the present folder.
    read: Callable[[], dict[str, Any]]  # From those files to named numbers and text.


def wave(*shape):
    return np.sin(np.arange(math.prod(shape)) ** 2 % 1009).reshape(shape).astype(np.float32)


X = wave(60, 3)
LABELS = np.array(["low", "mid", "high"])[np.digitize(X[:, 0] + X[:, 1] / 2, [-0.4, 0.4])]
TABLE = pd.DataFrame(
    {
        "size": np.where(np.arange(60) % 9, (8 * X[:, 0]).round(), np.nan),
        "shop": np.array(["north", "south", "NA"])[np.arange(60) % 3],
        "day": pd.date_range("2020-01-01", periods=60, freq="11D"),
    }
)


def patterned(state):
    """Give the float tensors short repeating values of a workable size, which compress to almost nothing."""
    rng = np.random.default_rng(0)
    for name, tensor in state.items():
        if tensor.is_floating_point():
            values = np.resize(rng.permutation(np.arange(-15, 16)) / 16, tensor.shape)
            if tensor.ndim > 1:
                values *= 2.0 ** -(tensor[0].numel().bit_length() // 2)
            else:
                values = values / 4 + name.endswith(("weight", "running_var", "scale"))
            tensor.data.copy_(rv.tensor(values))


# Models and other objects


def made(kind, *arguments, **options):
    return kinds.class_of(kind, kinds.MODELS | kinds.OBJECTS)(*arguments, **options)


def loaded(kind):
    contents = rv.load(MODEL)
    assert type(contents) is kinds.class_of(kind, kinds.MODELS | kinds.OBJECTS)
    return contents


def inputs_for(network):
    example = network.example_input()
    scale = {"f": 1, "u": 255, "i": 3}[example.dtype.kind]
    return (scale * abs(wave(2, *example.shape[1:]))).astype(example.dtype)


def model(kind, *arguments, x=None):
    def write():
        network = made(kind, *arguments)
        patterned(network.state_dict())
        rv.save(network, MODEL)

    def read():
        network = loaded(kind)
        outputs = rv.predict(network, inputs_for(network) if x is None else x, compile=False)
        parts = outputs if isinstance(outputs, tuple) else [outputs]
        scores = np.hstack([part.reshape(2, -1)[:, :: part[0].size // 20 + 1] for part in parts])
        return {"outputs": scores, "classes": list(getattr(network, "classes", ()))}

    return Specimen(write, read)


def estimator(kind, x, y, methods, **options):
    def read():
        fitted = loaded(kind)
        settings = fitted.get_params()
        return {name: getattr(fitted, name)(x[:4]) for name in methods} | {name: settings[name] for name in options}

    return Specimen(lambda: rv.save(made(kind, **options).fit(x, y), MODEL), read)


def write_word2vec():
    sentences = [[f"w{(first * step) % 7}" for step in range(9)] for first in range(1, 40)]
    rv.save(made("word2vec", sentences, vector_size=4, min_count=1, epochs=2, workers=1), MODEL)


def read_word2vec():
    words = loaded("word2vec")
    nearest, cosines = zip(*words.wv.most_similar("w1", topn=3))
    return {"nearest": nearest, "cosines": cosines, "loss": words.history["loss"], "counts": words.counts}


def write_layers():
    special = {"unflattened_size": (2, 2), "body": nn.Tanh(), "module": nn.Tanh()}
    layers = {}
    for name, cls in modules.LAYERS.items():
        arguments = inspect.signature(cls).parameters.values()
        required = [x.name for x in arguments if x.default is x.empty and x.kind is x.POSITIONAL_OR_KEYWORD]
        extra = {"scale_factor": 2} if name.startswith("Upsampl") else {}
        if not name.startswith("Transformer"):
            layers[name] = cls(**{key: special.get(key, 2) for key in required}, **extra)
    rv.save(layers, MODEL)


def read_layers():
    return {name: sum(x.sum().item() for x in layer.state_dict().values()) for name, layer in rv.load(MODEL).items()}


def write_values():
    plain = [{3}, b"\0\xff", Path("runs/a"), rv.float32, rv.device("cpu"), argparse.Namespace(lr=0.5), (math.nan,)]
    rv.save({"plain": plain, "sparse": scipy.sparse.csr_array(np.eye(2, 3))}, MODEL)


def read_values():
    values = rv.load(MODEL)
    return {"plain": list(map(str, values["plain"])), "sparse": values["sparse"].toarray()}


# Checkpoints and run folders. Each stopped early, and is read by going on with it.


def fit_checkpoint(has_loader):
    def fit(**options):
        network = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.2), nn.Tanh(), nn.Linear(4, 2))
        x, y = X, (LABELS == "low").astype(int)
        if has_loader:
            options |= {"x": DataLoader(TensorDataset(rv.tensor(x), rv.tensor(y)), 16, shuffle=True)}
            options |= {"optimizer": optim.SGD(network.parameters(), 0.1, 0.9), "schedule": "plateau"}
        else:
            options |= {"x": x, "y": y, "batch_size": 16, "validation": 0.2, "patience": 9, "schedule": "one_cycle"}
            options |= {"augment": lambda rows, rng: rows + rng.normal(0, 0.1, rows.shape)}
        history = rv.fit(network, epochs=3, checkpoint=CHECKPOINT, resume=True, compile=False, **options)
        return {"loss": history["loss"], "outputs": rv.predict(network, X[:3], compile=False)}

    return Specimen(lambda: (fit(callbacks=lambda _: True), fit(time_limit=1e-9)), fit)


def succeed(*arguments):
    assert main([*arguments, "--out", "run"]) == 0
    for unread in ("report.html", "train.py"):
        Path("run", unread).unlink(missing_ok=True)


def command(*arguments, again, shown):
    def write():
        if arguments[0] == "train":
            TABLE.assign(level=LABELS).to_csv("table.csv", index=False)
        succeed(*arguments)

    def read():
        figures = shown(rv.load("run" / MODEL))
        shutil.copytree("run", "before")
        if again:
            succeed(*again, "--resume")
        assert main(["compare", "before", "run"]) == 0
        result = json.loads(Path("run/result.json").read_text())
        return figures | {"status": result["status"], "epochs": result["history"].get("epoch", [])}

    return Specimen(write, read)


def practice(system, learner, kept, **options):
    def begin(**more):
        module = importlib.import_module(f"ranvier.zoo.{system.replace('-', '_')}")
        this = Run(system, module.Settings(out=Path("run"), time_limit=1e-9, **more))
        return this, getattr(module, learner)(this.settings)

    def write():
        this, agent = begin(**options)
        while not (figures := agent.advance(lambda: None)):
            pass
        this.history = History({name: [value] for name, value in figures.items()})
        for part in vars(agent).values():
            if isinstance(part, nn.Module):
                patterned(part.state_dict())
        for moments in agent.optimizer.state.values():
            patterned({f"{name}.scale": x.view(-1) for name, x in moments.items() if name != "step"})
        this.practise(agent, getattr(agent, kept))
        this.folder.record("time limit", history=this.history, metrics={})

    def read():
        this, agent = begin(resume=True)
        network = getattr(agent, kept)
        history = this.practise(agent, network)
        outputs = rv.predict(network, inputs_for(network), compile=False)
        return {"outputs": outputs[0], "done": agent.done, "updates": agent.updates, **history}

    return Specimen(write, read)


_CLASSIC = ("predict", "decision_function")
_SMALL = {"hidden_layers": (3,), "epochs": 2, "random_state": 0}
_FEW_GAMES = {"simulations": 2, "window": 200, "tournament_games": 2, "generation_games": 4, "parallel_games": 4}
_TRAIN = ("train", "table.csv", "--target", "level")


def _table_answers(table_model):
    return {"probabilities": table_model.predict_proba(TABLE[:3]), "classes": table_model.classes_}


SPECIMENS = {
    "lenet5": model("lenet5", "1998"),
    "lenet5 modern": model("lenet5", "modern", list("abcdefghij")),
    "zipcode": model("zipcode"),
    "mlp": model("mlp", [3]),
    "alexnet": model("alexnet", "reduced", ["cat", "dog"]),
    "resnet": model("resnet", 8),
    "autoencoder": model("autoencoder"),
    "gan": model("gan"),
    "nettalk": model("nettalk", 3, 3),
    "lstm": model("lstm", "abcé", "lstm", 3),
    "alvinn": model("alvinn", 2, (-30.0, 25.0), (0.1, 0.2, 0.8, 0.9)),
    "dqn": model("dqn", "Breakout", 4),
    "alphago zero": model("alphago zero", "go", 5, 25, 1, 4),
    "imagenet resnet": model("imagenet resnet", "BasicBlock", [1, 1, 1, 1], 3, x=wave(2, 3, 16, 16)),
    "image classifier": model("image classifier", ["cat", "dog"], 16),
    "table network": model("table network", 2, [3], 2, [3], 2, 0, x=(wave(2, 2), np.array([[0], [2]]))),
    "neural classifier": estimator("neural classifier", TABLE, LABELS, ["predict", "predict_proba"], **_SMALL),
    "neural regressor": estimator("neural regressor", TABLE, X[:, 0], ["predict", "predict_interval"], **_SMALL),
    "table encoder": estimator("table encoder", TABLE, None, ["transform"], max_categories=5),
    "table model": command(*_TRAIN, "--model", "linear-machine", again=(), shown=_table_answers),
    "perceptron": estimator("perceptron", X, LABELS, _CLASSIC, pocket=True, max_iter=5),
    "delta rule": estimator("delta rule", X, LABELS, _CLASSIC, max_iter=5),
    "linear machine": estimator("linear machine", X, LABELS, _CLASSIC, max_iter=5),
    "svm": estimator("svm", X, LABELS, [*_CLASSIC, "predict_proba"], C=2.0, probability=True),
    "svm linear": estimator("svm", scipy.sparse.csr_matrix(X), LABELS, _CLASSIC, kernel="linear"),
    "word2vec": Specimen(write_word2vec, read_word2vec),
    "layers": Specimen(write_layers, read_layers),
    "values": Specimen(write_values, read_values),
    "fit checkpoint": fit_checkpoint(has_loader=False),
    "fit checkpoint of a loader": fit_checkpoint(has_loader=True),
    "mlp run": command(
        *("run", "mlp", "--data", "mnist-sample", "--layers", "1", "--width", "1", "--epochs", "1"),
        *("--time-limit", "1e-9"),
        again=("run", "mlp"),
        shown=lambda network: {"outputs": rv.predict(network, inputs_for(network), compile=False)},
    ),
    "table run": command(
        *_TRAIN, "--layers", "3", "--epochs", "2", "--time-limit", "1e-9", again=_TRAIN, shown=_table_answers
    ),
    "dqn run": practice("dqn", "Agent", "kept", env="CartPole-v1", steps=2000, environments=2, buffer=100),
    "alphago zero run": practice("alphago-zero", "Learner", "champion", size=5, blocks=1, width=4, **_FEW_GAMES),
}


def archive_of(name):
    return FOLDER / f"{name.replace(' ', '-')}.tar.xz"


def _anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def _keep(name):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("files").mkdir()
        with contextlib.chdir("files"):
            rv.manual_seed(0)
            SPECIMENS[name].write()
        with contextlib.chdir(shutil.copytree("files", "copy")):
            figures = {key: np.asarray(value).tolist() for key, value in SPECIMENS[name].read().items()}
        Path("files/expected.json").write_text(json.dumps(figures))
        with tarfile.open(archive_of(name), "x:xz") as archive:
            archive.add("files", ".", filter=_anonymous)


if __name__ == "__main__":
    for name in SPECIMENS:
        if not archive_of(name).exists():
            _keep(name)
