"""PageRank beside igraph: agreement, the solve alone, and from a file to ranks."""

import functools
import gzip
import os
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.process import Child, alone
from benchmarks.settings import Settings
from benchmarks.tables import Row, Table

PUBLISHED = {"wikispeedia": ("wikispeedia-links.tsv.gz", 0), "wiki-vote": ("Wiki-Vote.txt.gz", 1)}  # With header lines.
DRAWN = ("skewed", "sites")
NODES, EDGES = 1_000_000, 10_000_000
AGREEMENT = 1e-9
# igraph has no setting for its error. These tolerances make ours no larger, as the table shows.
TOLERANCES = dict.fromkeys([*PUBLISHED, *DRAWN], 4e-12) | {"sites": 2e-12}


def pagerank(settings: Settings) -> Iterator[Table]:
    table = Table("PageRank, damping 0.85")
    for name in [*PUBLISHED, *DRAWN]:
        if not settings.only or name in settings.only:
            with TemporaryDirectory() as folder:
                row = _race(name, Path(folder) / "edges.txt", settings)
            table.rows.append(row)
            if row["Difference"] > AGREEMENT:
                table.failures.append(f"{name} FAILED: the ranks differ by more than {AGREEMENT}.")
            if row["Ranvier error"] > row["igraph error"]:
                table.notes.append(f"{name}: our error is the larger, so the times are not for the same work.")
    table.notes.append(
        "Solve starts from each library's own graph. Both read the same plain file, igraph by its fastest reader that "
        "suits the nodes. Difference is the sum over all nodes, and so is each error, from a plain power iteration."
    )
    yield table


def _race(name: str, file: Path, settings: Settings) -> Row:
    alone(_write, name, file, settings.seed)
    with Child() as ours, Child() as theirs:
        sides = {
            "Ranvier": (ours, _ranvier, file, TOLERANCES[name]),
            "igraph": (theirs, _igraph, file, name in PUBLISHED),
        }
        times: dict[str, list[tuple[float, float]]] = {library: [] for library in sides}
        ours.call(_warm_up, file.with_name("small.txt"))
        for _ in range(settings.rounds):
            for library, (child, *job) in sides.items():
                times[library].append(child.call(*job))
        ranks = {library: child.call(_last_ranks) for library, (child, *_) in sides.items()}
    exact = alone(_reference, file)
    row: Row = {"Graph": name}
    for place, task in enumerate(("solve", "file")):
        seconds = {library: statistics.median(pair[place] for pair in times[library]) for library in sides}
        row |= {f"{library} {task} ms": 1e3 * value for library, value in seconds.items()}
        row[f"{task.capitalize()} ratio"] = seconds["igraph"] / seconds["Ranvier"]
    row["Difference"] = _distance(*ranks.values())
    return row | {f"{library} error": _distance(found, exact) for library, found in ranks.items()}


def _distance(first: dict[str, float], second: dict[str, float]) -> float:
    return sum(abs(first.get(node, 0) - second.get(node, 0)) for node in first.keys() | second.keys())


def _write(name: str, file: Path, seed: int) -> None:
    """Edges alone, since igraph reads neither comments nor headers, and numbered from 0 without gaps if drawn."""
    if name in PUBLISHED:
        source, headers = PUBLISHED[name]
        lines = gzip.decompress((Path(os.environ["RANVIER_DATA"]) / "graphs" / source).read_bytes()).splitlines()
        file.write_bytes(b"".join([line + b"\n" for line in lines if line and not line.startswith(b"#")][headers:]))
        return
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(seed)
    # Degrees follow power laws, and the two ends of a link favour different nodes.
    sources, targets = (random.permutation(NODES)[(NODES * random.random(EDGES) ** x).astype(int)] for x in (2, 4))
    if name == "sites":  # As on the web, most links stay in a site and some sites have none out, so rank mixes slowly.
        stays = (random.random(EDGES) < 0.9) | (sources // 100 % 10 == 0)
        targets = np.where(stays, sources // 100 * 100 + (100 * random.random(EDGES) ** 3).astype(int), targets)
    edges = np.stack([sources, targets], 1)
    edges = (np.cumsum(np.bincount(edges.ravel()) > 0) - 1)[edges]
    pd.DataFrame(edges).to_csv(file, sep=" ", header=False, index=False)


_kept: dict[str, Any] = {}


def _timed(read: Callable[[], Any], solve: Callable[[Any], Any]) -> tuple[float, float]:
    """The seconds of the solve, and of the whole."""
    _kept.clear()
    start = time.perf_counter()
    graph = read()
    middle = time.perf_counter()
    ranks = solve(graph)
    end = time.perf_counter()
    _kept.update(graph=graph, ranks=ranks)
    return end - middle, end - start


def _warm_up(file: Path) -> None:
    file.write_text("0 1\n1 2\n")
    _ranvier(file)


def _ranvier(file: Path, tolerance: float = 1e-10) -> tuple[float, float]:
    from ranvier.classic import pagerank, read_edges

    return _timed(functools.partial(read_edges, file), functools.partial(pagerank, tol=tolerance))


def _igraph(file: Path, is_named: bool) -> tuple[float, float]:
    from igraph import Graph

    return _timed(lambda: (Graph.Read_Ncol if is_named else Graph.Read_Edgelist)(str(file)), Graph.pagerank)


def _last_ranks() -> dict[str, float]:
    graph, ranks = _kept["graph"], _kept["ranks"]
    if not isinstance(ranks, list):
        return {str(node): rank for node, rank in ranks.items()}
    return dict(zip(graph.vs["name"] if graph.is_named() else map(str, range(len(ranks))), ranks))


def _reference(file: Path) -> dict[str, float]:
    import numpy as np
    import pandas as pd
    import scipy.sparse

    ends, nodes = pd.factorize(pd.read_csv(file, sep=r"\s+", header=None, na_filter=False).to_numpy().ravel())
    sources, targets = ends[::2], ends[1::2]
    follow = scipy.sparse.csr_array((0.85 / np.bincount(sources)[sources], (targets, sources)), (len(nodes),) * 2)
    ranks = np.full(len(nodes), 1 / len(nodes))
    for _ in range(220):  # 0.85 to this power is 3e-16.
        before, ranks = ranks, follow @ ranks
        ranks += (1 - ranks.sum()) / len(nodes)
        if np.abs(ranks - before).sum() < 1e-15:
            break
    return dict(zip(map(str, nodes), ranks.tolist()))
