"""What search and self-play need to know about a game for two players who take turns and see everything."""

from typing import Protocol

from ranvier.core.graph import Array


class Game(Protocol):
    """A position is a row of integers, and every method takes a batch of them. A move is a number below `moves`."""

    shape: tuple[int, int, int]  # Of the planes that the network sees.
    moves: int
    longest: int  # No game has more moves than this.
    openings: Array  # The moves from which a match draws its first few.
    # For each symmetry of the board, the cell that each cell shows, and the move that each move stands for.
    symmetries: tuple[Array, Array]

    def start(self, count: int) -> Array:
        """That many first positions."""

    def after(self, positions: Array, moves: Array) -> Array:
        """The positions that follow these legal moves."""

    def legal(self, positions: Array) -> Array:
        """Booleans of shape (N, moves), with at least one true in each game that goes on."""

    def outcome(self, positions: Array) -> tuple[Array, Array]:
        """Whether each game is over, and if so 1, 0 or -1 for the player whose turn it would be."""

    def planes(self, positions: Array, legal: Array) -> Array:
        """Booleans of shape (N, *shape), from the side of the player to move."""

    def name_of(self, move: int) -> str:
        """A move as people write it."""

    def drawing(self, position: Array) -> str:
        """One position as text, in which X is the player who began."""


def move_named(game: Game, name: str) -> int:
    moves = {game.name_of(move).lower(): move for move in range(game.moves)}
    if name.strip().lower() not in moves:
        raise ValueError(f"{name.strip()[:20]!r} is not a move on this board. One is {game.name_of(0)}.")
    return moves[name.strip().lower()]
