"""Tasks, recipes and signals that several test files share."""

import re
from pathlib import Path

import numpy as np

from vestige.records.starts import draw_starts
from vestige.runtime.settings import merged
from vestige.workflows.study.config import configure
from vestige.workflows.study.defended import defended
from vestige.workflows.study.plan import make_plan
from vestige_analysis.signals import Signals

MULTI_ROOM, DOOR_KEY, LAVA, FOUR_ROOMS = FAMILIES = (
    "MiniGrid-MultiRoom-N2-S4-v0",
    "MiniGrid-DoorKey-8x8-v0",
    "MiniGrid-LavaCrossingS9N2-v0",
    "MiniGrid-FourRooms-v0",
)
SHORT_ROUNDS = {"envs": 8, "frames_per_round": 256, "minibatch": 96}


def set_up(name, records=6, step_limit=None, **recipe):
    config, task = configure({"task": name, "step_limit": step_limit, "recipe": recipe})
    return task, config.recipe, draw_starts(task, records, np.random.default_rng(0))


def signals_of(rollouts):
    """From a list per record of (values, rewards-to-go, rewards) per rollout."""
    lengths = np.array([[len(rollout[0]) for rollout in record] for record in rollouts])
    columns = zip(*(rollout for record in rollouts for rollout in record), strict=True)
    values, rewards_to_go, rewards = (np.concatenate(column).astype(np.float32) for column in columns)
    sure = (1 / (1 + np.exp(-rewards))).astype(np.float32)  # the policy is surer where it does better
    signals = Signals(
        lengths=lengths, rewards=rewards, values=values, rewards_to_go=rewards_to_go, policy={}, critic={}
    )
    signals.returns, signals.log_probs, signals.probabilities = (
        signals.sums(rewards),
        np.log(sure),
        np.c_[sure, 1 - sure],
    )
    signals.views, signals.actions = 8 * (np.arange(len(rewards)) % 7), (rewards > 0).astype(int)
    return signals


def python_in(page, marker):
    """The first Python block of a page of the manual that contains the marker."""
    text = (Path(__file__).parents[1] / page).read_text()
    return next(block for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL) if marker in block)


def commands_in(page):
    """The arguments of each `vestige` command in a page's shell blocks."""
    text = (Path(__file__).parents[1] / page).read_text().replace("\\\n", "")
    return [
        line.split()[1:] for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL) for line in block.splitlines()
    ]


def planned(settings, preset=None, notify=lambda notice: None):
    config, task = configure(merged(preset or {}, settings))
    return make_plan(defended(config, task, merged(settings), preset or {}, notify), task)


def first_training(plan):
    return next(iter(plan.trainings().values()))


def finish(job):
    *_, entry = job.run()
    return entry


def with_rows(columns):
    """A round of training with each row's own observation, which autograd's path takes."""
    return columns | {"rows": columns["obs"][columns["view_index"]]}
