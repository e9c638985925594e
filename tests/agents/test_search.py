import numpy as np
import pytest

from ranvier.agents import search
from ranvier.agents.connect_four import ConnectFour
from ranvier.agents.go import Go
from ranvier.agents.match import Match, play_match, searcher
from ranvier.agents.selfplay import SelfPlay
from ranvier.agents.terminal import play_person

FOUR = ConnectFour()
SEARCHES = pytest.mark.parametrize(
    "advise", [lambda *given: search.puct(*given[:-1]), search.puct, search.gumbel], ids=["puct", "noisy", "gumbel"]
)


def clueless(planes, legal):
    return (legal / np.maximum(legal.sum(1, keepdims=True), 1)).astype(np.float32), np.zeros(len(legal), np.float32)


def dropped(*games):
    """The positions after these strings of columns."""
    positions = []
    for columns in games:
        positions.append(FOUR.start(1))
        for column in columns:
            positions[-1] = FOUR.after(positions[-1], np.array([int(column) - 1]))
    return np.concatenate(positions)


def at_random(game, seed=0):
    rng = np.random.default_rng(seed)
    return lambda positions, _: (rng.random((len(positions), game.moves)) * game.legal(positions)).argmax(1)


def test_connect_four_ends_at_a_line_in_any_direction_and_not_round_an_edge():
    is_over, values = FOUR.outcome(dropped("1212121", "1122334", "12233434474", "76655454414", "11112121727"[:9], "1"))
    assert is_over.tolist() == [True] * 4 + [False] * 2 and values[:4].tolist() == [-1] * 4
    assert FOUR.legal(dropped("111111")).tolist() == [[False] + [True] * 6]


@SEARCHES
def test_search_takes_a_win_and_blocks_a_loss_with_no_help_from_the_network(advise):
    advice = advise(FOUR, clueless, dropped("121212", "52525", "112233"), 300, np.random.default_rng(0))
    assert advice.moves.tolist() == advice.policies.argmax(1).tolist() == [0, 4, 3]
    np.testing.assert_allclose(advice.policies.sum(1), 1, rtol=1e-5)


@SEARCHES
@pytest.mark.parametrize("simulations", [2, 33])
def test_a_prior_that_is_all_on_an_illegal_move_still_gives_a_legal_one(advise, simulations):
    def stubborn(planes, legal):
        return np.eye(7, dtype=np.float32)[np.zeros(len(legal), int)], np.zeros(len(legal), np.float32)

    advice = advise(FOUR, stubborn, dropped("111111"), simulations, np.random.default_rng(0))
    assert advice.moves[0] != 0 and advice.policies[0, 0] == 0


def test_a_temperature_spreads_the_moves_that_noise_alone_would_not():
    roots, rng = dropped(*["121212"] * 50), np.random.default_rng(0)
    assert set(search.puct(FOUR, clueless, roots, 30, rng).moves) == {0}
    assert len(set(search.puct(FOUR, clueless, roots, 30, rng, temperature=1.0).moves)) > 1


def test_a_match_plays_varied_openings_from_both_sides_and_credits_the_winner():
    strong, weak = searcher(FOUR, clueless, 60), at_random(FOUR)
    won, lost = (play_match(FOUR, *pair, 20, np.random.default_rng(0)) for pair in [(strong, weak), (weak, strong)])
    assert won.score > 0.8 > 0.2 > lost.score and won.elo > 200
    openings = [tuple(record[:2]) for record in won.records]
    assert openings[::2] == openings[1::2] and len(set(openings)) > 5


def test_the_interval_is_wilsons():
    np.testing.assert_allclose(Match(np.arange(100) < 60, []).interval, (0.502, 0.6906), atol=1e-3)


def test_self_play_labels_each_position_for_the_player_who_moved():
    games = SelfPlay(FOUR, 1, window=100)
    for number, column in enumerate([0, 1, 0, 1, 0, 1, 0]):
        games.play(search.Advice(np.array([column]), np.eye(7)[[column]]), is_lesson=number != 1)
    assert games.finished == 1 and games.results[: games.stored].tolist() == [1, 1, -1, 1, -1, 1]
    planes, policies, results = games.sample(40, np.random.default_rng(0))
    assert set(policies.argmax(1)) == {0, 1, 5, 6}
    for seen, policy, result in zip(planes, policies, results):  # Each player has only ever used one column.
        assert set(np.nonzero(seen[0])[1]) == {policy.argmax()} and result == (1 if policy.argmax() in (0, 6) else -1)


def test_a_person_can_mistype_take_back_and_win(monkeypatch, capsys):
    typed, record = iter(["Z9", "a1", "undo", "c3", " C3", "pass"]), []
    monkeypatch.setattr("builtins.input", lambda _: next(typed))
    play_person(Go(5, 0.5), lambda *_: np.array([25]), True, record)
    shown = capsys.readouterr().out
    assert record == [12, 25, 25] and all(text in shown for text in ("not a move", "against the rules", "You win."))
