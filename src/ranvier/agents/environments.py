"""Several copies of an Atari game or a Gymnasium environment, behind one interface."""

import re
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ranvier.agents.replay import ReplayBuffer
from ranvier.core.extras import require
from ranvier.core.graph import Array
from ranvier.settings import get_num_threads

SIDE, STACK = 84, 4
_LONGEST_FILM, _FILM_SIZE = 900, (336, 336)
_LONGEST_EPISODE = 27_000  # Steps: half an hour of an Atari game. It also holds where an environment sets no limit.


class Step(NamedTuple):
    frames: Array
    rewards: Array
    is_terminal: Array  # The episode came to its own end or, in an Atari game, a life was lost.
    is_last: Array  # These frames end their episodes, so the next step only begins new ones.


def _atari_game(name: str) -> str | None:
    """The ROM that Breakout, breakout or ALE/Breakout-v5 names."""
    wanted = re.sub(r"^ale/|(noframeskip)?-v\d+$|_", "", name.lower())
    return next((rom for rom in require("ale_py.roms", "rl").get_all_rom_ids() if rom.replace("_", "") == wanted), None)


def _small_and_grey(picture: Array) -> Array:
    return np.asarray(Image.fromarray(picture).convert("L").resize((SIDE, SIDE), Image.Resampling.BOX))


class Environments:
    """Pictures become 84 x 84 grey frames, and any other observation a vector.

    An Atari game repeats each action for four frames, begins with up to 30 that do nothing, and has FIRE pressed for
    it at the start of each life. `sticky` is the chance that a frame repeats the action before.
    """

    def __init__(self, name: str, count: int, seed: int, all_actions: bool = False, sticky: float = 0.0) -> None:
        self.rom, self.count, self.goal = _atari_game(name), count, None
        self.vector = self._atari(self.rom, all_actions, sticky) if self.rom else self._gymnasium(name)
        space = self.vector.single_action_space
        if type(space).__name__ != "Discrete":
            raise ValueError(f"DQN chooses among a few actions, but those of {name} are {space}.")
        self.actions, self._first_action = int(space.n), int(space.start)
        frames, info = self.vector.reset(seed=seed)
        self.first_frames = frames[:, 0] if self.rom else frames
        self.has_pictures = self.first_frames.ndim == 3
        self._lives, self._must_fire = info.get("lives"), np.zeros(count, bool)

    def _atari(self, rom: str, all_actions: bool, sticky: float) -> Any:
        ale = require("ale_py", "rl")
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
        vector = require("ale_py.vector_env", "rl").AtariVectorEnv(
            rom,
            self.count,
            num_threads=min(self.count, get_num_threads()),
            max_num_frames_per_episode=4 * _LONGEST_EPISODE,
            repeat_action_probability=sticky,
            full_action_space=all_actions,
            stack_num=1,  # The replay buffer stacks them.
            reward_clipping=False,
        )
        self._fire = 1 if vector.ale.get_action_set()[1] == ale.Action.FIRE else None
        return vector

    def _gymnasium(self, name: str) -> Any:
        gym = require("gymnasium", "rl")

        def make() -> Any:
            try:
                single = gym.make(name)
                if "rgb_array" in single.metadata.get("render_modes", ()):
                    single = gym.make(name, render_mode="rgb_array")
            except (gym.error.Error, ImportError) as error:
                raise ValueError(f"Gymnasium cannot make {name!r}, and it is no Atari game: {error}") from None
            self.goal, space = single.spec.reward_threshold, single.observation_space
            if single.spec.max_episode_steps is None:
                single = gym.wrappers.TimeLimit(single, _LONGEST_EPISODE)
            if space.dtype == np.uint8 and space.shape[2:] == (3,):
                frame = gym.spaces.Box(0, 255, (SIDE, SIDE), np.uint8)
                return gym.wrappers.TransformObservation(single, _small_and_grey, frame)
            return gym.wrappers.DtypeObservation(gym.wrappers.FlattenObservation(single), np.float32)

        return gym.vector.SyncVectorEnv([make] * self.count)

    def step(self, actions: Array) -> tuple[Array, Step]:
        """The actions that were taken, and what followed."""
        if self.rom and self._fire:
            actions = np.where(self._must_fire, self._fire, actions)
        frames, rewards, terminated, truncated, info = self.vector.step(actions + self._first_action)
        is_last = terminated | truncated
        if not self.rom:
            return actions, Step(frames, rewards, terminated, is_last)
        self._must_fire, self._lives = info["lives"] < self._lives, info["lives"]
        return actions, Step(frames[:, 0], rewards, terminated | self._must_fire, is_last)

    def buffer(self, capacity: int) -> ReplayBuffer:
        """A new replay buffer that has seen the first frames."""
        frames = self.first_frames
        buffer = ReplayBuffer(capacity, self.count, frames.shape[1:], frames.dtype, STACK if self.has_pictures else 1)
        buffer.observe(frames)
        return buffer

    def pictures(self, step: Step) -> list[Array]:
        """What an Atari agent sees or the first environment draws, if anything."""
        if self.rom:
            return [step.frames[0].repeat(4, 0).repeat(4, 1)]
        if self.vector.render_mode is None:
            return []
        picture = Image.fromarray(self.vector.envs[0].render())
        picture.thumbnail(_FILM_SIZE)
        return [np.asarray(picture)]

    def close(self) -> None:
        self.vector.close()


def play_out(
    environments: Environments, choose: Callable[[Array], Array], films: bool = False
) -> tuple[Array, list[Array]]:
    """The score of one whole game in each new environment, and with `films` the first one's opening pictures."""
    scores, is_playing = np.zeros(environments.count), np.ones(environments.count, bool)
    buffer, film = environments.buffer(STACK * environments.count), list[Array]()
    with closing(environments):
        while is_playing.any():
            _, step = environments.step(choose(buffer.latest()))
            buffer.observe(step.frames, step.is_last)
            scores += step.rewards * is_playing
            if films and is_playing[0] and len(film) < _LONGEST_FILM:
                film += environments.pictures(step)
            is_playing &= ~step.is_last
    return scores, film
