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
def _spread(board: Array, neighbours: Array, first: int, region: Array, members: Array) -> int:
    """List in `members` the points that `first` joins through its own colour, mark them in `region`, and count them."""
    region[first], members[0], count, done = first, first, 1, 0
    while done < count:
        for side in range(4):
            near = neighbours[members[done], side]
            if near >= 0 and region[near] < 0 and board[near] == board[first]:
                region[near], members[count] = first, near
                count += 1
        done += 1
    return count


@native_in_order
def _touches(board: Array, neighbours: Array, point: int, colour: int) -> bool:
    found = False
    for side in range(4):
        found |= neighbours[point, side] >= 0 and board[neighbours[point, side]] == colour
    return found


@native_in_order
def play(positions: Array, moves: Array, neighbours: Array, keys: Array) -> None:
    """Make a legal move in each position, in place. The move after the last point is a pass."""
    points = len(neighbours)
    chain, members = np.empty(points, np.int64), np.empty(points, np.int64)
    for row in range(len(positions)):
        position, move = positions[row], moves[row]
        board, history, colour = position[BOARD : BOARD + points], position[BOARD + points :], position[TURN]
        key = history[position[MADE]]
        if move < points:
            board[move], chain[:] = colour, -1
            key ^= keys[int(colour > 0), move]
            for side in range(4):
                near = neighbours[move, side]
                if near < 0 or board[near] != -colour or chain[near] >= 0 or _touches(board, neighbours, near, EMPTY):
                    continue
                count, breathes = _spread(board, neighbours, near, chain, members), False
                for stone in range(count):
                    breathes = breathes or _touches(board, neighbours, members[stone], EMPTY)
                for stone in range(0 if breathes else count):
                    board[members[stone]] = EMPTY
                    key ^= keys[int(colour < 0), members[stone]]
        position[PASSES] = position[PASSES] + 1 if move == points else 0
        position[TURN], position[LAST] = -colour, move
        position[MADE] += 1
        history[position[MADE]] = key


@native_in_order
def _find_chains(board: Array, neighbours: Array, keys: Array, chain: Array, liberties: Array, hashes: Array) -> None:
    """For each stone the first of its chain; and for that one, the chain's liberties, counted up to 2, and its hash."""
    members, chain[:] = np.empty(len(board), np.int64), -1
    for first in range(len(board)):
        if board[first] == EMPTY or chain[first] >= 0:
            continue
        lowest, highest, key = len(board), -1, 0
        for stone in range(_spread(board, neighbours, first, chain, members)):
            key ^= keys[int(board[first] > 0), members[stone]]
            for side in range(4):
                near = neighbours[members[stone], side]
                is_free = (near >= 0) & (board[near] == EMPTY)
                lowest, highest = min(lowest, near if is_free else lowest), max(highest, near if is_free else -1)
        liberties[first], hashes[first] = int(highest >= 0) + int(highest > lowest), key


@native_in_order
def legal(positions: Array, neighbours: Array, keys: Array) -> Array:
    points = len(neighbours)
    allowed, scratch = np.zeros((len(positions), points + 1), np.bool_), np.empty((4, points), np.int64)
    chain, liberties, hashes, captured_at = scratch[0], scratch[1], scratch[2], scratch[3]
    for row in range(len(positions)):
        position = positions[row]
        board, colour = position[BOARD : BOARD + points], position[TURN]
        history = position[BOARD + points : BOARD + points + position[MADE] + 1]
        _find_chains(board, neighbours, keys, chain, liberties, hashes)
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
    leads, members = np.zeros(len(positions), np.int64), np.empty(points, np.int64)
    for row in range(len(positions)):
        board, region = positions[row, BOARD : BOARD + points], np.full(points, -1)
        for first in range(points):
            leads[row] += board[first]
            if board[first] == EMPTY and region[first] < 0:
                count, black, white = _spread(board, neighbours, first, region, members), False, False
                for point in members[:count]:
                    black |= _touches(board, neighbours, point, BLACK)
                    white |= _touches(board, neighbours, point, WHITE)
                leads[row] += count * (int(black) - int(white))
    return leads
