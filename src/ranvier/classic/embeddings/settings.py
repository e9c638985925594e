"""The flags of `ranvier word2vec TEXT`."""

from dataclasses import dataclass, field
from typing import Literal

from ranvier.report import RunSettings


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    """Learn word vectors from a text.

    To use them: ranvier word2vec similar, analogy, evaluate, map or convert, each with its own --help.
    """

    text: str = field(default="", kw_only=False)
    """A text file, plain or compressed. Each line is a sentence, of any length."""
    vector_size: int = 100
    """Numbers in each vector."""
    window: int = 5
    """The most words on each side that count as neighbours."""
    min_count: int = 5
    """Leave out words that occur less often."""
    cbow: bool = False
    """Use CBOW, which is faster, instead of skip-gram."""
    negative: int = 5
    """Noise words for each real one."""
    sample: float | None = None
    """Thin the words with a larger share of the text. By default 1e-4, or more for a small text. 0 keeps all."""
    alpha: float = 0.05
    """The first learning rate."""
    epochs: int = 5
    """Passes over the text."""
    max_final_vocab: int | None = None
    """Keep only this many of the commonest words."""
    tokens: Literal["words", "spaces"] = "words"
    """Split into lower-case words without punctuation, or only at spaces."""
    encoding: str = "utf-8"
    """That of the text."""
    analogies: str | None = None
    """Evaluate on this file, with four words a line."""
    similarities: str | None = None
    """Evaluate on this file, with two words and a rating a line."""
