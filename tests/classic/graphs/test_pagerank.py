import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from ranvier.classic import Chain, Graph, diagnose_chain, pagerank, random_surfer
from ranvier.classic.graphs import ConvergenceError, power
from tests.manual import ROOT, code_on

EDGES = [("a", "b", 1.0), ("a", "c", 3.0), ("b", "c", 2.0), ("c", "a", 1.0), ("c", "d", 0.5)]
MATRIX = np.array([[0, 1, 3, 0], [0, 0, 2, 0], [1, 0, 0, 0.5], [0, 0, 0, 0]])


def drawn(seed, kind=nx.MultiDiGraph, most=30):
    """Small and sparse, so that dead ends, traps, loops and repeated edges are all common."""
    random, graph = np.random.default_rng(seed), kind()
    graph.add_nodes_from(range(size := int(random.integers(1, most))))
    for a, b in random.integers(size, size=(random.integers(3 * size), 2)).tolist():
        graph.add_edge(a, b, weight=int(random.integers(4)))
    return graph


def distance(ranks, expected):
    assert set(ranks) == set(expected)
    return sum(abs(ranks[node] - expected[node]) for node in expected)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize("seed", range(10))
def test_every_argument_means_what_it_does_in_networkx(kind, seed):
    graph, random = drawn(seed, kind), np.random.default_rng(seed)
    options = {"alpha": random.choice([0, 0.5, 0.85, 0.95]), "weight": "weight" if seed % 3 else None}
    for name in ("personalization", "dangling", "nstart"):
        if random.random() < 0.5:
            options[name] = {node: random.random() for node in list(graph)[::2]}
    ranks = pagerank(graph, **options)
    assert distance(ranks, nx.pagerank(graph, **options, tol=1e-15, max_iter=5000)) < 1e-10
    assert sum(ranks.values()) == pytest.approx(1, abs=1e-14) and min(ranks.values()) >= 0


@pytest.mark.parametrize(
    "given",
    [
        iter(EDGES),
        [(a, b, {"weight": weight}) for a, b, weight in EDGES],
        {"a": {"b": 1, "c": 3}, "b": ["c"], "c": {"a": 1, "d": 0.5}},
        pd.DataFrame(EDGES, columns=["source", "target", "weight"]).iloc[:, ::-1],
        pd.DataFrame(MATRIX, list("abcd"), list("abcd")),
        np.array([[*(ord(end) - ord("a") for end in (a, b)), weight] for a, b, weight in EDGES]),
        MATRIX,
        MATRIX * 5e307,
        scipy.sparse.csr_array(MATRIX),
        scipy.sparse.csc_matrix(MATRIX.astype(np.float32)),
    ],
)
def test_every_form_of_a_graph_gives_the_same_ranks(given):
    ranks, expected = pagerank(given), nx.pagerank(nx.DiGraph(MATRIX), tol=1e-15, max_iter=1000)
    assert [ranks[node] for node in sorted(ranks)] == pytest.approx(list(expected.values()), abs=1e-10)


def test_repeated_edges_add_up():
    assert distance(pagerank([(0, 1), (0, 1), (0, 2)]), pagerank([(0, 1, 2), (0, 2, 1)])) < 1e-12
    assert pagerank([(0, 1), (0, 1), (0, 2)]).top(1)[0][0] == 1


def test_the_error_does_not_grow_with_the_graph_or_depend_on_threads(monkeypatch):
    small, copies = drawn(0), 30_000
    matrix = nx.to_scipy_sparse_array(small)
    large = scipy.sparse.kron(scipy.sparse.eye_array(copies), matrix)
    assert large.nnz > power._WORTH_THREADS
    expected = np.tile(list(nx.pagerank(small, tol=1e-15, max_iter=1000).values()), copies) / copies
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(power, "get_num_threads", lambda threads=threads: threads)
        results.append(pagerank(large, tol=1e-7).scores)
    assert np.abs(results[0] - expected).sum() < 1e-7
    assert (results[0] == results[1]).all()


def test_a_trap_does_not_slow_convergence_to_the_pace_of_alpha():
    assert len(pagerank([(0, 1), (1, 2), (2, 1)], alpha=0.999).changes) < 20


def test_a_tolerance_below_rounding_error_still_ends():
    assert len(pagerank(drawn(5), tol=1e-300).changes) < 500


