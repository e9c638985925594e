"""NETtalk, the network that learnt to read English aloud.

Sejnowski and Rosenberg, "Parallel networks that learn to pronounce English text", 1987. It sees a window of letters,
and says how the middle one is articulated and stressed.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import Tensor, nn, optim
from ranvier.core.graph import Array
from ranvier.data import pronunciations
from ranvier.data.pronunciations import Word
from ranvier.report import RunSettings, Table
from ranvier.report.page import Picture
from ranvier.training import Run
from ranvier.zoo.phonetics import ARTICULATION, FEATURES, IPA, PHONEMES, STRESSES, VOWELS, in_ipa

_TEST_WORDS = 2000


class Choices(NamedTuple):
    hidden: int
    window: int
    epochs: int
    batch_size: int
    lr: float
    weight_decay: float


_USUAL = {"common": Choices(80, 7, 60, 64, 0.03, 0.02), "all": Choices(320, 11, 12, 256, 0.06, 0.01)}


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    """Train NETtalk to pronounce English words."""

    words: Literal["common", "all"] = "common"
    """Learn the 1,000 common words and be tested on the others, or learn all but 2,000 and be tested on those."""
    hidden: int | None = None
    """Hidden units: by default 80, or 320 for all words."""
    window: int | None = None
    """Letters seen at once: 7, or 11 for all words."""
    epochs: int | None = None
    """Passes over the training words: 60, or 12 for all words."""
    batch_size: int | None = None
    """Letters in each step: 64, or 256 for all words."""
    lr: float | None = None
    """The peak of the one-cycle learning rate: 0.03, or 0.06 for all words."""
    weight_decay: float | None = None
    """The decay of AdamW: 0.02, or 0.01 for all words."""
    validation: float = 0.0
    """The share of the training words to set aside for the learning curves."""

    @property
    def chosen(self) -> Choices:
        """What was given, and for the rest what is usual for these words."""
        given = {name: value for name in Choices._fields if (value := getattr(self, name)) is not None}
        return _USUAL[self.words]._replace(**given)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("words", self.words in _USUAL, "common or all")
        chosen = self.chosen
        for name in ("hidden", "epochs", "batch_size"):
            self.require(name, getattr(chosen, name) >= 1, "1 or more")
        self.require("window", chosen.window >= 3 and chosen.window % 2 == 1, "an odd number from 3 up")
        self.require("lr", 0 < chosen.lr < math.inf, "above 0")
        self.require("weight_decay", 0 <= chosen.weight_decay < math.inf, "0 or more")
        self.require("validation", 0 <= self.validation <= 0.5, "from 0 to 0.5")


# The network

SYMBOLS = "abcdefghijklmnopqrstuvwxyz ,."  # The last two are the paper's, for running text. A dictionary has neither.


def _numbered(text: str, symbols: str) -> Array:
    return np.array([symbols.index(symbol) for symbol in text], np.int64)


def best_guess(outputs: Tensor) -> Tensor:
    """The phoneme whose features make the smallest angle with the outputs."""
    directions = rv.tensor(ARTICULATION / np.linalg.norm(ARTICULATION, axis=1, keepdims=True))
    return (outputs[:, : len(FEATURES)] @ directions.T).argmax(1)


class NETtalk(nn.Module):
    """From (N, window) places in SYMBOLS to 26 logits, whose sigmoids are 21 articulatory features and 5 stresses."""

    def __init__(self, hidden: int = 80, window: int = 7) -> None:
        super().__init__()
        self.hidden, self.window = hidden, window
        self.letters = nn.Linear(window * len(SYMBOLS), hidden)
        self.sounds = nn.Linear(hidden, len(FEATURES) + len(STRESSES))

    def hidden_units(self, windows: Tensor) -> Tensor:
        return self.letters(F.one_hot(windows, len(SYMBOLS)).flatten(1).to(self.letters.weight.dtype)).sigmoid()

    def forward(self, windows: Tensor) -> Tensor:
        return self.sounds(self.hidden_units(windows))

    def example_input(self) -> Array:
        return self.windows(["a"])

    def windows(self, words: Sequence[str]) -> Array:
        """A row for each letter of the words, with that letter in the middle and blanks beyond its word."""
        blanks = " " * (self.window // 2)
        line = _numbered(blanks.join(["", *words, ""]), SYMBOLS)
        rows = np.lib.stride_tricks.sliding_window_view(line, self.window)
        return rows[rows[:, len(blanks)] != SYMBOLS.index(" ")]

    def pronounce(self, text: str) -> list[Word]:
        """Each word of `text`, with a phoneme and a stress for each of its letters."""
        words = spellings(text)
        outputs = rv.tensor(rv.predict(self, self.windows(words))).sigmoid()
        phonemes = "".join(PHONEMES[place] for place in best_guess(outputs).tolist())
        stresses = "".join(STRESSES[place] for place in outputs[:, len(FEATURES) :].argmax(1).tolist())
        ends = np.cumsum([len(word) for word in words]).tolist()
        return [Word(w, phonemes[end - len(w) : end], stresses[end - len(w) : end]) for w, end in zip(words, ends)]


def spellings(text: str) -> list[str]:
    """The words of typed text, in small letters, with no accents or apostrophes."""
    plain = re.sub("['\u2019\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
    words = re.findall(r"[^\W_]+", plain)
    if not words:
        raise ValueError('There are no words to pronounce. Give some, such as "hello world".')
    if unreadable := next((word for word in words if not re.fullmatch("[a-z]+", word)), None):
        raise ValueError(f"NETtalk reads only the letters a to z, so not {unreadable!r}. Spell it out in those.")
    return words


# Training


def examples(model: NETtalk, words: Sequence[Word]) -> tuple[Array, Array]:
    """The window and the 26 targets of each letter."""
    letters, phonemes, stresses = zip(*words)
    features = ARTICULATION[_numbered("".join(phonemes), PHONEMES)]
    stress = np.eye(len(STRESSES), dtype=np.float32)[_numbered("".join(stresses), STRESSES)]
    return model.windows(letters), np.hstack([features, stress])


def _parted(words: Sequence[Word], count: int) -> tuple[list[Word], list[Word]]:
    """The rest, and `count` words at random. They do not depend on the seed, so test words are never trained on."""
    is_aside = np.random.default_rng(0).permutation(len(words)) < count
    return [w for w, aside in zip(words, is_aside) if not aside], [w for w, aside in zip(words, is_aside) if aside]


def split(protocol: str) -> tuple[list[Word], list[Word]]:
    """The training words and the test words."""
    dictionary = pronunciations.read_dictionary()
    if protocol == "all":
        training, test = _parted(list(dictionary.values()), _TEST_WORDS)
    else:
        training = [dictionary.pop(word) for word in pronunciations.read_common_words() if word in dictionary]
        test = list(dictionary.values())
    if not training or not test:
        raise ValueError(f"This dictionary is too small: it gives {len(training)} words to learn, {len(test)} to test.")
    return training, test


def accuracy(logits: Tensor, targets: Tensor) -> Tensor:
    return (best_guess(logits.sigmoid()) == best_guess(targets)).float()


def recipe(chosen: Choices) -> dict[str, Any]:
    """The arguments of `rv.fit`."""
    return {
        "loss": "binary_cross_entropy_with_logits",
        "metrics": accuracy,
        "optimizer": lambda parameters: optim.AdamW(parameters, chosen.lr, weight_decay=chosen.weight_decay),
        "schedule": "one_cycle",
        "epochs": chosen.epochs,
        "batch_size": chosen.batch_size,
    }


# Evaluation


def scores(words: Sequence[Word], heard: Sequence[Word]) -> dict[str, float]:
    """The share of right answers: phonemes by letter, stresses by letter, both at once, and whole words' phonemes."""
    phonemes, stresses = (
        np.array([a == b for word, guess in zip(words, heard) for a, b in zip(word[part], guess[part])])
        for part in (1, 2)
    )
    whole = [word.phonemes == guess.phonemes for word, guess in zip(words, heard)]
    shares = {"accuracy": phonemes, "stress_accuracy": stresses, "letter_accuracy": phonemes & stresses}
    return {name: float(np.mean(right)) for name, right in (shares | {"word_accuracy": whole}).items()}


