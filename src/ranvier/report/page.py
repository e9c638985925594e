"""The HTML report: one file, with its pictures inside it and no scripts."""

from __future__ import annotations

import base64
import io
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
        png = io.BytesIO()
        self.figure.savefig(png, format="png", dpi=1.5 * _PIXELS_PER_INCH)
        return _address(png.getvalue(), "png")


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
