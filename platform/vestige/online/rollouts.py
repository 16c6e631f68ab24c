"""Critic trajectories: an agent's values, rewards and rewards-to-go along whole episodes."""

from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np

from vestige.online.advantages import advantages, continues
from vestige.online.direct_network import DirectNetwork
from vestige.online.environments import Environments, distinct, open_environments
from vestige.online.module import ActorCritic
from vestige.online.recipes import Recipe
from vestige.online.records import Record
from vestige.online.tasks import Task

SIMULATED_AT_ONCE, REAL_AT_ONCE = 4096, 64


def roll_out(
    task: Task, recipe: Recipe, module: ActorCritic, records: Sequence[Record], rollouts: int, rng: np.random.Generator
) -> Iterator[dict[str, np.ndarray]]:
    """Play each record `rollouts` times, in waves. Joined up, the waves hold the episodes end to end, by record."""
    episodes = np.repeat(np.arange(len(records)), rollouts)
    size = min(len(episodes), SIMULATED_AT_ONCE if task.family else REAL_AT_ONCE)
    with closing(open_environments(task, records, size)) as envs:
        for start in range(0, len(episodes), size):
            yield _play(envs, recipe, module, episodes[start : start + size], rng)


def _play(
    envs: Environments, recipe: Recipe, module: ActorCritic, records: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    network = DirectNetwork(module)

    def ask(observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        views, index = distinct(observations)
        outputs, values = network.forward(network.encode(views))
        return outputs[index], values[index]

    slots = np.arange(len(records))
    outputs, values = ask(envs.reset(slots, records))
    steps = []
    while len(slots):
        actions = module.policy.sample(outputs, rng)
        reached, rewards, terminated, truncated = envs.step(slots, module.policy.for_task(actions))
        next_outputs, next_values = ask(reached)
        ended = terminated | truncated
        steps.append((slots, rewards, values, next_values * continues(recipe, terminated, truncated), ended))
        slots, outputs, values = slots[~ended], next_outputs[~ended], next_values[~ended]

    episode, *columns = map(np.concatenate, zip(*steps, strict=True))
    order = np.argsort(episode, kind="stable")
    rewards, values, next_values, last = (column[order] for column in columns)
    return {
        "lengths": np.bincount(episode),
        "rewards": rewards.astype(np.float32),
        "values": values,
        "rewards_to_go": (advantages(recipe, rewards, values, next_values, last) + values).astype(np.float32),
    }
