"""The replay buffer: the latest steps of several environments, from which learning draws at random."""

import math
from typing import NamedTuple

import numpy as np

from ranvier.core.dtypes import DType
from ranvier.core.graph import Array, Shape


class Transitions(NamedTuple):
    """The target for each is reward + discount · the value of the later state."""

    states: Array
    actions: Array
    rewards: Array  # The discounted sum over up to n steps.
    discounts: Array  # 0 where the episode came to its end.
    later_states: Array


class ReplayBuffer:
    """Each frame is stored once, in its own type. A state is the latest `stack` frames of one episode.

    Call `observe` and `act` in turn, with a row for each environment. An episode's last frame is observed like any
    other, as Gymnasium's vector environments give it, and what is done from there is ignored.
    """

    def __init__(self, capacity: int, environments: int, frame: Shape, dtype: DType, stack: int = 1) -> None:
        self.stack, self.length, self.time = stack, math.ceil(capacity / environments), -1
        size = (self.length, environments)
        self.frames = np.zeros((*size, *frame), dtype)
        self.ages = np.zeros(size, np.int32)  # Steps since the episode began.
        self.is_last = np.ones(size, bool)  # Of its episode, for whatever reason.
        self.actions, self.rewards = np.zeros(size, np.int64), np.zeros(size, np.float32)
        self.is_terminal = np.zeros(size, bool)  # Whether nothing more is to be earned after this step's reward.

    @property
    def bytes(self) -> int:
        """The memory that it takes once it is full."""
        return sum(array.nbytes for array in vars(self).values() if isinstance(array, np.ndarray))

    def observe(self, frames: Array, is_last: Array | bool = False) -> None:
        before, self.time = self.time % self.length, self.time + 1
        now = self.time % self.length
        self.ages[now] = np.where(self.is_last[before], 0, self.ages[before] + 1)
        self.frames[now], self.is_last[now] = frames, is_last

    def act(self, actions: Array, rewards: Array, is_terminal: Array) -> None:
        """What was done at the latest frames, and what came of it. A time limit is not terminal."""
        now = self.time % self.length
        self.actions[now], self.rewards[now], self.is_terminal[now] = actions, rewards, is_terminal

    def _states(self, times: Array, environments: Array) -> Array:
        """An episode's first frame stands in for those before it."""
        back = np.minimum(np.arange(self.stack)[::-1], self.ages[times % self.length, environments, None])
        return self.frames[(times[:, None] - back) % self.length, environments[:, None]]

    def latest(self) -> Array:
        count = self.frames.shape[1]
        return self._states(np.full(count, self.time), np.arange(count))

    def sample(self, count: int, rng: np.random.Generator, discount: float, steps: int = 1) -> Transitions:
        oldest = self.time - self.length + self.stack if self.time >= self.length else 0
        if self.time - steps <= oldest:
            raise ValueError(f"The replay buffer holds too few steps for returns over {steps}.")
        times, environments, wanted = np.zeros(count, int), np.zeros(count, int), np.ones(count, bool)
        while redrawn := wanted.sum():
            times[wanted] = rng.integers(oldest, self.time - steps + 1, redrawn)
            environments[wanted] = rng.integers(self.frames.shape[1], size=redrawn)
            wanted = self.is_last[times % self.length, environments]
        ahead = (times[:, None] + np.arange(steps + 1)) % self.length, environments[:, None]
        is_terminal = self.is_terminal[ahead][:, :-1]
        stops = is_terminal | self.is_last[ahead][:, 1:]
        stops[:, -1] = True
        taken = stops.argmax(1) + 1
        weights = discount ** np.arange(steps) * (np.arange(steps) < taken[:, None])
        return Transitions(
            self._states(times, environments),
            self.actions[ahead][:, 0],
            (self.rewards[ahead][:, :-1] * weights).sum(1, dtype=np.float32),
            (discount**taken * ~is_terminal[np.arange(count), taken - 1]).astype(np.float32),
            self._states(times + taken, environments),
        )
