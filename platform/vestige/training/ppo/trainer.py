"""Train PPO agents to their criterion: one after another on a CPU, and as a stack on a GPU."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from vestige.agents.agent import Agent
from vestige.agents.ppo.recipes import WEIGHTS, Recipe
from vestige.records.starts import Starts
from vestige.records.tasks import portable
from vestige.runtime.jobs import News, Progress
from vestige.runtime.keys import UNGUESSABLE, content_key
from vestige.runtime.parts import Defence
from vestige.runtime.store import Entry, Store
from vestige.training.ppo.loop import loop_of
from vestige.training.trainer import Sizes, Spec, Trainer
from vestige_analysis.errors import UserError

# Raise this when a change makes the same recipe and records give agents of another kind, and not just another draw.
TRAINING_VERSION = 1
MOST_AGENTS, MOST_FRAMES = 256, 2**20  # in a stack, and in one of its rounds
STANDING = "frames", "reached", "converged", "curve"  # in a checkpoint


@dataclass(eq=False)
class PPOTrainer(Trainer):
    recipe: Recipe
    defence: Defence = field(default_factory=Defence)
    gpus: float = 0
    keeps_agents: bool = True
    with_critic: bool = True  # whether an agent is opened and saved with it
    in_key: Mapping[str, Any] = field(default_factory=dict)  # further fields
    usual_frames: int = 0  # of the training that a saved agent stands for, if that is not its own

    def __post_init__(self) -> None:
        if not loop_of(self.defence).is_plain:  # as when an agent that RLlib trained is protected, or forgets
            self.recipe = self.recipe.model_copy(update={"trainer": "fast"})

    @property
    def steps(self) -> int:  # type: ignore[override]
        return loop_of(self.defence).frames(self.recipe)[1]

    def defended(self, defence: Defence, sizes: Sizes) -> "PPOTrainer":
        loop_of(defence).prepare(self.recipe, sizes.public, sizes.members, sizes.pool)
        return replace(self, defence=defence)

    def for_workers(self, records: Starts) -> Starts:
        return replace(records, task=portable(records.task))

    def open(self, agent: Entry, records: Starts, seed: int = 0) -> Agent:
        from vestige.agents.formats import stored  # only workers pay for importing RLlib

        return stored.of_entry(agent, records.task, self.with_critic, self.recipe).fit(
            records.task, file=records[0].file
        )

    def save(self, agent: Entry, folder: Path, stem: str, mark: Mapping[str, Any]) -> Path:
        from vestige.agents.formats import stored

        if self.with_critic:
            facts = {name: agent.facts[name] for name in ("task", "step_limit", "recipe")}
            frames = self.usual_frames or agent.facts["frames"]
            Store(folder).put(stem, Entry(stored.weights_of(agent), facts | {"training_frames": frames}))
        else:
            stored.write_policy(agent, folder / stem)
        return folder / stem

    def key(self, spec: Spec) -> str:
        key = content_key("agents", TRAINING_VERSION, records=spec.records.identity, **self.facts(spec), **self.in_key)
        return UNGUESSABLE + key if self.defence.guarantees() else key

    def fit(self, spec: Spec, checkpoint: Entry | None = None) -> Iterator[Progress | Entry]:
        with _Learning(self, spec, checkpoint) as agent:
            while agent.goes_on:
                yield agent.after_round(agent.algorithm.train()["env_runners"]["episode_returns"])
            entry = agent.entry()
        yield entry

    @property
    def stack_size(self) -> int:
        can_stack = loop_of(self.defence).can_stack and "values" not in self.defence.hooks()
        can_stack = can_stack and self.recipe.trainer == "fast"
        return min(MOST_AGENTS, MOST_FRAMES // self.recipe.frames_per_round) * can_stack

    def fit_stack(self, specs: Sequence[Spec], checkpoints: Sequence[Entry | None], device: str) -> News:
        from vestige.training.ppo.stack import Stack  # only workers pay for importing RLlib

        with ExitStack() as opened:
            each = enumerate(zip(specs, checkpoints, strict=True))
            agents = {number: opened.enter_context(_Learning(self, *given)) for number, given in each}
            while agents:
                for number in [number for number, agent in agents.items() if not agent.goes_on]:
                    yield number, agents.pop(number).entry()
                stack = Stack([agent.algorithm for agent in agents.values()], device) if agents else None
                while stack and all(agent.goes_on for agent in agents.values()):
                    for (number, agent), returns in zip(agents.items(), stack.train(), strict=True):
                        yield number, agent.after_round(returns)

    def facts(self, spec: Spec) -> dict:
        task = spec.records.task
        facts = {"task": task.name, "step_limit": task.step_limit, "recipe": self.recipe.identity}
        return facts | {"seed": spec.seed, "gpu": self.gpus > 0} | self.defence.training_facts()


def _algorithm(recipe: Recipe, members: Starts, seed: int, defence: Defence) -> Any:
    from vestige.training.ppo.algorithm import PPOConfig  # only workers pay for importing RLlib

    if recipe.trainer == "rllib":
        from vestige.training.rllib.algorithm import rllib_config

        return rllib_config(recipe, members, seed, defence).build_algo()
    return PPOConfig().agent(recipe, members, seed).defended(defence).build_algo()


class _Learning(ExitStack):
    """One agent while it trains."""

    def __init__(self, trainer: PPOTrainer, spec: Spec, checkpoint: Entry | None) -> None:
        super().__init__()
        self._trainer, self._spec, recipe, defence = trainer, spec, trainer.recipe, trainer.defence
        loop = loop_of(defence)
        (self._fewest, self._most), self._stride = loop.frames(recipe), loop.frames_per_round(recipe)
        self.algorithm = _algorithm(recipe, defence.training_records(spec.records, spec.seed), spec.seed, defence)
        self.callback(self.algorithm.stop)
        state = checkpoint.fields if checkpoint else {"frames": 0, "reached": False, "converged": None, "curve": []}
        self._frames, self._reached, self._converged, self._curve = itemgetter(*STANDING)(state)
        # Short episodes end first. A window of several per environment keeps them from speaking for all.
        self._recent: deque[float] = deque(state.get("recent", ()), maxlen=max(100, 4 * recipe.envs))
        if checkpoint:
            self.algorithm.resume(state, self._frames // self._stride)

    @property
    def goes_on(self) -> bool:
        return self._frames + self._stride <= self._most and not (self._reached and self._frames >= self._fewest)

    def after_round(self, returns: list[float]) -> Progress:
        self._check(np.array(returns))
        self._frames += self._stride
        self._recent.extend(map(float, returns))  # RLlib gives NumPy's, which a checkpoint cannot hold
        if recent := self._recent:
            self._curve.append((self._frames, mean := sum(recent) / len(recent)))
            goal = self._trainer.recipe.target_return
            self._reached = goal is not None and len(recent) == recent.maxlen and mean >= goal
            self._converged = self._converged or (self._frames if self._reached else None)
        return Progress(self._frames / self._most, self._standing(), self._snapshot, self._metrics)

    def entry(self) -> Entry:
        trainer, weights = self._trainer, self.algorithm.finished_weights()
        learned = None if trainer.recipe.target_return is None else self._reached
        outcome = {True: "learned", False: "failed to learn", None: "trained"}[learned]
        facts: dict = {"learned": learned, "frames": self._frames, "converged": self._converged}
        return Entry(
            {WEIGHTS + name: array for name, array in weights.items()} | {"curve": np.reshape(self._curve, (-1, 2))},
            trainer.facts(self._spec) | facts | {"outcome": f"{outcome}, {self._standing()}"},
        )

    def _snapshot(self) -> Entry:
        standing = dict(zip(STANDING, (self._frames, self._reached, self._converged, list(self._curve)), strict=True))
        return Entry.of(self.algorithm.snapshot() | standing | {"recent": list(self._recent)})

    def _metrics(self) -> dict[str, float]:
        # A loss of DP-SGD's sample would tell how large the sample is, and the guarantee does not cover that.
        losses = {} if self._trainer.defence.guarantees() else self.algorithm.losses()
        return {"frames": self._frames} | losses | ({"return": self._curve[-1][1]} if self._curve else {})

    def _standing(self) -> str:
        reached = f"return {self._curve[-1][1]:.2f} after" if self._curve else "no episode ended in"
        return f"{reached} {self._frames:,} frames"

    def _check(self, returns: np.ndarray) -> None:
        task = self._spec.records.task
        for value in returns[~np.isfinite(returns)]:
            raise UserError(
                f"{task.name} gave {self._spec.label} a return of {value}. Check the task's rewards for a NaN or "
                "an infinity"
            )
        for value in returns[(returns < 0) | (returns > 1)] if self._trainer.recipe.bounded_critic else ():
            raise UserError(f"recipe.bounded_critic needs returns from 0 to 1, and {task.name} gave {value:g}")
