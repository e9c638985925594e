"""Edge lists as people publish them."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ranvier.backends.jit import native_in_order
from ranvier.classic.graphs.graph import Graph
from ranvier.classic.graphs.layout import SPACES, Layout
from ranvier.classic.text.files import File, blocks
from ranvier.classic.text.lexicon import Lexicon
from ranvier.core.graph import Array

_SAMPLE = 200  # Lines that the layout is judged from.
_NEWLINE, _TAB, _SPACE, _QUOTE, _HASH = b'\n\t "#'
_ATTRIBUTES = re.compile(r"(?<=[ \t,;])\{(?:'.*|\}$)", re.MULTILINE)  # As NetworkX writes them after each edge.
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,. ])\d{3}(?:\1\d{3})*(?!\1)([.,]\d+)?")
_OTHER_FORMATS = {
    "%%MatrixMarket": "a Matrix Market file. Read it with scipy.io.mmread",
    "*vertices": "a Pajek file. Read it with networkx.read_pajek",
    "<?xml": "XML. Read it with networkx.read_graphml or read_gexf",
}


def read_edges(
    file: File,
    *,
    directed: bool = True,
    weight: str | int | None = "weight",
    header: bool | None = None,
    delimiter: str | None = None,
    comments: str = "#%",
    encoding: str = "utf-8",
) -> Graph:
    """Read a source, a target and perhaps a weight from each line of a plain or compressed file.

    Args:
        file: Its nodes are ints in rising order if all are written as ints, and otherwise strings.
        directed: Whether a line is a link one way, or both.
        weight: The column of weights, by name or by number from 1, or None to ignore weights.
        header: Whether the first row names the columns. By default the file shows it.
        delimiter: One character, or " " for any white space. By default the file shows it.
        comments: The characters that begin a comment line.
        encoding: That of the text.
    """
    if delimiter is not None and not (len(delimiter) == 1 and delimiter.isascii() and delimiter not in '\r\n"'):
        raise ValueError(f"The delimiter must be one ASCII character, but got {delimiter!r}.")
    texts = _uncommented(file, encoding, comments)
    head: list[str] = []
    lines: list[str] = []
    while len(lines) < _SAMPLE and (text := next(texts, "")):
        head.append(text)
        lines += (line[0] for line in itertools.islice(re.finditer(r"(?m)^[ \t]*\S.*", text), _SAMPLE))
    try:
        layout = Layout.of(lines, delimiter, header, weight)
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None

    reader = _Reader(file, layout)
    for text in itertools.chain(head, texts):
        reader.read(text)
    return reader.graph(directed, comments)


def _uncommented(file: File, encoding: str, marks: str) -> Iterator[str]:
    """The file's text with comment lines left blank, and NetworkX's attributes cut down to a weight."""
    # %C3 and the like begin a URL-encoded name, not a comment.
    openings = (r"%(?![0-9A-F]{2})" if mark == "%" else re.escape(mark) for mark in marks)
    comment = re.compile(rf"\n[ \t]*(?:{'|'.join(openings)}).*")
    for place, text in enumerate(blocks(file, encoding)):
        for opening, advice in _OTHER_FORMATS.items() if place == 0 else ():
            if text[: len(opening)].lower() == opening.lower():
                raise ValueError(f"{file} is not an edge list but {advice}, and give the result to pagerank.")
        if any(mark in text for mark in marks):
            text = comment.sub("\n", "\n" + text)[1:]
        yield _ATTRIBUTES.sub(_weight_among, text) if "}" in text else text


def _weight_among(attributes: re.Match[str]) -> str:
    if not attributes[0].endswith("}"):
        return attributes[0]
    found = re.search(r"'weight': (?:np\.\w+\()?([^,)}]+)", attributes[0])
    return found[1] if found else "1"


class _Reader:
    """Turns blocks of lines into numbered links."""

    def __init__(self, file: File, layout: Layout) -> None:
        self.file, self.layout, self.lexicon = file, layout, Lexicon()
        self.lines_read, self.to_skip = 0, layout.skip
        self.links: list[Array] = []
        self.weights: list[Array] = []
        self.has_decimal_commas = False

    def read(self, text: str) -> None:
        layout = self.layout
        if not text.isascii():
            text = text.replace("\xa0", " ")
        letters = np.frombuffer(bytearray(text, "utf-8"), np.uint8)
        count = int(np.count_nonzero(letters == _NEWLINE))
        kept = np.full(layout.width, -1)
        kept[list(layout.columns)] = range(len(layout.columns))
        starts, ends = np.zeros((2, count, len(layout.columns)), np.int64)
        widths = np.zeros(count, np.int64)
        _split(letters, ord(layout.delimiter), kept, starts, ends, widths)

        lines = np.flatnonzero(widths)
        lines, self.to_skip = lines[self.to_skip :], max(self.to_skip - len(lines), 0)
        if len(lines) < count:
            starts, ends, widths = starts[lines], ends[lines], widths[lines]
        if len(lines) and (widths.max() > layout.width or widths.min() < 0 or (starts == ends).any()):
            row = ((widths > layout.width) | (widths < 0) | (starts == ends).any(1)).argmax()
            raise self._fault(text, lines[row], self._misfit(widths[row], starts[row] == ends[row]))
        self.links.append(self.lexicon.number(letters, starts[:, :2].ravel(), ends[:, :2].ravel()))
        if len(layout.columns) == 3:
            spellings = Lexicon()
            numbers = spellings.number(letters, starts[:, 2], ends[:, 2])
            weights = self._values(spellings.names())[numbers]
            for row in np.flatnonzero(~np.isfinite(weights) | (weights < 0))[:1]:
                expected = "a weight, which must be a plain number such as 1234.5, and 0 or more"
                raise self._fault(text, lines[row], f"has {spellings.names()[numbers[row]][:30]!r} for {expected}")
            self.weights.append(weights)
        self.lines_read += count

    def _misfit(self, width: int, is_blank: Array) -> str:
        if width < 0:
            return "has a quotation mark that is not closed at the end of its field"
        if width > self.layout.width:
            between = "spaces" if self.layout.delimiter == SPACES else repr(self.layout.delimiter)
            return f"has {width} fields, not {self.layout.width}. Put quotation marks round names that hold {between}"
        return f"has no {('source', 'target', 'weight')[is_blank.argmax()]}. If it is a remark, begin it with #"

    def _fault(self, text: str, line: int, what: str) -> ValueError:
        shown = text.split("\n")[line][:60]
        return ValueError(f"Line {self.lines_read + line + 1:,} of {self.file}, {shown!r}, {what}.")

    def _values(self, spellings: list[str]) -> Array:
        try:
            if not self.has_decimal_commas:
                return np.fromiter(map(float, spellings), np.float64, len(spellings))
        except ValueError:
            self.has_decimal_commas = any(re.search(r",\d+$", x) and not _is_ambiguous(x) for x in spellings)
        return np.array([_number(spelling, self.has_decimal_commas) for spelling in spellings])

    def graph(self, directed: bool, comments: str) -> Graph:
        names = self.lexicon.names()
        if not names:
            raise ValueError(f"{self.file} holds no edges, outside any header and comments.")
        joined = "\n" + "\n".join(names)
        if "#" in comments and (tagged := re.search(r"\n(#.*)", joined)):
            raise ValueError(
                f"{self.file} has a node called {tagged[1][:30]!r}, but lines that begin with # count as comments. "
                'Give comments="" to read them as edges.'
            )
        links = np.concatenate(self.links)
        # A first edge whose ends occur nowhere else, in a graph whose other edges do meet, is as likely a header.
        if self.layout.may_have_header and len(names) < len(links) and links[1] == 1 and links[2:].min() > 1:
            raise ValueError(
                f"The first row of {self.file}, {names[0][:30]!r} and {names[1][:30]!r}, may be a header or an edge. "
                "Say which with header=True or header=False."
            )
        nodes: list[Any] = names
        if not re.search(r"[^\n0-9]|\n0[0-9]", joined) and max(map(len, names)) < 19:
            # Nodes with near numbers tend to link to each other, so their order is also kind to the cache.
            numbers, places = np.unique(np.fromstring(joined, np.int64, sep="\n"), return_inverse=True)
            nodes, links = numbers.tolist(), places.astype(np.int32).take(links)
        weights = np.concatenate(self.weights) if self.weights else None
        return Graph.from_links(nodes, links[::2], links[1::2], weights, directed)


def _is_ambiguous(spelling: str) -> bool:
    return bool(re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", spelling))


def _number(spelling: str, has_decimal_comma: bool) -> float:
    """NaN for what is no number, or could be either of two: 1,234 alone, or 1.234 among decimal commas."""
    if (grouped := _THOUSANDS.fullmatch(spelling)) and (grouped[2] or grouped[1] == " "):
        spelling = spelling.replace(grouped[1], "")
    try:
        return float(spelling.replace(".", "?").replace(",", ".") if has_decimal_comma else spelling)
    except ValueError:
        return np.nan


@native_in_order
def _split(text: Array, delimiter: int, kept: Array, starts: Array, ends: Array, widths: Array) -> None:
    """Find each line's fields, as in CSV. Column c is entered at `kept[c]`, unless that is -1.

    A line's width runs to its last field that is not blank, and is -1 if its quotation marks are wrong.
    """
    other = _TAB if delimiter == _SPACE else delimiter
    padding = _SPACE if delimiter == _TAB else _TAB
    at = 0
    for line in range(len(widths)):
        column, is_wrong = 0, False
        while True:
            while text[at] == _SPACE or text[at] == padding:
                at += 1
            if delimiter == _SPACE and text[at] == _HASH and text[at + 1] == _SPACE:
                while text[at] != _NEWLINE:
                    at += 1
            start = at
            is_quoted = text[at] == _QUOTE
            if is_quoted:
                at += 1
                while text[at] != _NEWLINE and (text[at] != _QUOTE or text[at + 1] == _QUOTE):
                    at += 1 + (text[at] == _QUOTE)
                closing = at
                at += text[at] == _QUOTE
                while text[at] == _SPACE and delimiter != _SPACE:
                    at += 1
                if at == closing or (text[at] != delimiter and text[at] != other and text[at] != _NEWLINE):
                    is_quoted, at = False, start
                    is_wrong |= delimiter != _TAB  # Between tabs, a name may begin with a mark of its own.
            while text[at] != delimiter and text[at] != other and text[at] != _NEWLINE:
                at += 1
            end = at
            if is_quoted:  # Move the field up over its opening mark, and over one of each doubled pair.
                end, place = start, start + 1
                while place < closing:
                    text[end] = text[place]
                    end, place = end + 1, place + 1 + (text[place] == _QUOTE)
            while end > start and (text[end - 1] == _SPACE or text[end - 1] == padding):
                end -= 1
            if end > start:
                widths[line] = column + 1
                if column < len(kept) and kept[column] >= 0:
                    starts[line, kept[column]], ends[line, kept[column]] = start, end
            if text[at] == _NEWLINE:
                break
            column, at = column + 1, at + 1
        widths[line], at = -1 if is_wrong else widths[line], at + 1
