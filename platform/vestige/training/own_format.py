"""Write a policy in the user's own format: their network is reset, and then learns to copy it."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces

from vestige.agents.model import Outputs, from_unit_box, to_unit_box
from vestige.agents.outside import OutsideAgent
from vestige.agents.rollouts import roll_out
from vestige.records.starts import Starts

FILES = {"Stable-Baselines3": "agent.zip", "RLlib": "agent", "rl-starter-files": "agent.pt"}
ROUNDS, EPISODES, STEPS = 4, 1000, 50_000  # a round plays so many episodes, or about so many steps off the simulator
EPOCHS, MOST_UPDATES, BATCH, LEARNING_RATE = 100, 2500, 256, 2e-3
SMALL_INPUTS = 0.05


def obstacle(agent: OutsideAgent) -> str | None:
    """Why no copy can be made of an agent that is ready to play, if so."""
    reasons = {
        "Vestige can write only a plain actor-critic of Stable-Baselines3, RLlib or rl-starter-files, with no "
        "statistics of its training data beside its weights": not (agent.export and agent.weights),
        "the original has a memory": agent.initial_state(1) is not None,
        "the original's observations are not one array": not isinstance(agent.observation_space, spaces.Box),
        "the original's policy is deterministic or squashed": agent.model.deterministic
        or agent.unscale not in (None, from_unit_box),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def write_copy(
    student: OutsideAgent, teacher: OutsideAgent, records: Starts, folder: Path, rng: np.random.Generator
) -> Path:
    """No weight of the original stays. After the first round the student plays, so it learns where it goes astray."""
    assert student.export
    torch.default_generator.manual_seed(int(rng.integers(2**63)))
    for weight in student.weights:
        (torch.nn.init.orthogonal_ if weight.requires_grad_().ndim > 1 else torch.nn.init.zeros_)(weight)
    task, adam = records.task, None
    space, episodes = task.observation_space, EPISODES if task.family else min(EPISODES, 1 + STEPS // task.step_limit)
    seen = np.zeros((0, *space.shape), space.dtype)
    for number in range(ROUNDS):
        chosen = Starts([records[n] for n in rng.integers(len(records), size=episodes)], task=task)
        played = roll_out(student if number else teacher, chosen, 1, rng, log=True)["observations"]
        seen = np.unique(np.vstack([seen, played.reshape(-1, *space.shape).astype(space.dtype)]), axis=0)
        advice = torch.tensor(
            _in_its_units(student, teacher, teacher.answer(seen)["probabilities"]), dtype=torch.float32
        )
        adam = adam or _optimiser(student, seen[:BATCH], advice[:BATCH])
        for rate in np.linspace(LEARNING_RATE, 0, min(MOST_UPDATES, EPOCHS * (1 + len(seen) // BATCH))):
            rows = rng.integers(len(seen), size=BATCH)
            for group in adam.param_groups:
                group["lr"] = rate * group["scale"]
            adam.zero_grad()
            _loss(student.model(seen[rows], None), advice[rows], student.action_space).backward()
            adam.step()
    student.export(path := folder / FILES[student.format])
    return path


def _optimiser(student: OutsideAgent, seen: np.ndarray, advice: torch.Tensor) -> torch.optim.Adam:
    """The first layer is scaled to its inputs, since Stable-Baselines3 divides MiniGrid's small codes by 255."""
    _loss(student.model(seen, None), advice, student.action_space).backward()
    used = [weight for weight in student.weights if weight.grad is not None]
    first, bias = next(pair for pair in pairwise(used) if pair[0].ndim > 1)
    # A weight's gradient is its bias's times its input.
    inputs = float(first.grad.square().mean().sqrt() / bias.grad.square().mean().sqrt())  # type: ignore[union-attr]
    first.data *= (scale := 1 / inputs if 0 < inputs < SMALL_INPUTS else 1)
    rest = [one for one in used if one is not first]
    groups: list[dict] = [{"params": [first], "scale": scale}, {"params": rest, "scale": 1}]
    return torch.optim.Adam(groups)


def _in_its_units(student: OutsideAgent, teacher: OutsideAgent, advice: np.ndarray) -> np.ndarray:
    if student.unscale is teacher.unscale or not isinstance(space := student.action_space, spaces.Box):
        return advice
    means, log_spreads = np.split(advice, 2, axis=1)
    half_range = ((space.high - space.low) / 2).ravel()
    return np.hstack([to_unit_box(means, space).reshape(means.shape), log_spreads - np.log(half_range)])


def _loss(outputs: Outputs, advice: torch.Tensor, space: spaces.Space) -> torch.Tensor:
    policy = outputs.get("policy")
    if isinstance(space, spaces.Box):
        own = outputs["logits"] if policy is None else torch.hstack([policy[0], policy[1].log()])
        return (own - advice).square().mean()
    logs = outputs["logits"].log_softmax(1) if policy is None else (policy + 1e-12).log()
    return -(advice * logs).sum(1).mean()
