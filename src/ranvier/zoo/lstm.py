"""A language model that reads a text one character at a time, and then writes more like it.

The LSTM is Hochreiter and Schmidhuber's, 1997, with the forget gate that Gers added in 2000. Beside it stands the
plain recurrent network of Elman, 1990. The task and the Shakespeare are those of Karpathy's char-rnn, 2015.
"""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import Tensor, nn, optim
from ranvier.core.graph import Array
from ranvier.data import texts
from ranvier.report import RunSettings, Table
from ranvier.report.page import Passage, Picture
from ranvier.report.table import printable
from ranvier.training import Run
from ranvier.utils.data import DataLoader, IterableDataset

Cell = Literal["lstm", "rnn"]

_FEWEST_CHARACTERS = 2000
_MOST_FOR_VALIDATION = 20_000
_CHARACTERS_TO_READ = 8_000_000  # Over all epochs, unless their number is given.


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    """Train a recurrent network to predict the next character of a text."""

    text: Path | None = None
    """A plain text file of your own. By default 1 MB of Shakespeare, which is downloaded once."""
    encoding: str = "utf-8"
    """How that file was saved."""
    cell: Cell = "lstm"
    """Long short-term memory, or a plain recurrent network."""
    hidden: int = 384
    """Units in each layer."""
    layers: int = 1
    """Recurrent layers."""
    dropout: float = 0.1
    """The share of each layer's outputs to drop in training."""
    epochs: int | None = None
    """Passes over the text. By default enough to read 8 million characters, but from 1 to 30."""
    steps: int = 64
    """Characters in a passage, which is as far back as a gradient goes."""
    batch_size: int = 16
    """Passages in each step."""
    lr: float | None = None
    """The peak of the one-cycle learning rate: by default 0.008 for the LSTM and 0.002 for the plain network."""
    weight_decay: float = 0.08
    """The decay of AdamW."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("hidden", "layers", "steps", "batch_size"):
            self.require(name, getattr(self, name) >= 1, "1 or more")
        self.require("seed", self.seed >= 0, "0 or more")
        self.require("dropout", 0 <= self.dropout < 1, "0 or more and below 1")
        self.require("epochs", self.epochs is None or self.epochs >= 1, "1 or more")
        self.require("lr", self.lr is None or 0 < self.lr < math.inf, "above 0")
        self.require("weight_decay", 0 <= self.weight_decay < math.inf, "0 or more")


# The network


class CharacterModel(nn.Module):
    """From (N, steps) places in `alphabet` to (N, len(alphabet), steps) scores for the character after each."""

    def __init__(
        self, alphabet: str, cell: Cell = "lstm", hidden: int = 384, layers: int = 1, dropout: float = 0.0
    ) -> None:
        super().__init__()
        if cell not in ("lstm", "rnn"):
            raise ValueError(f'cell is "lstm" or "rnn", but got {cell!r}.')
        self.alphabet, self.cell, self.hidden, self.layers, self.dropout = alphabet, cell, hidden, layers, dropout
        self.embedding = nn.Embedding(len(alphabet), 64)
        self.recurrent = (nn.LSTM if cell == "lstm" else nn.RNN)(64, hidden, layers, dropout=dropout)
        self.output = nn.Linear(hidden, len(alphabet))

    def forward(self, codes: Tensor) -> Tensor:
        units, _ = self.recurrent(self.embedding(codes.T))
        return self.output(F.dropout(units, self.dropout, self.training)).permute(1, 2, 0)

    def example_input(self) -> Array:
        return np.zeros((1, 64), np.int64)

    def encode(self, text: str) -> Array:
        """The place of each character in the alphabet."""
        if unknown := sorted(set(text) - set(self.alphabet)):
            raise ValueError(f"The model's text had no {', '.join(map(repr, unknown[:10]))}, so it cannot read that.")
        numbered = text.translate({ord(character): place for place, character in enumerate(self.alphabet)})
        return np.frombuffer(numbered.encode("utf-32-le", "surrogatepass"), "<i4")

    def surprise(self, text: str, streams: int = 1) -> Array:
        """-log p of each character but the first, given all before it. More `streams` are faster, but each is a part
        of the text that starts with an empty memory.
        """
        codes = self.encode(text)
        length = 64 * math.ceil((len(codes) - 1) / streams / 64)
        padded = np.pad(codes, (0, streams * length + 1 - len(codes)))
        inputs, targets = padded[:-1].reshape(streams, length), padded[1:].reshape(streams, length)
        read, losses = Reader(self), np.empty((streams, length), np.float32)
        for start in range(0, length, 64):
            part = np.s_[:, start : start + 64]
            losses[part] = -np.take_along_axis(read(inputs[part]), targets[part][..., None], 2)[..., 0]
        return losses.ravel()[: len(codes) - 1]

    def sample(self, prompt: str = "", length: int = 500, temperature: float = 0.8, seed: int | None = None) -> str:
        """`length` characters that could follow `prompt`. Temperature 0 always takes the likeliest."""
        if length < 0 or not 0 <= temperature < math.inf:
            raise ValueError(f"The length and the temperature must be 0 or more, but got {length} and {temperature}.")
        if seed is not None and seed < 0:
            raise ValueError(f"The seed must be 0 or more, but got {seed}.")
        opening = unicodedata.normalize("NFC", prompt) or ("\n" if "\n" in self.alphabet else self.alphabet[0])
        read, rng, codes = Reader(self), np.random.default_rng(seed), self.encode(opening).tolist()
        for place in range(len(opening) + length - 1):
            scores = read(np.array([[codes[place]]]))[0, 0]
            if place + 1 == len(codes):
                # The largest of these is a draw from softmax(scores / temperature).
                codes.append((scores + temperature * rng.gumbel(size=len(scores))).argmax())
        return "".join(self.alphabet[code] for code in codes[len(opening) :])


class Reader:
    """Takes a text a piece at a time and carries the state, so that each piece is read in the light of all before."""

    def __init__(self, model: CharacterModel) -> None:
        self.model, self.state = model, None

    def __call__(self, codes: Array) -> Array:
        """From (N, steps) codes, the (N, steps, alphabet) log-probabilities of the next characters."""
        was_training = self.model.training
        try:
            with rv.no_grad():
                scores, self.state = _read(self.model.eval(), codes.astype(np.int64), self.state)
        finally:
            self.model.train(was_training)
        return scores.numpy()


@rv.compile
def _read(model: CharacterModel, codes: Tensor, state: Any) -> tuple[Tensor, Any]:
    units, state = model.recurrent(model.embedding(codes.T), state)
    return model.output(units).log_softmax(2).transpose(0, 1), state


# Training


class Passages(IterableDataset[tuple[Array, Array]]):
    """Batches of passages, each with the characters one place on. Every epoch cuts and shuffles the text anew."""

    def __init__(self, codes: Array, steps: int, batch_size: int) -> None:
        if len(codes) < 2 * steps:
            raise ValueError(
                f"--steps {steps} needs {2 * steps:,} characters to train on, but there are {len(codes):,}."
            )
        self.windows = np.lib.stride_tricks.sliding_window_view(codes, steps + 1)
        self.steps, self.count = steps, len(self.windows) // steps
        self.batch_size = min(batch_size, self.count)

    def __len__(self) -> int:
        return self.count // self.batch_size

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        starts = rv.randint(self.steps, ()).item() + self.steps * rv.randperm(self.count).numpy()
        for rows in starts[: len(self) * self.batch_size].reshape(len(self), -1):
            yield self.windows[rows, :-1], self.windows[rows, 1:]


def split(text: str) -> tuple[str, str, str]:
    """The validation, training and test parts, in the order of the text. The test is the last tenth."""
    if len(text) < _FEWEST_CHARACTERS:
        raise ValueError(f"The text has {len(text):,} characters. It needs at least {_FEWEST_CHARACTERS:,}.")
    first, last = min(len(text) // 20, _MOST_FOR_VALIDATION), len(text) * 9 // 10
    return text[:first], text[first:last], text[last:]


def recipe(settings: Settings, characters: int, validation: Array) -> dict[str, Any]:
    """The arguments of `rv.fit`, for that many training characters."""
    lr = settings.lr or (0.008 if settings.cell == "lstm" else 0.002)
    epochs = settings.epochs or min(max(round(_CHARACTERS_TO_READ / characters), 1), 30)
    steps = min(500, len(validation) - 1)
    rows = np.lib.stride_tricks.sliding_window_view(validation, steps + 1)[::steps]
    return {
        "loss": "cross_entropy",
        "optimizer": lambda parameters: optim.AdamW(parameters, lr, (0.9, 0.99), weight_decay=settings.weight_decay),
        "schedule": "one_cycle",
        "clip_norm": 1.0,
        "epochs": epochs,
        "validation": (rows[:, :-1], rows[:, 1:]),
        "patience": epochs,  # Never stop early, but keep the best epoch: a short text is soon learnt by heart.
    }


# Evaluation


def counted_loss(training: Array, test: Array, symbols: int) -> float:
    """The loss of a model with no memory, which only counts how often each character comes."""
    counts = np.bincount(training, minlength=symbols) + 1
    return float(-np.log(counts / counts.sum())[test].mean())


def compared(loss: float, counted: float, settings: Settings, parameters: int, sizes: list[int]) -> Table:
    """Our test figure beside others, and how they were got."""
    rows = [(f"This run: {settings.cell}, {parameters:,} parameters", loss), ("Character frequencies alone", counted)]
    note = (
        f"This run learnt from {sizes[1]:,} characters, chose its epoch on the first {sizes[0]:,}, and was tested "
        f"once on the last {sizes[2]:,}, with the state carried along each of 16 parts."
    )
    if settings.text is None:
        rows.append(("nanoGPT's README: a 6-layer Transformer", 1.4697))
        note += " The published figure is its run's best on random passages of the same last tenth, trained on a GPU."
    else:
        note += " No figure is published for this text."
    cells = [(name, f"{nats:.3f}", f"{nats / math.log(2):.3f}") for name, nats in rows]
    return Table("Result", ("", "Nats a character", "Bits"), cells, note=note)


def _harmless(text: str) -> str:
    """With its lines and tabs, but with nothing that could command a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda control: printable(control[0]), text)


