"""`ranvier pagerank`: rank the nodes of an edge list."""

import csv
import re
import sys
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from ranvier.cli.parsing import call
from ranvier.report.spreadsheet import inert
from ranvier.report.table import Table, printable

if TYPE_CHECKING:
    from ranvier.classic.graphs import Ranks


def rank(
    edges: Path,
    /,
    *,
    top: int = 10,
    out: Path | None = None,
    alpha: float = 0.85,
    personalization: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    tol: float = 1e-10,
    max_iter: int = 10_000,
    undirected: bool = False,
    weight: str = "weight",
    header: bool | None = None,
    delimiter: str | None = None,
    comments: str = "#%",
    encoding: str = "utf-8",
    surfer: int = 0,
    seed: int = 0,
    diagnose: bool = False,
) -> None:
    """Rank the nodes of a graph by the share of time that a random surfer spends at each.

    Args:
        edges: A file with a source, a target and perhaps a weight on each line. It may be compressed.
        top: How many nodes to show.
        out: A new CSV file for the ranks of all nodes.
        alpha: The chance of following a link rather than teleporting.
        personalization: Teleport only to these nodes.
        tol: A bound on the errors of all ranks together.
        max_iter: The most steps of power iteration.
        undirected: Take each line as a link both ways.
        weight: The column of weights, by name or by number from 1, or None to ignore weights.
        header: Whether the first row names the columns: --header=True or --header=False. By default the file shows it.
        delimiter: The character between fields. By default the file shows it.
        comments: The characters that begin a comment line.
        encoding: That of the file.
        surfer: Also simulate a surfer for this many steps.
        seed: The same seed gives the same walk.
        diagnose: Say whether the chain would converge without teleporting, and if not, why.
    """
    from ranvier.classic import graphs

    if out and out.expanduser().is_file():
        raise FileExistsError(f"{out} already exists. Choose another --out.")
    graph = graphs.read_edges(
        edges,
        directed=not undirected,
        weight=None if weight.lower() == "none" else int(weight) if weight.isdecimal() else weight,
        header=header,
        delimiter="\t" if delimiter == r"\t" else delimiter,
        comments=comments,
        encoding=encoding,
    )
    is_numbered = isinstance(graph.nodes[0], int)
    homes = {int(name) if is_numbered and name.isdecimal() else name: 1 for name in personalization} or None
    ranks = graphs.pagerank(graph, alpha, homes, max_iter, tol)
    columns = {"Rank": ranks}
    if surfer:
        columns["Surfer"] = graphs.random_surfer(graph, surfer, alpha, homes, seed=seed)
    rows = [
        (str(place), str(node), f"{score:.6g}", *([f"{columns['Surfer'][node]:.6g}"] if surfer else []))
        for place, (node, score) in enumerate(ranks.top(top), 1)
    ]
    print(Table(f"{graph}, after {len(ranks.changes)} steps", ("", "Node", *columns), rows, text_columns=2))
    if not is_numbered:
        _note_near_twins(graph.nodes)
    if diagnose or alpha == 1:
        print(f"\n{graphs.diagnose_chain(graph)}")
    if out:
        _write(ranks, out)
        print(f"\nAll {len(ranks):,} ranks are in {printable(out)}")


def _note_near_twins(nodes: Sequence[str]) -> None:
    """In a file that was typed by hand, Ada and ADA may be meant as one."""
    first: dict[str, str] = {}
    for node in nodes:
        if (twin := first.setdefault(unicodedata.normalize("NFKC", node).casefold().rstrip("."), node)) != node:
            print(f"Names are matched exactly, so {twin!r} and {node!r} are two nodes.", file=sys.stderr)
            return


def _write(ranks: "Ranks", path: Path) -> None:
    from ranvier.io.atomic import replacing

    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",", lineterminator="\n")
        writer.writerow(["node", "rank"])
        writer.writerows((inert(str(node)), score) for node, score in ranks.top(None))


def main(arguments: Sequence[str]) -> None:
    try:
        call("ranvier pagerank", rank, arguments)
    except ValueError as error:  # The library's advice names its arguments, which are flags here.
        message = re.sub(r"(?<= )(weight|header|comments)=", r"--\1=", str(error))
        raise ValueError(message.replace("max_iter", "--max-iter")) from None
