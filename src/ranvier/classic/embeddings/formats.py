"""The files of the original word2vec: a line "COUNT SIZE", then each word with its numbers as text or as float32.

Memory grows with what a file really holds, whatever its first line claims.
"""

import codecs
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from ranvier.classic.text.files import OPENERS, File, opened
from ranvier.core.graph import Array
from ranvier.io.atomic import replacing

_MOST_DIMENSIONS = 20_000
_LARGEST = 1e16  # The squares of larger values could overflow in a sum.
_LONGEST_LINE = 1 << 20  # Bytes.
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_NUMBERS = re.compile(rb"[-+.\deE ]{4,}")  # Fewer could be the start of a float32 that has a line's end in it.

Entries = Iterator[tuple[str, bytes]]


def write(file: File, words: Sequence[str], vectors: Array, binary: bool | None) -> None:
    for word in words:
        if not re.fullmatch(r"\S+", str(word), re.ASCII):
            raise ValueError(
                f"The word2vec formats cannot hold {word!r}, as a space ends a word. Save the model instead."
            )
    path = Path(file)
    if path.suffix.lower() == ".zip":
        raise ValueError(f"Cannot write {file} as a zip file. To compress it, end its name in .gz, .bz2 or .xz.")
    binary = ".bin" in path.suffixes if binary is None else binary
    numbers = b" ".join([b"%.9g"] * vectors.shape[1])  # Enough digits to give the same float32 back.
    with replacing(file) as temporary, OPENERS.get(path.suffix.lower(), open)(temporary, "wb") as stream:
        stream.write(b"%d %d\n" % vectors.shape)
        for word, vector in zip(words, vectors):
            values = vector.astype("<f4").tobytes() if binary else numbers % tuple(vector.tolist())
            stream.write(b"%s %s\n" % (str(word).encode(), values))


def read(file: File, binary: bool | None, limit: int | None) -> tuple[list[str], Array]:
    """Of a word that occurs twice, the first vector is kept."""
    if limit is not None and limit < 0:
        raise ValueError(f"limit must be 0 or more, or None for all the words, but got {limit}.")
    words: dict[str, None] = {}
    values, found = bytearray(), 0
    with opened(file) as stream:
        count, size, entries = _contents(stream, file, binary)
        for word, vector in itertools.islice(entries, limit):
            found += 1
            if word not in words:
                words[word] = None
                values += vector
    if count is not None and found != count and not (found == limit and found < count):
        advice = "It is cut short." if found < count else "Correct its first line."
        raise ValueError(f"{file} should hold {count:,} words, but has {found:,}. {advice}")
    vectors = np.frombuffer(values, "<f4").reshape(len(words), size)
    for row in np.flatnonzero(~(np.maximum(vectors.max(1), -vectors.min(1)) < _LARGEST))[:1]:
        word = list(words)[row][:40]
        raise ValueError(f"In {file}, the vector of {word!r} holds a value that is not finite, or is beyond 1e16.")
    return list(words), vectors


def _contents(stream: IO[bytes], file: File, binary: bool | None) -> tuple[int | None, int, Entries]:
    """The count of words if the file states it, the size of a vector, and the entries."""
    opening = stream.read(_LONGEST_LINE).removeprefix(codecs.BOM_UTF8)
    header = re.match(rb"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]*(\r\n?|\n)", opening)
    body = opening[header.end() :] if header else opening
    first = re.split(rb"[\r\n]", body.lstrip(), maxsplit=1)[0].split()
    count, size = (int(header[1]), int(header[2])) if header else (None, len(first) - 1)
    if binary is None:
        numbers = b" ".join(first[1:][-size:])
        is_text = len(first) > size and _NUMBERS.fullmatch(numbers)  # Then a control character is part of a word.
        binary = not is_text and bool(_CONTROL.search(body[:4096]) or not numbers.isascii())
    if not 1 <= size <= _MOST_DIMENSIONS or (binary and not header):
        raise ValueError(
            f"{file} is not a file of word vectors in UTF-8. It should begin with the number of words and the size of "
            f"a vector, from 1 to {_MOST_DIMENSIONS:,}, but begins {opening[:30]!r}."
        )
    chunks = itertools.chain([body], iter(lambda: stream.read(io.DEFAULT_BUFFER_SIZE * 32), b""))
    return count, size, (_binary_entries if binary else _text_entries)(chunks, size, file)


def _binary_entries(chunks: Iterator[bytes], size: int, file: File) -> Entries:
    entry, rest = re.compile(rb"\n?([^ \n]+) (.{%d})" % (4 * size), re.DOTALL), b""
    for chunk in chunks:
        data, end = rest + chunk, 0
        while match := entry.match(data, end):
            # The original program cuts long words short, even in the middle of a character.
            yield match[1].decode(errors="replace"), match[2]
            end = match.end()
        if len(rest := data[end:]) > _LONGEST_LINE:
            break
    if rest.strip():
        raise ValueError(f"{file} is cut short or damaged: {rest[:20]!r} does not begin a word with {size} numbers.")


def _text_entries(chunks: Iterator[bytes], size: int, file: File) -> Entries:
    rest = b""
    for chunk in itertools.chain(chunks, [b"\n"]):
        *lines, rest = (rest + chunk).replace(b"\r", b"\n").split(b"\n")
        if len(rest) > _LONGEST_LINE:
            raise ValueError(f"{file} has a line of over {_LONGEST_LINE:,} bytes, which is too long for a vector.")
        for fields in filter(None, map(bytes.split, lines)):
            try:
                yield _text_entry(fields, size)
            except ValueError as error:
                cause = "it is not UTF-8" if isinstance(error, UnicodeError) else str(error)[:80]
                word = fields[0][:40].decode(errors="replace")
                raise ValueError(
                    f"In {file}, the line of {word!r} is not a word and {size} numbers: {cause}."
                ) from None


def _text_entry(fields: list[bytes], size: int) -> tuple[str, bytes]:
    name = fields[:-size]  # GloVe has a few words with spaces in them.
    if not name or (len(name) > 1 and re.fullmatch(rb"[-+]?\.?\d[\d.eE+-]*", name[-1])):
        raise ValueError(f"it has {len(fields) - 1}")
    with np.errstate(over="ignore"):
        return b" ".join(name).decode(), np.array(list(map(float, fields[-size:])), "<f4").tobytes()
