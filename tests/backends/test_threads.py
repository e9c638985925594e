import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

import ranvier as rv
from ranvier.backends.cpu import threads
from ranvier.backends.cpu.pace import Pace


def product(seed):
    x = np.random.default_rng(seed).standard_normal((300, 200), np.float32)
    return rv.compile(lambda x: (x.T @ x).sum(0) + x.sum())(x).numpy().tobytes()


def test_results_do_not_depend_on_the_number_of_threads(monkeypatch):
    results = set()
    for count in (1, 2, 5):
        team = threads.Team(count)
        monkeypatch.setattr(threads, "team", lambda team=team: team)
        monkeypatch.setattr("ranvier.backends.choice._programs", {})
        results |= {product(0) for _ in range(5)}
    assert len(results) == 1


def test_python_threads_can_share_a_compiled_function():
    weight = rv.randn(200, 200)
    function = rv.compile(lambda x, scale: x @ weight * scale)
    inputs = [(rv.randn(40 + seed % 2, 200), float(seed)) for seed in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda pair: function(*pair), inputs))
    for (x, scale), result in zip(inputs, results):
        np.testing.assert_allclose(result, x @ weight * scale, rtol=0, atol=1e-4 * scale)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_child_processes_compile_and_run(method):
    expected = product(1)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply_async(product, (1,)).get(timeout=60) == expected


def test_joblib_workers_compile_and_run():
    assert joblib.Parallel(2, timeout=60)(map(joblib.delayed(product), (1, 2))) == [product(1), product(2)]


def test_idle_workers_go_to_sleep(monkeypatch):
    team = threads.Team(2)
    monkeypatch.setattr(threads, "team", lambda: team)
    monkeypatch.setattr("ranvier.backends.choice._programs", {})
    product(0)
    for _ in range(1000):
        if not team.asleep:
            threading.Event().wait(0.01)
    assert len(team.asleep) == 1


@pytest.mark.parametrize(("quota", "expected"), [("max 100000", 64), ("150000 100000", 2), ("-1 100000", 64)])
def test_the_thread_count_follows_the_quota(quota, expected, tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(threads, "_QUOTA_FILES", [[tmp_path / "cpu.max"]])
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    for name in ("RANVIER_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    assert threads.available_threads() == expected


@pytest.mark.parametrize("sharing_wins", [True, False])
def test_a_short_program_keeps_to_the_faster_way(sharing_wins):
    pace = Pace()
    while not pace.untimed:
        pace.note(1.0 if pace.shares == sharing_wins else 2.0)
    assert pace.shares == sharing_wins
