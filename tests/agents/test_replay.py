import numpy as np
import pytest

from ranvier.agents.environments import Environments
from ranvier.agents.replay import ReplayBuffer


def filled(capacity, steps, seed):
    """Frames are (episode, step in it), each reward is 1, and odd episodes are cut off rather than ended."""
    buffer, rng = ReplayBuffer(capacity, 3, (2,), np.dtype(np.int64), stack=4), np.random.default_rng(seed)
    frames, is_last, lengths = np.array([[0, 0], [1000, 0], [2000, 0]]), np.zeros(3, bool), {}
    buffer.observe(frames)
    for _ in range(steps):
        action = frames[:, 1]
        frames = np.where(is_last[:, None], (frames + 1) * [1, 0], frames + np.array([0, 1]))
        is_last = ~is_last & (rng.random(3) < 0.2)
        buffer.act(action, np.ones(3), is_last & (frames[:, 0] % 2 == 0))
        buffer.observe(frames, is_last)
        lengths |= dict(frames[is_last].tolist())
    return buffer, lengths


@pytest.mark.parametrize(("capacity", "steps"), [(3000, 1), (3000, 3), (60, 1), (60, 5)])
def test_a_transition_stays_in_its_episode_and_a_time_limit_bootstraps_from_the_true_last_state(capacity, steps):
    for seed in range(5):
        buffer, lengths = filled(capacity, 100 + seed, seed)
        for state, action, reward, discount, later in zip(*buffer.sample(300, np.random.default_rng(0), 0.5, steps)):
            episode, step = state[-1]
            taken = min(steps, lengths.get(episode, 1e9) - step)
            for stack, last in [(state, step), (later, step + taken)]:
                assert stack.tolist() == [[episode, max(0, last - back)] for back in (3, 2, 1, 0)]
            has_ended = step + taken == lengths.get(episode) and episode % 2 == 0
            assert taken and (action, reward, discount) == (step, 2 - 2 * 0.5**taken, 0 if has_ended else 0.5**taken)


def test_a_million_frames_take_a_byte_a_pixel():
    assert ReplayBuffer(10**6, 16, (84, 84), np.dtype(np.uint8), stack=4).bytes < 1.01 * 10**6 * 84 * 84


@pytest.mark.parametrize(("name", "all_actions", "actions"), [("Breakout", False, 4), ("ALE/Breakout-v5", True, 18)])
def test_breakout_serves_the_ball_and_counts_five_lives_in_a_game(name, all_actions, actions):
    world, lives = Environments(name, 1, 0, all_actions), 0
    assert world.actions == actions and world.buffer(10).latest().shape == (1, 4, 84, 84)
    for _ in range(2000):
        _, step = world.step(np.zeros(1, int))
        lives += step.is_terminal[0]
        if step.is_last[0]:
            break
    assert lives == 5


@pytest.mark.parametrize(("name", "message"), [("Pendulum-v1", "a few actions"), ("Brakeout", "no Atari game")])
def test_an_environment_that_dqn_cannot_play_is_refused(name, message):
    with pytest.raises(ValueError, match=message):
        Environments(name, 1, 0)


def test_an_observation_that_is_a_state_number_becomes_a_vector():
    assert Environments("FrozenLake-v1", 2, 0).first_frames.tolist() == [[1] + [0] * 15] * 2
