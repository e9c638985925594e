"""REINFORCE learns to cross a small grid to its far corner. Williams, 1992."""

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import nn, optim
from ranvier.distributions import Categorical

SIDE, PATIENCE, DISCOUNT = 4, 30, 0.9
MOVES = [(0, 1), (1, 0), (0, -1), (-1, 0)]


def play():
    """One episode: the log-probability of each move, and whether the last one reached the goal."""
    row, column, log_probabilities = 0, 0, []
    for _ in range(PATIENCE):
        place = F.one_hot(rv.tensor(row * SIDE + column), SIDE * SIDE).float()
        choice = Categorical(policy(place))
        move = choice.sample()
        log_probabilities.append(choice.log_prob(move))
        down, right = MOVES[move.item()]
        row, column = min(max(row + down, 0), SIDE - 1), min(max(column + right, 0), SIDE - 1)
        if row == column == SIDE - 1:
            return rv.stack(log_probabilities), True
    return rv.stack(log_probabilities), False


rv.manual_seed(0)
policy = nn.Sequential(nn.Linear(SIDE * SIDE, 16), nn.Tanh(), nn.Linear(16, len(MOVES)), nn.Softmax(dim=-1))
optimizer = optim.Adam(policy.parameters(), lr=0.02)
lengths = []

for episode in range(200):
    log_probabilities, arrived = play()
    # The only reward is 1, on arriving. Each earlier move is credited with it, discounted.
    returns = arrived * DISCOUNT ** rv.arange(len(log_probabilities) - 1, -1, -1)
    optimizer.zero_grad()
    (-log_probabilities * returns).sum().backward()
    optimizer.step()

    lengths.append(len(log_probabilities))
    if episode % 20 == 19:
        print(f"episode {episode + 1}: {sum(lengths[-20:]) / 20:.1f} moves on average; the best is {2 * (SIDE - 1)}")
