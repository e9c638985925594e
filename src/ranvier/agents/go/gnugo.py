"""GNU Go as an opponent, under our rules."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from typing import Self

import numpy as np

from ranvier.agents.game import move_named
from ranvier.agents.go.board import Go
from ranvier.core.graph import Array

_RULES = ("--chinese-rules", "--positional-superko", "--forbid-suicide", "--capture-all-dead", "--never-resign")


def find() -> str | None:
    """Debian keeps it in a folder that is not on every PATH."""
    return shutil.which("gnugo", path=os.pathsep.join([*os.get_exec_path(), "/usr/games"]))


class GnuGo:
    """A player for `play_match`. Use it in a `with` block, which ends its process."""

    def __init__(self, game: Go, level: int = 10, seed: int = 0) -> None:
        if (program := find()) is None:
            raise FileNotFoundError("GNU Go is not installed. On Debian or Ubuntu: sudo apt install gnugo")
        settings = ["--level", level, "--boardsize", game.size, "--komi", game.komi, "--seed", seed + 1]
        command, pipe = [program, "--mode", "gtp", *_RULES, *map(str, settings)], subprocess.PIPE
        self.game, self.process = game, subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()

    def ask(self, command: str) -> str:
        assert self.process.stdin and self.process.stdout
        print(command, file=self.process.stdin, flush=True)
        lines = []
        while line := self.process.stdout.readline().strip():
            lines.append(line)
        reply = "\n".join(lines)
        if not reply.startswith("="):
            raise OSError(f"GNU Go answered {command!r} with {reply!r}.")
        return reply[1:].strip()

    def set_up(self, moves: Sequence[int]) -> None:
        self.ask("clear_board")
        for number, move in enumerate(moves):
            self.ask(f"play {'bw'[number % 2]} {self.game.name_of(move)}")

    def __call__(self, positions: Array, records: Sequence[Sequence[int]]) -> Array:
        replies = []
        for moves in records:
            self.set_up(moves)
            replies.append(move_named(self.game, self.ask(f"genmove {'bw'[len(moves) % 2]}")))
        return np.array(replies)
