"""The rules of Go, compiled: captures, no suicide, positional superko and area scoring.

A position is one row: four fields, the colour on each point, then a hash of the board after every move so far.
`neighbours` lists four for each point, with -1 off the edge. `keys[colour > 0, point]` is a stone's part of the hash.
"""

import numpy as np

from ranvier.backends.jit import native_in_order
from ranvier.core.graph import Array

BLACK, EMPTY, WHITE = 1, 0, -1
TURN, PASSES, MADE, LAST, BOARD = range(5)  # PASSES counts those in a row, and MADE all moves.


@native_in_order
def _regions(board: Array, neighbours: Array) -> Array:
    """For each point, the first point of its region: all that it joins through points of its own colour."""
    region, pending = np.full(len(board), -1), np.empty(len(board), np.int64)
    for first in range(len(board)):
        if region[first] < 0:
            region[first], pending[0], count = first, first, 1
            while count:
                count -= 1
                point = pending[count]
                for side in range(4):
                    near = neighbours[point, side]
                    if near >= 0 and region[near] < 0 and board[near] == board[first]:
                        region[near], pending[count] = first, near
                        count += 1
    return region


@native_in_order
def _chains(board: Array, neighbours: Array, keys: Array) -> tuple[Array, Array, Array]:
    """Each point's region, and by region the number of liberties and the hash of the stones."""
    chain = _regions(board, neighbours)
    liberties, hashes, counted = np.zeros_like(chain), np.zeros_like(chain), np.full_like(chain, -1)
    for point in range(len(board)):
        if board[point] != EMPTY:
            hashes[chain[point]] ^= keys[int(board[point] > 0), point]
            continue
        for side in range(4):
            near = neighbours[point, side]
            if near >= 0 and counted[chain[near]] != point:
                counted[chain[near]] = point
                liberties[chain[near]] += 1
    return chain, liberties, hashes


@native_in_order
def play(positions: Array, moves: Array, neighbours: Array, keys: Array) -> None:
    """Make a legal move in each position, in place. The move after the last point is a pass."""
    points = len(neighbours)
    for row in range(len(positions)):
        position, move = positions[row], moves[row]
        board, history, colour = position[BOARD : BOARD + points], position[BOARD + points :], position[TURN]
        key = history[position[MADE]]
        if move < points:
            board[move] = colour
            key ^= keys[int(colour > 0), move]
            chain, liberties, _ = _chains(board, neighbours, keys)
            for point in range(points):
                if board[point] == -colour and not liberties[chain[point]]:
                    board[point] = EMPTY
                    key ^= keys[int(colour < 0), point]
        position[PASSES] = position[PASSES] + 1 if move == points else 0
        position[TURN], position[LAST] = -colour, move
        position[MADE] += 1
        history[position[MADE]] = key


@native_in_order
def legal(positions: Array, neighbours: Array, keys: Array) -> Array:
    points = len(neighbours)
    allowed, captured_at = np.zeros((len(positions), points + 1), np.bool_), np.empty(points, np.int64)
    for row in range(len(positions)):
        position = positions[row]
        board, colour = position[BOARD : BOARD + points], position[TURN]
        history = position[BOARD + points : BOARD + points + position[MADE] + 1]
        chain, liberties, hashes = _chains(board, neighbours, keys)
        captured_at[:] = -1
        for point in range(points):
            if board[point] != EMPTY:
                continue
            key, breathes = history[-1] ^ keys[int(colour > 0), point], False
            for side in range(4):
                near = neighbours[point, side]
                if near < 0:
                    continue
                if board[near] == EMPTY or (board[near] == colour and liberties[chain[near]] > 1):
                    breathes = True
                elif board[near] == -colour and liberties[chain[near]] == 1 and captured_at[chain[near]] != point:
                    breathes, captured_at[chain[near]] = True, point
                    key ^= hashes[chain[near]]
            repeats = False
            for move in range(len(history)):
                repeats |= history[move] == key
            allowed[row, point] = breathes and not repeats
        allowed[row, points] = True
    return allowed


@native_in_order
def lead(positions: Array, neighbours: Array) -> Array:
    """Black's area less White's. An area is stones, and the empty regions that touch only their colour."""
    points = len(neighbours)
    leads = np.zeros(len(positions), np.int64)
    for row in range(len(positions)):
        board = positions[row, BOARD : BOARD + points]
        region, touches = _regions(board, neighbours), np.zeros((2, points), np.int64)
        for point in range(points):
            for near in neighbours[point]:
                if near >= 0 and board[near] != EMPTY:
                    touches[int(board[near] > 0), region[point]] = 1
        for point in range(points):
            leads[row] += board[point] or touches[1, region[point]] - touches[0, region[point]]
    return leads
