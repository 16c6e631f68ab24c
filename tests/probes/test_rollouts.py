"""The one rollout loop, for an agent with a memory."""

import numpy as np

from vestige.agents.agent import Agent
from vestige.agents.rollouts import log_episodes, roll_out
from vestige.records.starts import draw_starts
from vestige.records.tasks import online_task


class Counter(Agent):
    """Pushes left twice and right once, and values a step by its number. It can know that only from its state."""

    provides, episodes_at_once = ("action", "value"), 4

    def initial_state(self, episodes):
        return np.zeros(episodes, int)

    def answer(self, observations, state=None):
        return {"actions": (state % 3 == 2).astype(int), "values": state.astype(float), "state": state + 1}


def test_each_episode_keeps_its_own_state_while_others_end():
    starts = draw_starts(task := online_task("CartPole-v1"), 5, np.random.default_rng(0))
    steps = roll_out(Counter(), starts, 2, np.random.default_rng(0))
    assert len(set(steps["lengths"].ravel())) > 1
    assert steps["values"].tolist() == [number for length in steps["lengths"].ravel() for number in range(length)]

    env = task.make()
    for start, logged in zip(starts, log_episodes(Counter(), task, [one.seed for one in starts]), strict=True):
        seen, ended = [env.reset(seed=start.seed)[0]], False
        while not ended:
            observation, _, ended, *_ = env.step(int(len(seen) % 3 == 0))
            seen.append(observation)
        np.testing.assert_array_equal(logged.observations, seen)
        assert logged.terminated