def compared(metrics: dict[str, float], model: NETtalk, protocol: str, trained: int, tested: int) -> Table:
    """Our figures beside the published ones, and how the two were got."""
    ours = f"This run: {model.window} letters, {model.hidden} hidden units"
    rows = [(ours, f"{metrics['training_accuracy']:.1%}", f"{metrics['test_accuracy']:.1%}")]
    if protocol == "common":
        rows.append(("1987 paper: 7 letters, 120 hidden units", "98%", "77%"))
        theirs = "The paper's test was the whole dictionary, with the 1,000 training words in it."
    else:
        rows.append(("Sejnowski, unpublished: 11 letters", "94%", "92%"))
        theirs = "His split was of 18,000 and 2,000 words."
    note = (
        f"The share of letters whose best-guess phoneme is right. This run learnt {trained:,} words and was tested on "
        f"{tested:,} others, where {metrics['test_stress_accuracy']:.1%} of stresses, "
        f"{metrics['test_letter_accuracy']:.1%} of phonemes with their stress, and "
        f"{metrics['test_word_accuracy']:.1%} of whole words were right. The published figures are from the corpus's "
        f"notes. {theirs} The original used squared error, momentum and its own table of features; this run used "
        "cross-entropy, AdamW and our table."
    )
    return Table("Result", ("", "Training words", "Test words"), rows, note=note)


