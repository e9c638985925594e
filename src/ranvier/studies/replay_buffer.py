"""An agent's latest steps all come from one corner of its world, so a network trained on them forgets the rest.

A replay buffer keeps old steps and draws each batch from all of them. Lin, 1992; Mnih et al., 2013. The control is
`--capacity 32`, a buffer that holds only the latest steps.
"""

import copy
from typing import Annotated, Any

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import Tensor, optim
from ranvier.studies import kit
from ranvier.studies.kit import Array, Between, Claim, Count, Findings, Picture

SIDE, DISCOUNT, BATCH, LOOKS = 9, 0.9, 32, 20
MOVES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])
CELLS = np.array(list(np.ndindex(SIDE, SIDE)))
GOAL = len(CELLS) // 2  # The centre of the room.
NEXT = (CELLS[:, None] + MOVES).clip(0, SIDE - 1) @ (SIDE, 1)  # By cell and move. A wall stops a move.
VIEWS = (CELLS - CELLS[GOAL]).astype(np.float32) / 2  # What the network sees: the agent's two coordinates.
DISTANCE = abs(CELLS - CELLS[GOAL]).sum(1)
TRUE_Q = DISCOUNT ** DISTANCE[NEXT]


def wander(steps: int, teleport: bool) -> tuple[Array, Array]:
    """The cells and moves of a random walk, which starts afresh at the goal or, with `teleport`, at every step."""
    rng = kit.generator()
    cells, moves = rng.choice(np.flatnonzero(DISTANCE), steps), rng.integers(len(MOVES), size=steps)
    for time in range(0 if teleport else steps - 1):
        if (reached := NEXT[cells[time], moves[time]]) != GOAL:
            cells[time + 1] = reached
    return cells, moves


def learn(steps: int, capacity: int, teleport: bool) -> Array:
    """Q-learning with one batch a step, drawn from the last `capacity` steps. Gives Q at even intervals."""
    (cells, moves), rng, network = wander(steps, teleport), kit.generator(), kit.mlp([2, 32, 32, 4])
    target, optimizer = copy.deepcopy(network), optim.Adam(network.parameters(), 0.003)

    @rv.compile
    def update(views: Tensor, moves: Tensor, next_views: Tensor, has_won: Tensor) -> None:
        # The reward, 1 at the goal, enters the target. The network never sees it as an input.
        wanted = rv.where(has_won, 1.0, DISCOUNT * target(next_views).detach().amax(1))
        optimizer.zero_grad()
        F.mse_loss(network(views).gather(1, moves[:, None])[:, 0], wanted).backward()
        optimizer.step()

    reached, looks = NEXT[cells, moves], []
    for time in range(1, steps + 1):
        rows = rng.integers(max(0, time - capacity), time, BATCH)
        update(VIEWS[cells[rows]], moves[rows], VIEWS[reached[rows]], reached[rows] == GOAL)
        if time % 50 == 0:
            target.load_state_dict(network.state_dict())
        if time % (steps // LOOKS) == 0:
            looks.append(rv.predict(network, VIEWS))
    return np.array(looks[:LOOKS])


@kit.study
def run(
    *,
    capacity: Count = 5000,
    steps: Annotated[int, Between(LOOKS, 10**6)] = 4000,
    seeds: Count = 3,
) -> Findings:
    """Why does deep Q-learning replay old experience?

    Args:
        capacity: Steps that the replay buffer holds.
        steps: Steps that the agent takes, with one update after each.
        seeds: Repetitions of the experiment.
    """
    memories = {"replay buffer": (capacity, False), "latest steps": (BATCH, False), "latest, teleported": (BATCH, True)}
    late = slice(-LOOKS // 4, None)

    def trial(memory: str) -> dict[str, Any]:
        q = learn(steps, *memories[memory])
        errors = abs(q - TRUE_Q)[:, DISTANCE > 0].mean((1, 2))
        is_closer = DISTANCE[NEXT[np.arange(len(CELLS)), q.argmax(2)]] < DISTANCE
        return {
            "q": q[-1],
            "errors": errors,
            "error": errors[late].mean(),
            "right": is_closer[late, DISTANCE > 0].mean(),
        }

    runs = kit.compare(trial, memories, seeds)
    (replayed, latest, teleported), right = runs["error"].values(), runs["right"]

    progress, [panel] = kit.panels(1, height=3)
    panel.set(xlabel="step", ylabel="mean error of Q", yscale="log")
    kit.curves(panel, steps // LOOKS * np.arange(1, LOOKS + 1), runs["errors"])
    figure, axes = kit.panels(3, height=3)
    for panel, memory in zip(axes, memories):
        q = np.where(DISTANCE[:, None] > 0, runs["q"][memory][0], np.nan)
        values = panel.imshow(q.max(1).reshape(SIDE, SIDE).T, "Blues", vmin=0.3, vmax=1.4, origin="lower")
        panel.quiver(*CELLS[DISTANCE > 0].T, *MOVES[q.argmax(1)][DISTANCE > 0].T, pivot="middle", scale=16, width=0.008)
        panel.plot(*CELLS[GOAL], marker="*", markersize=11, color=kit.COLOURS[1])
        panel.set(title=memory, xlabel="x", ylabel="y")
        panel.grid(False)
    figure.colorbar(values, ax=axes[2], label="value", shrink=0.7)
    columns = {"Error of Q": (runs["error"], ".3f"), "Cells with a right move": (right, ".0%")}
    return Findings(
        f"An agent moves at random in a room of {SIDE} x {SIDE} cells with a reward in the centre, and learns Q with a "
        f"target network. Each batch of {BATCH} is drawn from its last {capacity:,} steps, or from its last {BATCH}. "
        "Both get the same walk and as many updates, and are scored against the exact Q over the last quarter. "
        "A third agent has no buffer either, but is put in a random cell before each step.",
        [
            Claim(
                "Replay more than halves the error of the learnt values.",
                replayed < latest / 2,
                f"The error was {replayed.mean():.3f} with replay and {latest.mean():.3f} without. The best move "
                f"led towards the goal in {right['replay buffer'].mean():.0%} and "
                f"{right['latest steps'].mean():.0%} of the cells.",
            ),
            Claim(
                "Part of the harm is that consecutive steps are alike: with no buffer, teleporting lowers the error.",
                teleported < latest,
                f"The error was {teleported.mean():.3f} with teleporting and {latest.mean():.3f} without.",
            ),
        ],
        [
            Picture(
                "Learning the values", progress, "The exact Q is 0.9 to the power of the moves left after this one."
            ),
            Picture("The way to the centre", figure, "The arrows are the first seed's best moves at the end."),
            kit.tabulate("Late in training", "Batches from", columns),
        ],
    )
