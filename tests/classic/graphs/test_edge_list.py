import csv
import io
from collections import Counter

import networkx as nx
import numpy as np
import pytest

from ranvier.classic import pagerank, read_edges
from ranvier.classic.text import files

NAMED = [("a", "b"), ("b", "c"), ("c", "a"), ("a", "c")]
NUMBERED = [(10, 2), (2, 0), (0, 10), (10, 0)]
WEIGHTED = [("a", "b", 1.5), ("b", "a", 1), ("a", "c", 1200.25)]


@pytest.fixture
def read(tmp_path):
    def reader(text, **options):
        (tmp_path / "edges").write_bytes(text.encode())
        return read_edges(tmp_path / "edges", **options)

    return reader


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("a b\nb  c\nc\ta\n a c ", NAMED),
        ("\ufeffsource,target\r\na,b\r\n\r\nb,c\r\n,\r\nc,a\r\na,c\r\n", NAMED),
        ("My links;\n\nTo;From\nb;a\nc;b\na;c\nc;a\n", NAMED),
        ('"a", "b"\r"b", "c"\rc , a\ra,c\r', NAMED),
        (",source,target\n0,a,b\n1,b,c\n2,c,a\n3,a,c\n", NAMED),
        ("# one\n% two\na|b\n  # three\nb|c\nc|a\na|c\n", NAMED),
        ("a b {}\nb c {}\nc a {}\na c {}\n", NAMED),
        ("a\tb\tlikes\nb\tc\tknows\nc\ta\tlikes\na\tc\tlikes\n", NAMED),
        ("\r\nFromNodeId\tToNodeId\r\n10\t2\r\n2\t0\r\n0\t10\r\n10\t0\r\n", NUMBERED),
        ("citing cited\n10 2 # a remark\n2 0\n0 10\n10 0\n", NUMBERED),
        ("a b 1.5\nb a 1\na c 1.20025e3\n", WEIGHTED),
        ("a b 1,5\nb a 1\na c 1200,25\n", WEIGHTED),
        ("a;b;1,5\nb;a;1\na;c;1.200,25\n", WEIGHTED),
        ('x,y,year,Weight\na,b,1999,1.5\nb,a,2000,1\na,c,2001,"1,200.25"\n', WEIGHTED),
        ("a b {'weight': 1.5, 'colour': 'red'}\nb a {}\na c {'x': 0, 'weight': 1200.25}\n", WEIGHTED),
        ("%C3%81\tNA\nNA\tC#\nC#\t%C3%81\n", [("%C3%81", "NA"), ("NA", "C#"), ("C#", "%C3%81")]),
        ("007 7\n7 07\n", [("007", "7"), ("7", "07")]),
        ("a b\nb 1\n1 2\n2 3\n3 1\n", [("a", "b"), ("b", "1"), ("1", "2"), ("2", "3"), ("3", "1")]),
        ("go from\nfrom to\nto go\n", [("go", "from"), ("from", "to"), ("to", "go")]),
        ('"Weird Al" Y\tNew York\nNew York\tParis, TX\n', [('"Weird Al" Y', "New York"), ("New York", "Paris, TX")]),
    ],
)
def test_published_layouts_give_the_graph_that_was_meant(read, text, edges):
    assert dict(pagerank(read(text))) == pytest.approx(dict(pagerank(edges)))


@pytest.mark.parametrize(
    ("text", "message", "repair", "edges"),
    [
        ("fan,idol\na,b\nb,c\nc,a\na,c\n", "header or an edge", {"header": True}, NAMED),
        ("x,y\na,b\nb,a\n", "header or an edge", {"header": False}, [("x", "y"), ("a", "b"), ("b", "a")]),
        ("1 2 1082040961\n1 3 1082155839\n", "looks like times", {"weight": None}, [(1, 2), (1, 3)]),
        ("1 2 5 7\n1 3 2 9\n", "weight=3 or 4", {"weight": 4}, [(1, 2, 7), (1, 3, 9)]),
        ("from,to,km\na,b,2\na,c,9\n", "weight='km'", {"weight": "km"}, [("a", "b", 2), ("a", "c", 9)]),
        ("a #b\n#b a\n", "count as comments", {"comments": ""}, [("a", "#b"), ("#b", "a")]),
    ],
)
def test_an_ambiguous_file_is_refused_until_an_option_settles_it(read, text, message, repair, edges):
    with pytest.raises(ValueError, match=message):
        read(text)
    assert dict(pagerank(read(text, **repair))) == pytest.approx(dict(pagerank(edges)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no edges"),
        ("source,target\n", "no edges"),
        ("# x\n1 2\n\n2 3\n3", "Line 5 .* no target"),
        ("a b\nb c\nNew York a\n", "Line 3 .* 3 fields, not 2"),
        ('a,b\nb,c\n"c,a\n', "Line 3 .* not closed"),
        ("a b 1\nb c 2\nc a lots\n", "Line 3 .* 'lots'"),
        ("a b 1\nb c -2\n", "Line 2 .* '-2'"),
        ("a\tb\t1\nb\tc\t1,234\n", "Line 2 .* '1,234'"),
        ("%%MatrixMarket matrix coordinate pattern general\n3 3 1\n1 2\n", "mmread"),
    ],
)
def test_a_malformed_file_is_refused_by_line(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize("delimiter", ",;\t ")
def test_any_names_survive_quoting_and_block_boundaries(read, monkeypatch, delimiter):
    monkeypatch.setattr(files, "BLOCK", 97)
    random = np.random.default_rng(0)
    names = ["x" + "".join(random.choice(list('ab ,;"é#語'), random.integers(12))) + "x" for _ in range(60)]
    edges, text = [tuple(pair) for pair in random.choice(names, (400, 2)).tolist()], io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(edges)
    graph = read(text.getvalue(), delimiter=delimiter, header=False)
    assert Counter((graph.nodes[a], graph.nodes[b]) for a, b in zip(graph.sources, graph.targets)) == Counter(edges)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [("# none\n", {"header": True}, "no edges"), ("1 2 3\n2 1 4\n", {"weight": 2}, "Column 2 holds nodes")],
)
def test_an_option_that_does_not_fit_the_file_is_refused(read, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


def test_an_undirected_file_from_networkx_ranks_as_its_graph(tmp_path):
    graph = nx.karate_club_graph()
    graph.add_edge(0, 0, weight=5)
    nx.write_edgelist(graph, tmp_path / "club.gz")
    ranks = pagerank(read_edges(tmp_path / "club.gz", directed=False))
    assert dict(ranks) == pytest.approx(nx.pagerank(graph, tol=1e-14, max_iter=1000), abs=1e-10)
