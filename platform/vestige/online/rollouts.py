"""Critic trajectories: an agent's actions, values, rewards and rewards-to-go along whole episodes."""

from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np
import torch

from vestige.online.advantages import advantages, continues
from vestige.online.direct_network import DirectNetwork
from vestige.online.environments import Environments, open_environments
from vestige.online.exact_signals import Release
from vestige.online.module import ActorCritic
from vestige.online.recipes import Recipe
from vestige.online.records import Record
from vestige.online.tasks import Task
from vestige.online.views import distinct, view_hashes

SIMULATED_AT_ONCE, REAL_AT_ONCE = 4096, 64


def roll_out(
    task: Task,
    recipe: Recipe,
    module: ActorCritic,
    records: Sequence[Record],
    rollouts: int,
    rng: np.random.Generator,
    release: Release = np.asarray,
) -> Iterator[dict[str, np.ndarray]]:
    """Play each record `rollouts` times, in waves. Joined up, the waves hold the episodes end to end, by record."""
    episodes = np.repeat(np.arange(len(records)), rollouts)
    size = min(len(episodes), SIMULATED_AT_ONCE if task.family else REAL_AT_ONCE)
    with closing(open_environments(task, records, size)) as envs:
        for start in range(0, len(episodes), size):
            yield _play(envs, recipe, module, episodes[start : start + size], rng, release)


def _play(
    envs: Environments,
    recipe: Recipe,
    module: ActorCritic,
    records: np.ndarray,
    rng: np.random.Generator,
    release: Release,
) -> dict[str, np.ndarray]:
    network, policy = DirectNetwork(module), module.policy

    def ask(observations: np.ndarray) -> tuple[np.ndarray, ...]:
        views, index = distinct(observations)
        outputs, values = network.forward(network.encode(views))
        return view_hashes(views)[index], outputs[index], release(values[index])

    slots = np.arange(len(records))
    views, outputs, values = ask(envs.reset(slots, records))
    steps = []
    while len(slots):
        actions = policy.sample(outputs, rng)
        reached, rewards, terminated, truncated = envs.step(slots, policy.for_task(actions))
        answers, ended = ask(reached), terminated | truncated
        next_values = answers[-1] * continues(recipe, terminated, truncated)
        steps.append((slots, views, outputs, actions, rewards, values, next_values, ended))
        slots, views, outputs, values = (column[~ended] for column in (slots, *answers))

    episode, *columns = map(np.concatenate, zip(*steps, strict=True))
    order = np.argsort(episode, kind="stable")
    views, outputs, actions, rewards, values, next_values, last = (column[order] for column in columns)
    return {
        "returns": np.bincount(episode[order], rewards),
        "lengths": np.bincount(episode),
        "rewards": rewards.astype(np.float32),
        "views": views,
        "actions": policy.for_task(actions),
        "probabilities": policy.probabilities(outputs),
        "log_probs": policy.log_prob_and_entropy(*map(torch.from_numpy, (outputs, actions)))[0].numpy(),
        "values": values,
        "rewards_to_go": (advantages(recipe, rewards, values, next_values, last) + values).astype(np.float32),
    }
