"""`ranvier word2vec`: learn word vectors from a text, and use them."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ranvier.classic.embeddings import Word2Vec, WordVectors
from ranvier.classic.embeddings.settings import Settings
from ranvier.cli.loading import load_model
from ranvier.cli.parsing import call
from ranvier.report.table import Table, printable


def similar(vectors: Path, /, *words: str, minus: tuple[str, ...] = (), top: int = 10) -> None:
    """List the words nearest to a word, or to the sum of several.

    Args:
        vectors: A run folder, a saved model, or a word2vec or GloVe file.
        words: The words to add.
        minus: A word to subtract.
        top: How many words to list.
    """
    _show_nearest(_loaded(vectors), words, minus, top)


def analogy(vectors: Path, a: str, b: str, c: str, /, *, top: int = 10) -> None:
    """A is to B as C is to what? For example: man king woman.

    Args:
        vectors: A run folder, a saved model, or a word2vec or GloVe file.
        top: How many answers to list.
    """
    _show_nearest(_loaded(vectors), (b, c), (a,), top)


def score(vectors: Path, /, *, analogies: Path | None = None, similarities: Path | None = None) -> None:
    """Score vectors on analogies, among the 30,000 commonest words, or against people's ratings of pairs.

    Args:
        vectors: A run folder, a saved model, or a word2vec or GloVe file.
        analogies: A file with four words a line, such as questions-words.txt.
        similarities: A file with two words and a rating a line, such as WordSim-353.
    """
    _show_scores(_loaded(vectors), analogies, similarities)


def plot(vectors: Path, /, *words: str, out: Path = Path("words.png")) -> None:
    """Draw words on a plane.

    Args:
        vectors: A run folder, a saved model, or a word2vec or GloVe file.
        words: The words to draw. By default 400 common ones.
        out: A new PNG, SVG or PDF file.
    """
    _require_new(out)
    _loaded(vectors).plot(words or None, out)
    print(f"The map is in {printable(out)}")


def convert(vectors: Path, out: Path, /) -> None:
    """Write vectors in a word2vec format, which gensim and other programs read.

    Args:
        vectors: A run folder, a saved model, or a word2vec or GloVe file.
        out: A new file: binary if its name has .bin in it, or else text. It is compressed if it ends in .gz.
    """
    _require_new(out)
    loaded = _loaded(vectors)
    loaded.save_word2vec_format(out)
    print(f"{len(loaded):,} vectors are in {printable(out)}")


# What `ranvier predict` and `ranvier evaluate` do with a saved model.


def use(model: Word2Vec, /, *words: str, minus: tuple[str, ...] = (), top: int = 10) -> None:
    """List the words nearest to a word, or to the sum of several.

    Args:
        words: The words to add.
        minus: A word to subtract.
        top: How many words to list.
    """
    _show_nearest(_vectors_of(model), words, minus, top)


def evaluate(model: Word2Vec, /, *, analogies: Path | None = None, similarities: Path | None = None) -> None:
    """Score word vectors.

    Args:
        analogies: A file with four words a line.
        similarities: A file with two words and a rating a line.
    """
    _show_scores(_vectors_of(model), analogies, similarities)


def _show_scores(vectors: WordVectors, analogies: Path | None, similarities: Path | None) -> None:
    if not (analogies or similarities):
        raise ValueError("Name a file to evaluate on, with --analogies or --similarities.")
    if analogies:
        print(vectors.evaluate_analogies(analogies), end="\n\n" if similarities else "\n")
    if similarities:
        print(vectors.evaluate_similarities(similarities))


def _show_nearest(vectors: WordVectors, words: Sequence[str], minus: Sequence[str], top: int) -> None:
    if not (words or minus):
        raise ValueError("Name a word to find the neighbours of.")
    rows = [(str(word), f"{cosine:.3f}") for word, cosine in vectors.most_similar(words, minus, top)]
    print(Table(f"Nearest to {' - '.join([' + '.join(words), *minus])}", ("Word", "Cosine"), rows))


def _loaded(path: Path) -> WordVectors:
    path = path.expanduser()
    is_model = path.is_dir()
    if path.is_file():  # What is read from a pipe would be lost.
        with path.open("rb") as file:
            is_model = file.read(9)[4:] == b"\0\0\0\0{"  # The length of a safetensors header, and its first character.
    return _vectors_of(load_model(path)) if is_model else WordVectors.load_word2vec_format(path)


def _vectors_of(model: object) -> WordVectors:
    if not (isinstance(model, Word2Vec) and model.is_fitted):
        raise ValueError("That model is not a trained Word2Vec. Make one with: ranvier word2vec TEXT")
    return model.wv


def _require_new(path: Path) -> None:
    if path.expanduser().is_file():
        raise FileExistsError(f"{path} already exists. Choose another name.")


_USES: dict[str, Callable[..., None]] = {
    "similar": similar,
    "analogy": analogy,
    "evaluate": score,
    "map": plot,
    "convert": convert,
}


def main(arguments: Sequence[str]) -> None:
    if arguments and arguments[0] in _USES:
        call(f"ranvier word2vec {arguments[0]}", _USES[arguments[0]], arguments[1:])
    elif settings := call("ranvier word2vec", Settings, arguments or ["--help"]):
        from ranvier.classic.embeddings.run import run

        run(settings)
