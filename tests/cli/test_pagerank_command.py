import csv

import pytest

from ranvier.classic import pagerank
from ranvier.cli import main

EDGES = [("=1+1", "[red]"), ("[red]", "c"), ("c", "[red]"), ("c", "C")]


@pytest.fixture(autouse=True)
def _edges(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "e.txt").write_text("".join(f"{a} {b}\n" for a, b in EDGES))


def test_it_shows_the_top_and_writes_all_ranks_as_text(tmp_path, capsys):
    assert main(["pagerank", "e.txt", "--top", "2", "--out", "r.csv", "--surfer", "1000", "--diagnose"]) == 0
    shown = capsys.readouterr()
    assert all(part in shown.out for part in ("4 nodes", "[red]", "Surfer", "1 dead end")) and "=1+1" not in shown.out
    assert "'c' and 'C' are two nodes" in shown.err
    _, *rows = csv.reader((tmp_path / "r.csv").read_text().splitlines())
    assert [(node.lstrip("'"), float(rank)) for node, rank in rows] == pagerank(EDGES).top(None)
    assert rows[-1][0] == "'=1+1"


def test_it_never_overwrites_a_file(tmp_path):
    before = (tmp_path / "e.txt").read_text()
    assert main(["pagerank", "e.txt", "--out", "e.txt"]) == 1
    assert (tmp_path / "e.txt").read_text() == before


def test_personalization_names_numbered_nodes_too(tmp_path, capsys):
    (tmp_path / "n.txt").write_text("1 2\n2 1\n3 1\n")
    assert main(["pagerank", "n.txt", "--personalization", "3", "--alpha", "0.1", "--top", "1"]) == 0
    assert capsys.readouterr().out.split()[-2:] == ["3", "0.9"]


@pytest.mark.parametrize(
    ("text", "flag"), [("fan idol\na b\nb a\n", "--header=True"), ("1 2 1082040961\n", "--weight=None")]
)
def test_the_flag_that_an_error_suggests_works(tmp_path, capsys, text, flag):
    (tmp_path / "e.txt").write_text(text)
    assert main(["pagerank", "e.txt"]) == 1
    assert flag in capsys.readouterr().err
    assert main(["pagerank", "e.txt", flag]) == 0
    assert "2 nodes" in capsys.readouterr().out
