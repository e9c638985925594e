"""Our side of the Go Text Protocol, version 2, through which graphical boards and servers talk to Go programs."""

import inspect
import re
from collections.abc import Callable
from typing import BinaryIO, TextIO

import numpy as np

import ranvier
from ranvier.agents.game import move_named
from ranvier.agents.go.board import Go
from ranvier.agents.go.rules import BLACK, WHITE
from ranvier.agents.match import Player
from ranvier.core.graph import Array

MOST_MOVES, LONGEST_LINE = 2000, 10_000
_COLOURS = {"b": BLACK, "black": BLACK, "w": WHITE, "white": WHITE}
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]|#.*")


class Engine:
    """Each public method is a command. `player_for(game)` gives the player that chooses its moves."""

    def __init__(self, size: int, komi: float, player_for: Callable[[Go], Player]) -> None:
        self._game, self._player_for = Go(size, komi, MOST_MOVES), player_for
        self._player = player_for(self._game)
        self.clear_board()

    def protocol_version(self) -> str:
        return "2"

    def name(self) -> str:
        return "Ranvier"

    def version(self) -> str:
        return ranvier.__version__

    def known_command(self, command: str) -> str:
        return str(command in COMMANDS).lower()

    def list_commands(self) -> str:
        return "\n".join(COMMANDS)

    def quit(self) -> None:
        pass

    def boardsize(self, size: str) -> None:
        if _number(int, size) != self._game.size:
            raise ValueError("unacceptable size")
        self.clear_board()

    def clear_board(self) -> None:
        self._positions = [self._game.start(1)]

    def komi(self, points: str) -> None:
        self._game = Go(self._game.size, _number(float, points), MOST_MOVES)
        self._player = self._player_for(self._game)

    def play(self, colour: str, vertex: str) -> None:
        position, move = self._for(colour), move_named(self._game, vertex)
        if not self._game.legal(position)[0, move]:
            raise ValueError("illegal move")
        self._positions.append(self._game.after(position, np.array([move])))

    def genmove(self, colour: str) -> str:
        vertex = self._game.name_of(self._player(self._for(colour), [])[0])
        self.play(colour, vertex)
        return vertex

    def undo(self) -> None:
        if len(self._positions) == 1:
            raise ValueError("cannot undo")
        self._positions.pop()

    def showboard(self) -> str:
        return f"\n{self._game.drawing(self._positions[-1][0])}"

    def final_score(self) -> str:
        return self._game.result(self._positions[-1][0])

    def _for(self, colour: str) -> Array:
        if colour.lower() not in _COLOURS:
            raise ValueError("syntax error")
        return self._game.with_turn(self._positions[-1], _COLOURS[colour.lower()])


COMMANDS = [name for name in vars(Engine) if not name.startswith("_")]


def _number(kind: Callable[[str], float], word: str) -> float:
    try:
        return kind(word)
    except ValueError:
        raise ValueError("syntax error") from None


def _answer(engine: Engine, command: str = "", *arguments: str) -> str | None:
    if command not in COMMANDS:
        raise ValueError("unknown command")
    method = getattr(engine, command)
    if len(arguments) != len(inspect.signature(method).parameters):
        raise ValueError("syntax error")
    return method(*arguments)


def serve(engine: Engine, commands: BinaryIO, answers: TextIO) -> None:
    """Answer each line until `quit` or the end of the input."""
    while line := commands.readline(LONGEST_LINE + 1):
        if len(line) > LONGEST_LINE:
            raise ValueError(f"A GTP command has at most {LONGEST_LINE:,} bytes.")
        if words := _CONTROLS.sub("", line.decode("ascii", "replace")).split():
            number = words.pop(0) if words[0].isdigit() else ""
            try:
                reply = f"={number} {_answer(engine, *words) or ''}"
            except ValueError as error:
                reply = f"?{number} {error}"
            print(reply, end="\n\n", file=answers, flush=True)
            if words == ["quit"]:
                return
