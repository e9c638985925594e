"""From the ways in which people hold a graph to a `Graph`."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any

import numpy as np

from ranvier.classic.graphs.edge_list import read_edges
from ranvier.classic.graphs.graph import Graph
from ranvier.classic.graphs.layout import end_columns, weight_column
from ranvier.core.graph import Array

Weight = str | int | None


def as_graph(G: Any, weight: Weight = "weight") -> Graph:
    """`G` is a file, a NetworkX graph, an adjacency matrix, a table or list of edges, or a dict of neighbours."""
    if isinstance(G, Graph):
        return dataclasses.replace(G, chances=None if weight is None else G.chances)  # This checks it again.
    if isinstance(G, str | os.PathLike):
        return read_edges(G, weight=weight)
    if hasattr(G, "is_multigraph"):
        edges = G.edges() if weight is None else G.edges(data=weight, default=1)
        return _from_edges(edges, weight, G, G.is_directed())
    if hasattr(G, "tocoo") or (isinstance(G, np.ndarray) and G.ndim == 2 and len(G) == G.shape[1]):
        return _from_matrix(G, weight)
    if hasattr(G, "columns"):
        return _from_table(G, weight)
    if isinstance(G, np.ndarray):
        if G.ndim != 2 or G.shape[1] not in (2, 3):
            raise ValueError(f"An array must be a square matrix, or edges in 2 or 3 columns, but has shape {G.shape}.")
        return _from_columns(G[:, 0], G[:, 1], G[:, 2] if G.shape[1] == 3 and weight is not None else None)
    if isinstance(G, Mapping):
        weighted = {node: near if isinstance(near, Mapping) else None for node, near in G.items()}
        edges = ((a, b, 1 if (weights := weighted[a]) is None else weights[b]) for a in G for b in G[a])
        return _from_edges(edges, weight, G)
    if not isinstance(G, Iterable):
        raise TypeError(f"Expected a graph, a matrix, edges or the name of a file, but got a {type(G).__name__}.")
    edges = list(G)
    if edges and all(isinstance(row, list) and len(row) == len(edges) and isinstance(row[0], Number) for row in edges):
        raise ValueError("A square list of lists may be a matrix or edges. Give a NumPy matrix, or a list of tuples.")
    return _from_edges(edges, weight)


def _from_edges(edges: Iterable[Any], weight: Weight, nodes: Iterable[Any] = (), directed: bool = True) -> Graph:
    places = {node: place for place, node in enumerate(nodes)}
    sources, targets, weights = [], [], []
    for edge in edges:
        match edge:
            case (source, target):
                value = 1
            case (source, target, value):
                value = value.get(weight, 1) if isinstance(value, dict) else value
            case _:
                raise ValueError(f"An edge is (source, target) or (source, target, weight), but got {edge!r}.")
        sources.append(places.setdefault(source, len(places)))
        targets.append(places.setdefault(target, len(places)))
        weights.append(value)
    given = None if weight is None else np.array(weights, np.float64)
    return Graph.from_links(list(places), np.array(sources, np.int32), np.array(targets, np.int32), given, directed)


def _from_matrix(matrix: Any, weight: Weight) -> Graph:
    import scipy.sparse

    entries = scipy.sparse.coo_array(matrix)
    if entries.shape != (len(nodes := range(entries.shape[0])),) * 2:
        raise ValueError(f"An adjacency matrix must be square, but has shape {entries.shape}.")
    return Graph.from_links(nodes, entries.row, entries.col, entries.data != 0 if weight is None else entries.data)


def _from_table(table: Any, weight: Weight) -> Graph:
    columns = [np.asarray(table[name]) for name in table.columns]
    if len(columns) < 2:
        raise ValueError(f"A table of edges needs a source and a target column, but has only {list(table.columns)}.")
    if list(getattr(table, "index", ())[: len(columns) + 1]) == list(table.columns):
        if not isinstance(table.columns[0], str):
            raise ValueError("A square table may be a matrix or edges. Give .to_numpy(), or a list of tuples.")
        return dataclasses.replace(_from_matrix(np.column_stack(columns), weight), nodes=list(table.columns))
    names = [str(name) for name in table.columns]
    source, target = end_columns(names)
    numeric = [place for place, x in enumerate(columns) if x.dtype.kind in "iuf" and place not in (source, target)]
    chosen = weight_column(names, numeric, weight)
    return _from_columns(columns[source], columns[target], None if chosen is None else columns[chosen])


def _from_columns(sources: Array, targets: Array, weights: Array | None) -> Graph:
    import pandas as pd

    places, nodes = pd.factorize(np.column_stack([sources, targets]).ravel())
    if (places < 0).any():
        raise ValueError(f"Row {places.argmin() // 2} of the edges lacks its source or its target.")
    return Graph.from_links(nodes.tolist(), places[::2], places[1::2], weights)
