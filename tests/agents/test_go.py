import io
import os

import numpy as np
import pytest

from ranvier.agents.game import move_named
from ranvier.agents.go import Go, gnugo
from ranvier.agents.go.gtp import Engine, serve
from ranvier.agents.judge import turned

needs_gnugo = pytest.mark.skipif(not gnugo.find() and not os.environ.get("CI"), reason="GNU Go is not installed.")


def reached(game, names):
    position = game.start(1)
    for name in names.split():
        assert allows(game, position, name), name
        position = game.after(position, [move_named(game, name)])
    return position


def allows(game, position, name):
    return game.legal(position)[0, move_named(game, name)]


def random_game(game, rng):
    """Each position, with the move that follows it."""
    position = game.start(1)
    while not game.outcome(position)[0][0]:
        move = (rng.random(game.moves) * game.legal(position)[0]).argmax()
        yield position, move
        position = game.after(position, [move])


def assert_gnugo_agrees(game, rival, turns):
    rival.set_up([])
    for number, (position, move) in enumerate(turns):
        colour, stones = "bw"[number % 2], game.stones(position)[0]
        ours = [game.legal(position)[0, :-1], stones > 0, stones < 0]
        for question, points in zip([f"all_legal {colour}", "list_stones b", "list_stones w"], ours):
            assert set(rival.ask(question).split()) == set(map(game.name_of, np.flatnonzero(points))), question
        rival.ask(f"play {colour} {game.name_of(move)}")


@needs_gnugo
@pytest.mark.parametrize(("size", "games"), [(5, 40), (7, 10), (9, 3), (19, 1)])
def test_gnu_go_agrees_on_the_stones_and_legal_moves_of_random_games(size, games):
    game, rng = Go(size, longest=min(3 * size * size, 480)), np.random.default_rng(size)
    with gnugo.GnuGo(game) as rival:
        for _ in range(games):
            assert_gnugo_agrees(game, rival, random_game(game, rng))


def test_suicide_is_forbidden_unless_it_captures():
    game = Go(5)
    assert not allows(game, reached(game, "A2 E5 B1"), "A1")
    assert allows(game, reached(game, "A2 A3 B1 B2 E5"), "A1")


def test_a_ko_can_be_taken_back_only_after_a_move_elsewhere():
    game, ko = Go(5), "A2 B2 B1 C1 E5 A1"
    assert not allows(game, reached(game, ko), "B1")
    assert not allows(game, reached(game, f"{ko} pass pass"), "B1")
    assert allows(game, reached(game, f"{ko} E4 D4"), "B1")


def test_no_board_comes_twice_in_a_game():
    game, rng = Go(5, longest=300), np.random.default_rng(0)
    for _ in range(30):
        boards = [game.stones(position).tobytes() for position, move in random_game(game, rng) if move != game.points]
        assert len(set(boards)) == len(boards)


@pytest.mark.parametrize(("komi", "result", "for_black"), [(0.5, "B+4.5", 1), (5, "0", 0), (7, "W+2", -1)])
def test_an_area_is_stones_and_what_they_alone_surround(komi, result, for_black):
    game = Go(5, komi)
    walls = " ".join(f"C{row} D{row}" for row in range(1, 6))
    assert not game.outcome(reached(game, f"{walls} pass"))[0][0]
    end = reached(game, f"{walls} pass pass")
    assert game.result(end[0]) == result and [x[0] for x in game.outcome(end)] == [True, for_black]
    assert game.score(reached(game, "A1 E5"))[0] == -komi


def test_each_of_eight_symmetries_turns_planes_and_moves_alike():
    game = Go(5)
    moves = [move for _, move in random_game(game, np.random.default_rng(1))][:30]
    assert len({tuple(order) for order in game.symmetries[1]}) == 8

    def planes(moves):
        position = reached(game, " ".join(map(game.name_of, moves)))
        return game.planes(position, game.legal(position))

    for symmetry, order in enumerate(game.symmetries[1]):
        np.testing.assert_array_equal(planes(np.argsort(order)[moves]), turned(game, planes(moves), symmetry))


@needs_gnugo
def test_gnu_go_reads_our_record_of_a_game(tmp_path):
    game = Go(7, 6.5)
    *turns, (last, _) = random_game(game, np.random.default_rng(0))
    (tmp_path / "game.sgf").write_text(game.sgf([move for _, move in turns], "a]b", "c\\"))
    with gnugo.GnuGo(Go(9)) as reader:
        reader.ask(f"loadsgf {tmp_path / 'game.sgf'}")
        assert float(reader.ask("get_komi")) == 6.5
        assert set(reader.ask("list_stones w").split()) == set(map(game.name_of, np.flatnonzero(game.stones(last) < 0)))


def answers(text):
    read, written = io.BytesIO(text.encode("latin-1")), io.StringIO()
    serve(Engine(5, 0, lambda game: lambda positions, _: game.legal(positions).argmax(1)), read, written)
    return written.getvalue().split("\n\n")[:-1]


@pytest.mark.parametrize(
    ("commands", "last"),
    [
        ("7 protocol_version # a comment\r\n\n", "=7 2"),
        ("name # été", "= Ranvier"),
        ("known_command genmove", "= true"),
        ("3 __init__", "?3 unknown command"),
        ("boardsize 19", "? unacceptable size"),
        ("boardsize five", "? syntax error"),
        ("play b", "? syntax error"),
        ("play red A1", "? syntax error"),
        ("play b a5\nplay W\tA5", "? illegal move"),
        ("play b a5\nplay b b5\ngenmove b", "= C5"),
        ("play b pass\nplay w pass\ngenmove b", "= A5"),
        ("play b a5\nundo\nundo", "? cannot undo"),
        ("komi 0.5\nplay b c3\nfinal_score", "= B+24.5"),
        ("quit\nname", "= "),
    ],
)
def test_the_engine_answers_as_the_protocol_says(commands, last):
    assert answers(commands)[-1] == last


def test_the_engine_answers_any_line_once():
    rng = np.random.default_rng(0)
    commands = ["play"] * 5 + ["genmove", "undo", "komi", "boardsize", "showboard", "final_score", "known_command"]
    words = ["b", "w"] * 4 + ["A1", "b2", "Z99", "pass", "nan", "1e999", "9" * 4400, "5", "²", "-1", "\0x"]
    arguments = [rng.choice(words, count) for count in rng.integers(3, size=2000)]
    lines = [" ".join([rng.choice(commands), *some]) for some in arguments]
    lines += ["x" + rng.bytes(20).decode("latin-1").replace("\n", "") for _ in range(200)]
    replies = answers("\n".join(lines))
    assert [reply[0] in "=?" for reply in replies] == [True] * len(lines)
    assert sum(reply.startswith("= ") for reply in replies) > 200


def test_the_engine_refuses_an_endless_line_and_an_endless_game():
    with pytest.raises(ValueError, match="at most 10,000 bytes"):
        answers("play " * 3000)
    assert answers("play b pass\n" * 2001)[-2:] == ["= ", "? This game has had its 2,000 moves."]
