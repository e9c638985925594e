"""DQN: a network that learns, from the screen and the score alone, what each action is worth.

Mnih and others, "Playing Atari with deep reinforcement learning", 2013, and "Human-level control through deep
reinforcement learning", 2015. Double Q (van Hasselt and others, 2016), duelling (Wang and others, 2016) and returns
over several steps came later, and are options.
"""

import copy
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import Tensor, nn, optim
from ranvier.agents.environments import SIDE, STACK, Environments, play_out
from ranvier.agents.resumable import Resumable
from ranvier.core.graph import Array
from ranvier.report import RunSettings, Table
from ranvier.report.film import webp
from ranvier.report.page import Animation, Picture, Section
from ranvier.training import Run

Network = Literal["2013", "2015"]

TEST_EPSILON = 0.01
EPOCHS = 50  # Training is reported in this many equal parts.
# Seeds of different purposes are this far apart, so that no test game was trained on.
TRAINING, VALIDATION, TEST = (part * 2**29 for part in range(3))
_WITH_PICTURES: dict[str, Any] = {"steps": 2_000_000, "update_every": 8, "lr": 2.5e-4, "n_steps": 1, "target": "max"}
_WITHOUT_PICTURES: dict[str, Any] = {"steps": 60_000, "update_every": 1, "lr": 1e-3, "n_steps": 5, "target": "double"}


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    """Train a deep Q-network to play Breakout. Some defaults differ for an environment that gives no pictures."""

    env: str = "Breakout"
    """An Atari game, or any Gymnasium environment with discrete actions, such as CartPole-v1."""
    network: Network = "2013"
    """For pictures: the two convolutions of the first paper, or the three of the second."""
    all_actions: bool = False
    """Offer the joystick's 18 actions, not only those that the game needs."""
    sticky: float = 0.0
    """The chance that an Atari frame repeats the action before."""
    target: Literal["double", "max"] | None = None
    """Who picks the later state's action: the target network (max) or, without pictures, the one that learns."""
    head: Literal["duelling", "plain"] = "duelling"
    """A duelling head gives the state's value and each action's advantage apart."""
    n_steps: int | None = None
    """Real rewards in each target, before the target network takes over: 1, or 5 without pictures."""
    discount: float = 0.99
    """What a reward is worth for each step that it lies ahead."""
    steps: int | None = None
    """Actions to take in all: 2,000,000, or 60,000 without pictures."""
    buffer: int = 300_000
    """Steps that the replay buffer holds."""
    batch_size: int = 32
    """Transitions in each update."""
    update_every: int | None = None
    """Steps for each update: 8, or 1 without pictures."""
    target_every: int = 250
    """Updates between copies to the target network."""
    lr: float | None = None
    """Adam's learning rate, which falls to a tenth: 0.00025, or 0.001 without pictures."""
    environments: int = 16
    """Games that are played at once."""
    test_games: int = 30
    """Whole games that the result is the mean of."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("n_steps", "steps", "batch_size", "update_every", "target_every", "environments", "test_games"):
            self.require(name, getattr(self, name) is None or getattr(self, name) >= 1, "1 or more")
        least = 4 * self.environments * ((self.n_steps or _WITHOUT_PICTURES["n_steps"]) + STACK)
        self.require("buffer", self.buffer >= least, f"at least {least}")
        self.require("lr", self.lr is None or 0 < self.lr < math.inf, "above 0")
        self.require("seed", 0 <= self.seed < 2**16, "from 0 to 65535")
        for name in ("sticky", "discount"):
            self.require(name, 0 <= getattr(self, name) <= 1, "from 0 to 1")


# The network


class QNetwork(nn.Module):
    """The worth of each action, from four grey frames of 84 x 84 bytes, or from a vector of `inputs` numbers."""

    def __init__(
        self, env: str, actions: int, inputs: int = 0, network: Network = "2013", duelling: bool = True
    ) -> None:
        super().__init__()
        self.env, self.actions, self.inputs, self.network, self.duelling = env, actions, inputs, network, duelling
        if inputs:
            layers = [nn.Flatten(), nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, width := 128)]
        elif network == "2013":
            layers = [nn.Conv2d(STACK, 16, 8, stride=4), nn.ReLU(), nn.Conv2d(16, 32, 4, stride=2), nn.ReLU()]
            layers += [nn.Flatten(), nn.Linear(32 * 9 * 9, width := 256)]
        else:
            layers = [nn.Conv2d(STACK, 32, 8, stride=4), nn.ReLU(), nn.Conv2d(32, 64, 4, stride=2), nn.ReLU()]
            layers += [nn.Conv2d(64, 64, 3), nn.ReLU(), nn.Flatten(), nn.Linear(64 * 7 * 7, width := 512)]
        self.layers = nn.Sequential(*layers, nn.ReLU(), nn.Linear(width, actions + duelling))

    def forward(self, states: Tensor) -> Tensor:
        outputs = self.layers(states if self.inputs else states.float() / 255)
        if not self.duelling:
            return outputs
        value, advantages = outputs[:, :1], outputs[:, 1:]
        return value + advantages - advantages.mean(1, keepdim=True)

    def example_input(self) -> Array:
        return np.zeros((1, self.inputs), np.float32) if self.inputs else np.zeros((1, STACK, SIDE, SIDE), np.uint8)

    def policy(self) -> Callable[[Array, float, np.random.Generator], Array]:
        """Epsilon-greedy: for each state the best action or, with probability epsilon, any."""
        best = rv.compile(rv.no_grad()(lambda states: self(states).argmax(1)))

        def choose(states: Array, epsilon: float, rng: np.random.Generator) -> Array:
            explores = rng.random(len(states)) < epsilon
            return np.where(explores, rng.integers(self.actions, size=len(states)), best(states).numpy())

        return choose

    def play(self, games: int, seed: int = 0, sticky: float = 0.0, films: bool = False) -> tuple[Array, list[Array]]:
        """The scores of whole games, with their rewards as they come, and with `films` the first game's pictures."""
        choose, rng = self.policy(), np.random.default_rng(seed)
        environments = Environments(self.env, games, seed, self.actions == 18, sticky)
        return play_out(environments, lambda states: choose(states, TEST_EPSILON, rng), films)


