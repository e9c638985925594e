"""The agents' whole loops: DQN beside Stable-Baselines3, and self-play beside its own bare network."""

import statistics
import time
from collections.abc import Callable, Iterator

from benchmarks.process import alone
from benchmarks.settings import Settings
from benchmarks.sides import THREAD_COUNTS
from benchmarks.tables import Table

SECONDS, ENVIRONMENTS, BUFFER = 3, 16, 20_000


def _rate(work: Callable[[], object], done: Callable[[], float]) -> float:
    before, began = done(), time.perf_counter()
    while time.perf_counter() - began < SECONDS:
        work()
    return (done() - before) / (time.perf_counter() - began)


def _our_steps(plain: bool) -> float:
    from ranvier.zoo import dqn

    paper = {"network": "2015", "head": "plain", "update_every": 4} if plain else {}
    agent = dqn.Agent(dqn.Settings(steps=50_000, buffer=BUFFER, environments=ENVIRONMENTS, **paper))
    agent.steps, agent.done = 10_000, 10  # Past the random phase, in which the peer would skip its network.
    while agent.updates < 60:
        agent.advance(lambda: None)
    return _rate(lambda: agent.advance(lambda: None), lambda: agent.steps)


def _their_steps(threads: int) -> float:
    import ale_py  # noqa: F401  It registers the games.
    import torch
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    games = VecFrameStack(make_atari_env("BreakoutNoFrameskip-v4", n_envs=ENVIRONMENTS, seed=0), 4)
    ratio = {"train_freq": 1, "gradient_steps": ENVIRONMENTS // 4, "batch_size": 32}
    agent = DQN(
        "CnnPolicy",
        games,
        buffer_size=BUFFER,
        learning_starts=100,
        exploration_initial_eps=0.01,
        exploration_final_eps=0.01,
        policy_kwargs={"optimizer_kwargs": {"fused": True}},
        **ratio,
    ).learn(200)
    return _rate(lambda: agent.learn(4 * ENVIRONMENTS, reset_num_timesteps=False), lambda: agent.num_timesteps)


def dqn(settings: Settings) -> Iterator[Table]:
    entrants = {"Ranvier, as in the 2015 paper": (_our_steps, True), "Ranvier's defaults": (_our_steps, False)}
    if settings.runs("pytorch"):
        entrants |= {f"Stable-Baselines3, threads: {count}": (_their_steps, count) for count in THREAD_COUNTS}
    rounds = [[alone(*entrant) for entrant in entrants.values()] for _ in range(settings.rounds)]
    rates = [statistics.median(column) for column in zip(*rounds)]
    table = Table("DQN on Breakout, with one update of 32 for every 4 steps, or 8 in our defaults")
    table.rows = [{"Agent": name, "Steps a second": rate} for name, rate in zip(entrants, rates)]
    if rates[2:]:
        table.rows[0]["Speed-up"] = rates[0] / max(rates[2:])
    yield table


def _simulations(size: int, rounds: int) -> tuple[float, float]:
    """Positions a second through the bare network, and simulations a second of self-play."""
    import numpy as np

    import ranvier as rv
    from ranvier.zoo import alphago_zero

    learner, rng, counts = alphago_zero.Learner(alphago_zero.Settings(size=size)), np.random.default_rng(0), [0, 0]
    game, games, champion = learner.game, learner.games, learner.champion
    network = rv.compile(rv.no_grad()(lambda planes: champion(planes)))
    for _ in range(size * size // 2):  # Into the middle game, where the rules cost most.
        games.play(learner.advise(rng, 2), is_lesson=True)
    planes = game.planes(games.positions, game.legal(games.positions))
    for _ in range(60):
        network(planes)

    def evaluate() -> None:
        network(planes)
        counts[0] += len(planes)

    def move() -> None:
        games.play(learner.advise(rng, learner.settings.simulations), is_lesson=True)
        counts[1] += len(planes) * learner.settings.simulations

    rates = [(_rate(evaluate, lambda: counts[0]), _rate(move, lambda: counts[1])) for _ in range(rounds)]
    bare, played = (statistics.median(column) for column in zip(*rates))
    return bare, played


def selfplay(settings: Settings) -> Iterator[Table]:
    table = Table("Self-play at Go, with the default network and search")
    for size in (7, 9):
        bare, played = alone(_simulations, size, settings.rounds)
        table.rows.append(
            {"Board": size, "Bare positions a second": bare, "Simulations a second": played, "Share": played / bare}
        )
    yield table