def pictures(model: CharacterModel, test: str, surprise: Array) -> list[Picture]:
    from ranvier.report import sequence_plots

    shaded = sequence_plots.shaded_text(test[1:], surprise, "nats")
    return [
        Picture("Surprise", shaded, "The start of the test text. The darker a character, the less it was expected.")
    ]


def run(settings: Settings) -> dict[str, float]:
    """Train, test, fill the run folder, and return the final figures."""
    this = Run("lstm", settings)
    settings = this.settings
    text = texts.read_text(settings.text, settings.encoding) if settings.text else texts.read_shakespeare()
    validation, training, test = parts = split(text)
    model = CharacterModel(
        "".join(sorted(set(text))), settings.cell, settings.hidden, settings.layers, settings.dropout
    )
    codes, parameters = model.encode(training), sum(parameter.numel() for parameter in model.parameters())
    passages: DataLoader[Any] = DataLoader(Passages(codes, settings.steps, settings.batch_size), batch_size=None)
    title = f"Character language model ({settings.cell})"
    source = (
        f"Text: {settings.text or texts.SHAKESPEARE_CREDIT}; {len(text):,} characters of {len(model.alphabet)} kinds."
    )
    this.show(f"{title}. {source}")

    history = this.fit(model, passages, **recipe(settings, len(training), model.encode(validation)))

    surprise = model.surprise(training[-1] + test, streams=16)
    loss = float(surprise.mean(dtype=np.float64))
    metrics = {"test_loss": loss, "validation_loss": min(history["val_loss"]), "parameters": parameters}
    counted = counted_loss(codes, model.encode(test), len(model.alphabet))
    results = compared(loss, counted, settings, parameters, [len(part) for part in parts])
    this.record(metrics, results)
    samples = [
        Passage(f"A sample at temperature {heat}", _harmless(model.sample("", 500, heat, settings.seed)))
        for heat in (0.5, 0.8, 1.1)
    ]
    this.report(title, [source, results, this.curves(), *samples, *pictures(model, training[-1] + test, surprise)])
    print(samples[1].text)
    return metrics


def use(
    model: CharacterModel, prompt: str = "", *, length: int = 500, temperature: float = 0.8, seed: int | None = None
) -> None:
    """Continue a prompt.

    Args:
        prompt: The text to go on from, in quotes. By default the start of a line.
        length: Characters to write.
        temperature: 0 always takes the likeliest character, 1 follows the model's odds, and more is wilder.
        seed: The same seed gives the same text. By default each is new.
    """
    print(_harmless(prompt + model.sample(prompt, length, temperature, seed)))