# Training


class Agent(Resumable):
    """Acts, remembers, and learns from what it remembers. The buffer is not saved, so a resumed run refills it."""

    epochs = EPOCHS
    parts, counts = ("online", "target", "kept", "optimizer"), ("steps", "updates", "done", "loss", "best")

    def __init__(self, settings: Settings) -> None:
        self.environments = world = self._environments(settings, 0)
        defaults = _WITH_PICTURES if world.has_pictures else _WITHOUT_PICTURES
        chosen = {name: getattr(settings, name) or default for name, default in defaults.items()}
        self.settings = cast(Any, replace(settings, **chosen))  # None of them is None now.
        inputs = 0 if world.has_pictures else world.first_frames.shape[1]
        self.online = QNetwork(settings.env, world.actions, inputs, settings.network, settings.head == "duelling")
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.kept = self.online if world.has_pictures else copy.deepcopy(self.online)
        self.optimizer = optim.Adam(self.online.parameters(), self.settings.lr, eps=1.5e-4)
        self.choose, self.learn = self.online.policy(), self._learning_step()
        self.steps, self.updates, self.done, self.loss, self.best = 0, 0, 0.0, 0.0, -math.inf
        self.recent: deque[float] = deque(maxlen=2 * settings.environments)  # Scores of whole games.
        self._begin()

    @staticmethod
    def _environments(settings: Settings, steps: int) -> Environments:
        seed = TRAINING + (4096 * settings.seed + steps) % 2**28
        return Environments(settings.env, settings.environments, seed, settings.all_actions, settings.sticky)

    def _begin(self) -> None:
        self.buffer, self.scores = self.environments.buffer(self.settings.buffer), np.zeros(self.environments.count)
        self.rng, self.owed = np.random.default_rng((self.settings.seed, self.steps)), 0.0

    def _learning_step(self) -> Callable[..., Tensor]:
        online, target, optimizer = self.online, self.target, self.optimizer
        is_double = self.settings.target == "double"

        @rv.compile
        def learn(states: Tensor, actions: Tensor, rewards: Tensor, discounts: Tensor, later: Tensor) -> Tensor:
            with rv.no_grad():
                worths = target(later)
                picked = (online(later) if is_double else worths).argmax(1, keepdim=True)
                wanted = rewards + discounts * worths.gather(1, picked)[:, 0]
            optimizer.zero_grad()
            loss = F.huber_loss(online(states).gather(1, actions[:, None])[:, 0], wanted)
            loss.backward()
            optimizer.step()
            return loss

        return learn

    def advance(self, poll: Callable[[], None]) -> dict[str, float] | None:
        settings, world, epoch = self.settings, self.environments, int(self.done)
        if self.steps * EPOCHS >= (epoch + 1) * settings.steps:
            return self._close_epoch(epoch + 1, poll)
        share = self.steps / settings.steps
        actions, step = world.step(self.choose(self.buffer.latest(), max(0.01, 1 - 20 * share), self.rng))
        self.buffer.act(actions, np.sign(step.rewards) if world.rom else step.rewards, step.is_terminal)
        self.buffer.observe(step.frames, step.is_last)
        self.steps, self.scores = self.steps + world.count, self.scores + step.rewards
        self.recent.extend(self.scores[step.is_last].tolist())
        self.scores[step.is_last], self.done = 0, min(EPOCHS * self.steps / settings.steps, epoch + 0.999)
        if self.buffer.time > max(2 * settings.n_steps, min(settings.steps / 100, settings.buffer) / world.count):
            self.optimizer.param_groups[0]["lr"] = settings.lr * (1 - 0.9 * round(share, 2))
            due, self.owed = divmod(self.owed + world.count, settings.update_every)
            for _ in range(int(due)):
                self._update()
        return None

    def _update(self) -> None:
        settings = self.settings
        transitions = self.buffer.sample(settings.batch_size, self.rng, settings.discount, settings.n_steps)
        loss = self.learn(*transitions).item()
        if not math.isfinite(loss):
            raise rv.training.DivergenceError(f"The loss is {loss} after {self.steps:,} steps. Lower --lr.")
        self.updates, self.loss = self.updates + 1, self.loss + (loss - self.loss) / min(self.updates + 1, 500)
        if self.updates % settings.target_every == 0:
            self.target.load_state_dict(self.online.state_dict())

    def _close_epoch(self, epoch: int, poll: Callable[[], None]) -> dict[str, float]:
        """Without pictures, games are cheap and learning is unsteady, so the weights that play best are kept."""
        score = np.mean(self.recent) if self.recent else self.scores.mean()
        figures = {"epoch": epoch, "loss": self.loss, "score": float(score)}
        if self.kept is not self.online:
            world = Environments(self.settings.env, 30, VALIDATION + 4096 * self.settings.seed + 30 * epoch)

            def choose(states: Array) -> Array:
                poll()
                return self.choose(states, TEST_EPSILON, self.rng)

            figures["val_score"] = float(play_out(world, choose)[0].mean())
            if figures["val_score"] >= self.best:
                self.best = figures["val_score"]
                self.kept.load_state_dict(self.online.state_dict())
        self.done = epoch
        return figures

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"recent": list(self.recent)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.recent.extend(state["recent"])
        self.environments.close()
        self.environments = self._environments(self.settings, self.steps)
        self._begin()


