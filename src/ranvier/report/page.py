"""The HTML report: one file, with its pictures inside it and no scripts."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ranvier.io.atomic import replacing
from ranvier.report.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PIXELS_PER_INCH = 96  # On the page. Pictures are drawn finer, for dense screens.


def _address(image: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def _has_every_letter(figure: Figure) -> bool:
    """Whether Matplotlib's own font can draw all the text in a figure."""
    from matplotlib import font_manager, text

    letters = {letter for each in figure.findobj(text.Text) for letter in each.get_text() if not letter.isascii()}
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    return all(font.get_char_index(ord(letter)) for letter in letters)


@dataclass(frozen=True)
class Picture:
    """A plot under a heading."""

    title: str
    figure: Figure
    caption: str

    @property
    def width(self) -> int:
        return round(self.figure.get_figwidth() * _PIXELS_PER_INCH)

    @property
    def address(self) -> str:
        import matplotlib

        image, is_png = io.BytesIO(), _has_every_letter(self.figure)
        # In SVG the text is left to the browser, which has fonts for Chinese, Hindi and the rest.
        with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            self.figure.savefig(image, format="png" if is_png else "svg", dpi=1.5 * _PIXELS_PER_INCH)
        return _address(image.getvalue(), "png" if is_png else "svg+xml")


@dataclass(frozen=True)
class Animation:
    """A moving picture under a heading, shown `width` pixels wide."""

    title: str
    image: bytes
    kind: Literal["gif", "webp"]
    width: int
    caption: str

    @property
    def address(self) -> str:
        return _address(self.image, self.kind)


@dataclass(frozen=True)
class Passage:
    """Text under a heading, with its spaces and line breaks kept."""

    title: str
    text: str
    caption: str = ""


Section = str | Table | Picture | Animation | Passage  # A string is a paragraph.


def render(template: str, **values: Any) -> str:
    import jinja2

    loader = jinja2.PackageLoader("ranvier.report")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return environment.get_template(template).render(values)


def write_report(path: str | Path, title: str, sections: Sequence[Section]) -> None:
    with replacing(path) as temporary:
        temporary.write_text(render("report.html", title=title, sections=sections), encoding="utf-8")