def hidden_patterns(model: NETtalk, words: Sequence[Word], most: int = 60) -> dict[tuple[str, str], Array]:
    """The hidden units' mean activity for each of the commonest pairs of a letter and its sound."""
    pairs = [pair for word in words for pair in zip(word.letters, word.phonemes)]
    with rv.no_grad():
        activity = model.hidden_units(rv.tensor(model.windows([word.letters for word in words]))).numpy()
    commonest = Counter(pair for pair in pairs if pair[1] != "-").most_common(most)
    letters, phonemes = np.array(pairs).T
    return {pair: activity[(letters == pair[0]) & (phonemes == pair[1])].mean(0) for pair, _ in commonest}


def pictures(model: NETtalk, words: Sequence[Word]) -> list[Picture]:
    from ranvier.report import sequence_plots

    patterns = hidden_patterns(model, words[:: len(words) // 1000 or 1])
    names = [f"{letter} /{IPA[phoneme]}/" for letter, phoneme in patterns]
    kinds = ["vowel" if phoneme in VOWELS else "consonant" for _, phoneme in patterns]
    weights = model.letters.weight.detach().numpy()[:8].reshape(-1, model.window, len(SYMBOLS))
    return [
        Picture(
            "Clusters of the hidden units",
            sequence_plots.dendrogram(np.array(list(patterns.values())), names, kinds),
            "Letters and their sounds, joined by how alike the hidden units' mean activity is, as in the paper.",
        ),
        Picture(
            "Weights of some hidden units",
            sequence_plots.letter_weights(weights[..., :27], SYMBOLS[:26] + "_"),
            "A row for each place in the window, and a column for each letter or blank: red above zero, blue below.",
        ),
    ]


def specimens(words: Sequence[Word], heard: Sequence[Word]) -> Table:
    every = len(words) // 12 + 1
    rows = [(word.letters, in_ipa(word), in_ipa(guess)) for word, guess in zip(words[::every], heard[::every])]
    header = ("Word", "Dictionary", "NETtalk")
    return Table("Unseen words", header, rows, note="Taken at even steps through the test words.", text_columns=3)


def run(settings: Settings) -> dict[str, float]:
    """Train, test, fill the run folder, and return the final figures."""
    this = Run("nettalk", settings)
    settings = this.settings
    training, test = split(settings.words)
    training, validation = _parted(training, round(settings.validation * len(training)))
    model = NETtalk(settings.chosen.hidden, settings.chosen.window)
    title = f"NETtalk ({model.letters.in_features}-{model.hidden}-{model.sounds.out_features})"
    source = f"Data: {pronunciations.CREDIT}."
    this.show(f"{title}. {source}")

    held_out = examples(model, validation) if validation else None
    this.fit(model, *examples(model, training), validation=held_out, **recipe(settings.chosen))

    learnt, heard = (model.pronounce(" ".join(word.letters for word in words)) for words in (training, test))
    metrics = {f"test_{name}": share for name, share in scores(test, heard).items()}
    metrics["training_accuracy"] = scores(training, learnt)["accuracy"]
    results = compared(metrics, model, settings.words, len(training), len(test))
    this.record(metrics, results)
    this.report(title, [source, results, specimens(test, heard), this.curves(), *pictures(model, training)])
    return metrics


def use(model: NETtalk, *text: str) -> None:
    """Pronounce English. Each word's line has its letters, its IPA, and the corpus's phonemes and stresses.

    Args:
        text: Words or sentences.
    """
    for word in model.pronounce(" ".join(text)):
        print(word.letters, f"/{in_ipa(word)}/", word.phonemes, word.stresses, sep="\t")
