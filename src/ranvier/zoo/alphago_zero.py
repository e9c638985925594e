"""AlphaGo Zero: one network, a tree search and self-play, with no human games and no knowledge but the rules.

Silver and others, "Mastering the game of Go without human knowledge", 2017. Search plays better than the network that
guides it, so the network learns to say at once what search found, and who went on to win. Then search is better still.
"""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import Tensor, nn, optim
from ranvier.agents import search
from ranvier.agents.connect_four import ConnectFour
from ranvier.agents.game import Game
from ranvier.agents.go import Go, gnugo
from ranvier.agents.judge import NetworkJudge
from ranvier.agents.match import Match, Player, play_match, searcher
from ranvier.agents.resumable import Resumable
from ranvier.agents.selfplay import SelfPlay
from ranvier.agents.terminal import play_person
from ranvier.core.graph import Array
from ranvier.report import RunSettings, Table
from ranvier.report.page import Passage, Picture, Section
from ranvier.training import Run

GameName = Literal["go", "connect-four"]

SHIPPED = Path(__file__).with_name("go-7x7.safetensors")  # The result of a run with the default settings.
TEST_SIMULATIONS, MOST_SIMULATIONS = 400, 100_000
BATCH, REUSE = 256, 6  # Positions in an update; and how often each is learnt from, on average.


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    """Learn Go, or Connect Four, by self-play."""

    game: GameName = "go"
    """The board's size and komi are for Go alone."""
    size: int = 7
    """The width of the board, from 5 to 19."""
    komi: float | None = None
    """Points added to White's area. By default the fair figure: 25 on 5 x 5, 4 on 6 x 6, 9 on 7 x 7, else 7."""
    blocks: int = 4
    """Residual blocks in the network."""
    width: int = 32
    """Channels in each."""
    search: Literal["gumbel", "puct"] = "gumbel"
    """The paper's is PUCT, with noise and a temperature, which needs several times the simulations."""
    simulations: int = 16
    """For each move of self-play."""
    full_share: float = 1.0
    """The share of moves that get all the simulations and are learnt from. The others get a quarter."""
    generations: int = 60
    """Rounds of self-play and learning, each ending in a tournament."""
    generation_games: int = 250
    """Games of self-play in each."""
    parallel_games: int = 128
    """Games that advance together."""
    tournament_games: int = 32
    """Games between the learner and the champion, which makes the games of self-play."""
    promotion: float = 0.55
    """The score at which the learner becomes the champion. With 0 it always does."""
    lr: float = 0.003
    """AdamW's learning rate, which falls to a tenth along a cosine."""
    window: int = 200_000
    """The most positions to keep for learning."""
    test_games: int = 100
    """Games in each final match: against the untrained network and, for Go, of both against GNU Go if it is there."""
    test_simulations: int = TEST_SIMULATIONS
    """For each move of those."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("size", 5 <= self.size <= 19, "from 5 to 19")
        self.require("komi", self.komi is None or abs(self.komi) <= self.size**2, "no more than the board's points")
        for name in ("blocks", "width", "generations", "generation_games", "parallel_games", "window"):
            self.require(name, getattr(self, name) >= 1, "1 or more")
        for name in ("tournament_games", "test_games"):
            self.require(name, getattr(self, name) >= 2 and getattr(self, name) % 2 == 0, "an even number from 2")
        for name in ("simulations", "test_simulations"):
            self.require(name, 2 <= getattr(self, name) <= 10_000, "from 2 to 10,000")
        self.require("full_share", 0 < self.full_share <= 1, "above 0 and at most 1")
        self.require("promotion", 0 <= self.promotion <= 1, "from 0 to 1")
        self.require("lr", 0 < self.lr < math.inf, "above 0")
        self.require("seed", self.seed >= 0, "0 or more")


# The network


def _convolution(inputs: int, outputs: int, size: int = 3) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False), nn.BatchNorm2d(outputs)]


class PolicyValueNetwork(nn.Module):
    """From a game's planes, a logit for each move, and the result from -1 to 1 that the player to move can expect."""

    def __init__(self, game: GameName = "go", size: int = 7, komi: float = 9, blocks: int = 4, width: int = 32) -> None:
        super().__init__()
        self.game, self.size, self.komi, self.blocks, self.width = game, size, komi, blocks, width
        rules = self.rules()
        (planes, *_), features = rules.shape, 8 * math.prod(rules.shape[1:])
        self.tower = nn.Sequential(*_convolution(planes, width), nn.ReLU())
        for _ in range(blocks):
            block = nn.Sequential(*_convolution(width, width), nn.ReLU(), *_convolution(width, width))
            self.tower.extend([nn.Residual(block), nn.ReLU()])
        self.neck = nn.Sequential(*_convolution(width, 8, size=1), nn.ReLU(), nn.Flatten())
        self.policy = nn.Linear(features, rules.moves)
        self.value = nn.Sequential(nn.Linear(features, 64), nn.ReLU(), nn.Linear(64, 1), nn.Tanh())

    def rules(self) -> Game:
        return Go(self.size, self.komi) if self.game == "go" else ConnectFour()

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        features = self.neck(self.tower(planes.float()))
        return self.policy(features), self.value(features)[:, 0]

    def example_input(self) -> Array:
        return np.zeros((1, *self.rules().shape), np.float32)

    def judge(self, seed: int = 0) -> NetworkJudge:
        return NetworkJudge(self.eval(), self.rules(), np.random.default_rng(seed))

    def player(self, simulations: int = TEST_SIMULATIONS, seed: int = 0, game: Game | None = None) -> Player:
        """`game` may be Go with another komi than the network learnt with."""
        if not 1 <= simulations <= MOST_SIMULATIONS or seed < 0:
            raise ValueError(
                f"Simulations are from 1 to 100,000 and a seed is 0 or more, not {simulations} and {seed}."
            )
        return searcher(game or self.rules(), self.judge(seed), simulations)


