import io
import json
from types import SimpleNamespace

import numpy as np
import pytest

import ranvier as rv
from ranvier.agents.go import Go, gnugo
from ranvier.agents.match import play_match
from ranvier.cli import main
from ranvier.io import load, save
from ranvier.zoo import alphago_zero
from ranvier.zoo.alphago_zero import Learner, Settings
from tests.agents.test_go import needs_gnugo

SMALL = {"blocks": 1, "width": 16, "parallel_games": 32, "simulations": 8, "window": 5000, "tournament_games": 16}


def test_it_learns_go_on_a_small_board(tmp_path, monkeypatch):
    monkeypatch.setattr(gnugo, "find", lambda: None)
    settings = Settings(
        size=5, komi=0.5, generations=4, generation_games=150, test_games=40, test_simulations=8, out=tmp_path, **SMALL
    )
    assert alphago_zero.run(settings)["score_against_untrained"] > 0.8
    assert json.loads((tmp_path / "result.json").read_text())["history"]["elo"][-1] > 100
    assert (tmp_path / "games.sgf").read_text().count("SZ[5]") == 40
    assert rv.load(tmp_path / "model.safetensors").rules().komi == 0.5


@pytest.mark.parametrize("search", ["gumbel", "puct"])
def test_a_run_that_is_stopped_in_a_search_resumes_to_the_same_bits(search, tmp_path):
    settings = Settings(game="connect-four", search=search, full_share=0.7, generations=2, generation_games=20, **SMALL)

    def fresh():
        rv.manual_seed(0)
        return Learner(settings)

    def finish(learner, polls):
        while learner.done < learner.epochs:
            learner.advance(polls.__next__)
        return learner.network.state_dict()

    unbroken, broken, resumed = fresh(), fresh(), fresh()
    with pytest.raises(StopIteration):
        finish(broken, iter(range(300)))
    save(broken.state_dict(), tmp_path / "checkpoint")
    resumed.load_state_dict(load(tmp_path / "checkpoint"))
    expected = finish(unbroken, iter(range(10**9)))
    assert 0 < broken.updates < unbroken.updates
    for name, value in finish(resumed, iter(range(10**9))).items():
        np.testing.assert_array_equal(value, expected[name])


@pytest.fixture
def model(tmp_path):
    rv.save(alphago_zero.PolicyValueNetwork(blocks=1, width=16), tmp_path / "model.safetensors")
    return str(tmp_path)


@needs_gnugo
def test_the_shipped_network_plays_gnu_go_through_gtp(monkeypatch):
    game, replies = Go(7), io.StringIO()

    def commands(rival):
        yield from ("boardsize 7\n", "komi 9\n", "clear_board\n")
        for _ in range(6):
            yield "genmove b\n"
            rival.ask(f"play b {replies.getvalue().split()[-1]}")
            yield f"play w {rival.ask('genmove w')}\n"
        yield "quit\n"

    with gnugo.GnuGo(game, level=1) as rival, monkeypatch.context() as patch:
        lines = commands(rival)
        patch.setattr("sys.stdin", SimpleNamespace(buffer=SimpleNamespace(readline=lambda _: next(lines).encode())))
        patch.setattr("sys.stdout", replies)
        assert main(["go", "gtp", "--simulations", "20"]) == 0
    assert [reply[0] for reply in replies.getvalue().split("\n\n")[:-1]] == ["="] * 16


def test_the_shipped_network_is_small_and_without_search_beats_an_untrained_one_with():
    shipped, untrained = rv.load(alphago_zero.SHIPPED), alphago_zero.PolicyValueNetwork(blocks=1, width=16)
    assert alphago_zero.SHIPPED.stat().st_size < 2_000_000
    assert play_match(Go(7), shipped.player(1), untrained.player(30), 16, np.random.default_rng(0)).score > 0.9


def test_a_game_in_the_terminal_leaves_its_record_and_overwrites_none(model, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("D4\n"))
    command = ["go", "play", model, "--simulations", "5", "--sgf", str(tmp_path / "game.sgf")]
    assert main(command) == 0 and "Ranvier plays" in capsys.readouterr().out
    assert main(command) == 1 and ";B[dd];W[" in (tmp_path / "game.sgf").read_text()