# Evaluation


def compared(scores: Array, agent: Agent) -> Table:
    settings, world = agent.settings, agent.environments
    rows = [(f"This run, after {agent.steps:,} steps", f"{scores.mean():.1f}")]
    note = (
        f"The mean of {len(scores)} whole games (from {scores.min():g} to {scores.max():g}), with rewards as they come "
        f"and a random action {TEST_EPSILON:.0%} of the time."
    )
    if world.rom:
        note += (
            " Each begins with up to 30 idle frames, FIRE is pressed at the start of each life, and actions are "
            f"{f'sticky with probability {settings.sticky:g}' if settings.sticky else 'not sticky'}."
        )
    if world.rom == "breakout":
        rows += [("Random play", "1.7"), ("A human tester", "31.8"), ("2013 paper", "168")]
        rows += [("2015 paper, after 50,000,000 steps", "401")]
        note += " The other figures are as commonly reported. The papers tested with 5% of random actions."
    if world.goal is not None:
        rows.append(("What Gymnasium counts as solved", f"{world.goal:g}"))
    return Table("Result", ("", "Mean score"), rows, note=note)


def run(settings: Settings) -> dict[str, float]:
    """Train, play the test games, fill the run folder, and return the final figures."""
    from ranvier.report import plots

    this = Run("dqn", settings)
    settings, agent = this.settings, Agent(this.settings)
    title, memory = f"DQN on {settings.env}", agent.buffer.bytes * min(1, agent.settings.steps / settings.buffer)
    this.show(f"{title}, with {agent.online.actions} actions. The replay buffer will take {memory / 1e6:,.0f} MB.")

    history = this.practise(agent, keep=agent.kept)
    agent.environments.close()

    scores, film = agent.kept.play(settings.test_games, TEST + 4096 * settings.seed, settings.sticky, films=True)
    metrics = {
        "mean_score": float(scores.mean()),
        "steps": agent.steps,
        "steps_a_second": agent.steps / history.seconds,
    }
    results = compared(scores, agent)
    this.record(metrics, results)
    sections: list[Section] = [results]
    if film:
        sections.append(Animation("A game", webp(film, 30), "webp", 336, "The start of the first test game."))
    if history:
        curves = plots.learning_curves(history)
        caption = f"An epoch is {agent.settings.steps / EPOCHS:,.0f} steps. Training games include random actions."
        sections.append(Picture("Strength over time", curves, caption))
    this.report(title, sections)
    return metrics


def use(model: QNetwork, /, *, games: int = 10, film: Path | None = None, seed: int = 0) -> None:
    """Let a trained agent play, and print its scores.

    Args:
        games: How many whole games to play, up to 1,000.
        film: A new WebP file for an animation of the first game.
        seed: The same seed gives the same games.
    """
    if not 1 <= games <= 1000 or not 0 <= seed < 2**16:
        raise ValueError(f"--games is from 1 to 1,000 and --seed from 0 to 65535, but got {games} and {seed}.")
    if film and film.exists():
        raise FileExistsError(f"{film} already exists. Choose another name.")
    scores, pictures = model.play(games, TEST + 4096 * seed, films=film is not None)
    print(*(f"{score:g}" for score in scores), f"\nMean {scores.mean():.1f}")
    if film:
        if not pictures:
            raise ValueError(f"{model.env} draws no pictures, so there is no film.")
        film.write_bytes(webp(pictures, 30))
