"""Many search trees as arrays, and the compiled walks down and up them. They know nothing of any game."""

import math
from typing import NamedTuple, Self

import numpy as np

from ranvier.backends.jit import native_in_order
from ranvier.core.graph import Array

UNEXPLORED = -1
_EXPLORATION = 1.5  # c in PUCT.
_CAUTION = 0.1  # An untried move is taken to be this much worse than its position.


class Trees(NamedTuple):
    """Node 0 is the root, and simulation n makes node n. Values are for the player to move at the node."""

    prior: Array  # (trees, nodes, moves), and -1 for an illegal move
    visits: Array  # (trees, nodes, moves)
    total: Array  # (trees, nodes, moves): the sum of the values that came back through each move
    child: Array  # (trees, nodes, moves)
    value: Array  # (trees, nodes): the network's estimate
    parent: Array  # (trees, nodes)
    move: Array  # (trees, nodes): the one that leads from the parent

    @classmethod
    def empty(cls, trees: int, nodes: int, moves: int) -> Self:
        prior, visits, total = np.zeros((3, trees, nodes, moves), np.float32)
        child = np.full((trees, nodes, moves), UNEXPLORED, np.int32)
        parent, move = np.zeros((2, trees, nodes), np.int64)
        return cls(prior, visits, total, child, np.zeros((trees, nodes), np.float32), parent, move)


@native_in_order
def _most_promising(prior: Array, visits: Array, total: Array, value: float) -> int:
    """PUCT: the move with the highest Q + c · P · √N / (1 + n)."""
    count = visits.sum()
    bonus, untried = _EXPLORATION * math.sqrt(count + 1), (value + total.sum()) / (1 + count) - _CAUTION
    best, highest = 0, -math.inf
    for move in range(len(prior)):
        if prior[move] >= 0:
            mean = total[move] / visits[move] if visits[move] else untried
            score = mean + bonus * prior[move] / (1 + visits[move])
            if score > highest:
                best, highest = move, score
    return best


@native_in_order
def descend(trees: Trees, new: int, first_moves: Array) -> None:
    """Choose the parent and the move of node `new` in each tree. A first move below 0 is left to PUCT."""
    for tree in range(len(first_moves)):
        prior, visits, total = trees.prior[tree], trees.visits[tree], trees.total[tree]
        node, move = 0, first_moves[tree]
        while True:
            if node or move < 0:
                move = _most_promising(prior[node], visits[node], total[node], trees.value[tree, node])
            if trees.child[tree, node, move] == UNEXPLORED:
                break
            node = trees.child[tree, node, move]
        trees.parent[tree, new], trees.move[tree, new] = node, move


@native_in_order
def back_up(trees: Trees, new: int, priors: Array, legal: Array, values: Array, is_over: Array) -> None:
    """Fill node `new` of each tree, and add its value to every move above it. A finished game joins no tree."""
    for tree in range(len(values)):
        for move in range(legal.shape[1]):
            trees.prior[tree, new, move] = priors[tree, move] if legal[tree, move] else -1
        node, value = new, values[tree]
        trees.value[tree, new] = value
        if new and not is_over[tree]:
            trees.child[tree, trees.parent[tree, new], trees.move[tree, new]] = new
        while node:
            node, move, value = trees.parent[tree, node], trees.move[tree, node], -value
            trees.visits[tree, node, move] += 1
            trees.total[tree, node, move] += value