def test_ranks_read_like_a_dict():
    ranks = pagerank(EDGES)
    assert max(ranks, key=ranks.get) == ranks.top(1)[0][0] == pd.Series(ranks).idxmax() == "c"
    assert [node for node, _ in ranks.top(None)] == sorted(ranks, key=ranks.get, reverse=True)
    assert ranks.top(0) == [] and "z" not in ranks and repr(ranks).startswith("Ranks({'c': 0.")
    assert pagerank([]) == {} == random_surfer([])


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (EDGES, {"alpha": 85}, "from 0 to 1"),
        (EDGES, {"tol": 0}, "above 0"),
        (EDGES, {"max_iter": 2}, "Raise max_iter"),
        ([("Paris", "Rome")], {"personalization": {"paris": 1}}, "Did you mean 'Paris'"),
        (EDGES, {"personalization": {"a": 0}}, "not all 0"),
        (EDGES, {"dangling": ["a"]}, "dict of weights"),
        ([("a", "b", -1)], {}, "'a' to 'b' has -1"),
        ([("a", "b", float("nan"))], {}, "has nan"),
        (pd.DataFrame({"from": [1, 2, 2], "to": [2, 1, 3]}), {"weight": 1}, "holds nodes"),
        (["ab"], {}, "An edge is"),
        ([[0, 1, 1], [1, 0, 0], [0, 1, 0]], {}, "a matrix or edges"),
        (scipy.sparse.eye_array(2, 3), {}, "square"),
        (pd.DataFrame({"from": ["a", None], "to": ["b", "a"]}), {}, "Row 1"),
    ],
)
def test_bad_input_is_named(graph, options, message):
    with pytest.raises(ValueError, match=message):
        pagerank(graph, **options)


def test_links_outside_the_nodes_never_reach_native_code():
    with pytest.raises(ValueError, match="places among"):
        Graph.from_links("ab", [0], [2])
    with pytest.raises(ValueError, match="from_links"):
        Graph("ab", np.array([0, 0, 1]), np.array([2]), np.array([1, 0]), None)
    graph = Graph.from_links(nodes := ["a", "b"], [0, 1], [1, 0], [1, 2])
    nodes.append("c")
    with pytest.raises(ValueError, match="from_links"):
        pagerank(graph)


def test_only_the_ratios_of_a_nodes_own_weights_matter():
    scaled = [(a, b, weight * {"a": 1e300, "b": 1, "c": 1e-300}[a]) for a, b, weight in EDGES]
    assert distance(pagerank(scaled), pagerank(EDGES)) < 1e-12


@pytest.mark.parametrize("seed", range(4))
def test_the_surfer_agrees_within_sampling_error(seed):
    graph, options = drawn(seed), [{}, {"personalization": {0: 1}}, {"dangling": {0: 1}}, {"weight": None}][seed]
    assert distance(random_surfer(graph, 300_000, **options), pagerank(graph, **options)) < 0.025


def test_the_surfer_repeats_from_its_seed():
    assert random_surfer(EDGES, 1000) == random_surfer(EDGES, 1000) != random_surfer(EDGES, 1000, seed=1)


def test_a_dead_end_leaks_rank_unless_the_surfer_jumps():
    chain, ranks = Chain(EDGES, alpha=1), np.full(4, 0.25)
    assert (chain.step(ranks).sum(), chain.step(ranks, leak=True).sum()) == pytest.approx((1, 0.75))


@pytest.mark.parametrize("seed", range(60))
def test_the_diagnosis_agrees_with_networkx(seed):
    graph = drawn(seed, nx.DiGraph, most=8)
    found = diagnose_chain(graph, weight=None)
    closed = [part for part in nx.attracting_components(graph) if graph.subgraph(part).number_of_edges()]
    periods = {frozenset(x): np.gcd.reduce(list(map(len, nx.simple_cycles(graph.subgraph(x))))) for x in closed}
    assert found.components == nx.number_strongly_connected_components(graph)
    assert found.dead_ends == [node for node, degree in graph.out_degree if not degree]
    assert found.period == periods.pop(frozenset(graph), None)
    assert dict(zip(map(frozenset, found.traps), found.periods)) == periods


def test_an_undamped_cycle_fails_with_its_cause_and_teleporting_repairs_it():
    cycle = nx.cycle_graph(3, nx.DiGraph)
    with pytest.raises(ConvergenceError, match="period 3"):
        pagerank(cycle, alpha=1, nstart={0: 1}, max_iter=50)
    assert pagerank(cycle, nstart={0: 1})[2] == pytest.approx(1 / 3)
    cycle.add_edge(1, 0)
    assert diagnose_chain(cycle).converges
    assert dict(pagerank(cycle, alpha=1)) == pytest.approx({0: 0.4, 1: 0.4, 2: 0.2})


def test_the_examples_in_the_manual_run():
    manual = (ROOT / "docs/pagerank.md").read_text(encoding="utf-8")
    names = {}
    exec(code_on("docs/pagerank.md"), names)
    assert str(names["diagnosis"]) in manual