# Training


class Learner(Resumable):
    """The champion plays itself, the learner studies those games, and a tournament decides who is champion next."""

    parts = ("network", "champion", "optimizer", "games")
    counts = ("moves", "updates", "simulations", "done", "elo", "losses")

    def __init__(self, settings: Settings) -> None:
        komi = {5: 25, 6: 4, 7: 9}.get(settings.size, 7) if settings.komi is None else settings.komi
        self.network = PolicyValueNetwork(settings.game, settings.size, komi, settings.blocks, settings.width)
        self.settings, self.game, self.epochs = settings, self.network.rules(), settings.generations
        self.champion, self.challenger = copy.deepcopy(self.network), copy.deepcopy(self.network)
        self.judges = [network.judge() for network in (self.challenger, self.champion)]
        self.optimizer = optim.AdamW(self.network.parameters(), settings.lr, weight_decay=0.02)
        self.games = SelfPlay(self.game, settings.parallel_games, settings.window)
        self.learn = self._learning_step()
        self.moves, self.updates, self.simulations, self.done, self.elo, self.losses = 0, 0, 0, 0.0, 0.0, np.zeros(2)

    @property
    def loss(self) -> float:
        return float(self.losses.sum())

    def _learning_step(self) -> Callable[..., Tensor]:
        network, optimizer = self.network, self.optimizer

        @rv.compile
        def learn(planes: Tensor, policies: Tensor, results: Tensor) -> Tensor:
            optimizer.zero_grad()
            logits, values = network(planes)
            losses = rv.stack([F.cross_entropy(logits, policies), F.mse_loss(values, results)])
            losses.sum().backward()
            optimizer.step()
            return losses

        return learn

    def advise(self, rng: np.random.Generator, simulations: int) -> search.Advice:
        game, champion, games = self.game, self.judges[1], self.games
        if self.settings.search == "gumbel":
            return search.gumbel(game, champion, games.positions, simulations, rng)
        is_early = games.made < math.prod(game.shape[1:]) // 6
        return search.puct(game, champion, games.positions, simulations, rng, temperature=is_early * 1.0)

    def advance(self, poll: Callable[[], None]) -> dict[str, float] | None:
        """One move in every game, and the updates that are due. All that is random follows from the move's number."""
        settings, games, generation = self.settings, self.games, int(self.done)
        rng = np.random.default_rng((settings.seed, self.moves, generation))
        for judge in self.judges:
            judge.rng, judge.poll = rng, poll
        if games.finished >= (generation + 1) * settings.generation_games:
            return self._tournament(rng)
        is_full = rng.random() < settings.full_share
        simulations = settings.simulations if is_full else max(2, settings.simulations // 4)
        games.play(self.advise(rng, simulations), is_lesson=is_full)
        self.moves, self.simulations = self.moves + 1, self.simulations + simulations * settings.parallel_games
        self.done = min(games.finished / settings.generation_games, generation + 0.999)
        decay = 0.55 + 0.45 * math.cos(math.pi * generation / self.epochs)
        self.optimizer.param_groups[0]["lr"] = settings.lr * decay
        # Many games may end at once, so a backlog is worked off a few updates at a time.
        for _ in range(min(games.stored * REUSE // BATCH - self.updates, 4 + 2 * REUSE * len(games.made) // BATCH)):
            losses, self.updates = self.learn(*games.sample(BATCH, rng)).numpy(), self.updates + 1
            self.losses = self.losses + (losses - self.losses) / min(self.updates, 100)
        if not math.isfinite(self.loss):
            raise rv.training.DivergenceError(f"The loss is {self.loss} after {self.updates:,} updates. Lower --lr.")
        return None

    def _tournament(self, rng: np.random.Generator) -> dict[str, float]:
        self.challenger.load_state_dict(self.network.state_dict())
        challenger, champion = (searcher(self.game, judge, self.settings.simulations) for judge in self.judges)
        match = play_match(self.game, challenger, champion, self.settings.tournament_games, rng)
        if match.score >= self.settings.promotion:
            self.champion.load_state_dict(self.network.state_dict())
            self.elo += match.elo
        self.done, (policy, value) = int(self.done) + 1, self.losses.tolist()
        return {
            "epoch": self.done,
            "elo": self.elo,
            "tournament": match.score,
            "policy loss": policy,
            "value loss": value,
        }


# Evaluation


MATCHES = {
    "score_against_untrained": "Trained against untrained",
    "score_against_gnugo": "Trained against GNU Go",
    "untrained_against_gnugo": "Untrained against GNU Go",
}


def matches(trained: PolicyValueNetwork, untrained: PolicyValueNetwork, settings: Settings) -> Iterator[Match]:
    """Those of `MATCHES` that can be played here, each as it ends."""
    game = trained.rules()
    ours, novice = (network.player(settings.test_simulations, settings.seed) for network in (trained, untrained))

    def played(first: Player, second: Player) -> Match:
        return play_match(game, first, second, settings.test_games, np.random.default_rng(settings.seed))

    yield played(ours, novice)
    if isinstance(game, Go) and gnugo.find():
        with gnugo.GnuGo(game, seed=settings.seed) as rival:
            yield played(ours, rival)
            yield played(novice, rival)


def compared(results: dict[str, Match], learner: Learner) -> Table:
    settings = learner.settings
    rows = [
        (MATCHES[name], f"{match.score:.1%}", "{:.0%} to {:.0%}".format(*match.interval))
        for name, match in results.items()
    ]
    note = (
        f"After {learner.games.finished:,} games of self-play. Each match has {settings.test_games} games, in which a "
        f"draw counts half. Each opening of two random moves is played from both sides, with "
        f"{settings.test_simulations} simulations a move and a fresh tree."
    )
    if len(results) > 1:
        note += (
            f" GNU Go plays at level 10, with area scoring, komi {learner.network.komi:g} and dead stones played out."
        )
    elif settings.game == "go":
        note += " Install GNU Go for a match against it."
    return Table("Result", ("", "Score", "95% interval"), rows, note=note)


def run(settings: Settings) -> dict[str, float]:
    """Learn by self-play, play the test matches, fill the run folder, and return the final figures."""
    from ranvier.report import plots

    this = Run("alphago-zero", settings)
    settings, learner = this.settings, Learner(this.settings)
    game, untrained = learner.game, copy.deepcopy(learner.champion)
    title = f"AlphaGo Zero: {f'Go on {game.size} x {game.size}' if isinstance(game, Go) else 'Connect Four'}"
    this.show(f"{title}, with {sum(p.numel() for p in untrained.parameters()):,} parameters. An epoch is a generation.")

    history = this.practise(learner, keep=learner.champion)

    this.show(f"The model is in {this.folder.path}. Now for test matches of {settings.test_games} games.")
    results = {}
    for name, match in zip(MATCHES, matches(learner.champion, untrained, settings)):
        results[name] = match
        this.show(f"{MATCHES[name]}: {match.score:.1%}")
    metrics = {name: match.score for name, match in results.items()}
    metrics |= {"games": learner.games.finished, "simulations_a_second": learner.simulations / history.seconds}
    table = compared(results, learner)
    this.record(metrics, table)
    shown = results.get("score_against_gnugo", results["score_against_untrained"])
    rival = "GNU Go" if len(results) > 1 else "Untrained"
    if isinstance(game, Go):
        sides = [("Ranvier", rival), (rival, "Ranvier")]
        records = (game.sgf(moves, *sides[number % 2]) for number, moves in enumerate(shown.records))
        (this.folder.path / "games.sgf").write_text("".join(records), encoding="utf-8")
    position = game.start(1)
    for move in shown.records[0]:
        position = game.after(position, np.array([move]))
    moves = " ".join(map(game.name_of, shown.records[0]))
    sections: list[Section] = [
        table,
        Passage(f"The first game: Ranvier is X, {rival} is O", game.drawing(position[0]), moves),
    ]
    if history:
        caption = "Elo adds up the tournaments that promoted a network, so it flatters: luck counts only when it helps."
        sections.insert(1, Picture("Strength over time", plots.learning_curves(history), caption))
    this.report(title, sections)
    return metrics


def use(model: PolicyValueNetwork, /, *, second: bool = False, simulations: int = TEST_SIMULATIONS) -> None:
    """Play against the network in the terminal.

    Args:
        second: Let the network begin.
        simulations: How much it searches for each move.
    """
    play_person(model.rules(), model.player(simulations), not second, [])
