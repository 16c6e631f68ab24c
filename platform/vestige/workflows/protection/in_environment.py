"""Protect an agent that plays its records: Vestige's PPO trains a new one on them, with the defence."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
from gymnasium import spaces

from vestige.agents.formats import open_agent, stored
from vestige.defences import defence_for
from vestige.records.starts import Starts
from vestige.records.tasks import Task, open_task, portable, with_array_observations
from vestige.runtime.plugins import is_own
from vestige.runtime.run import GUESSABLE
from vestige.runtime.seeds import derived, stream
from vestige.runtime.settings import merged
from vestige.runtime.store import Entry
from vestige.training import own_format
from vestige.training.ppo.probed import Probed
from vestige.training.ppo.trainer import PPOTrainer
from vestige.training.trainer import Spec
from vestige.workflows.audit.in_environment import InEnvironment, shadow_specs
from vestige.workflows.export import PpoPolicy, write_onnx
from vestige.workflows.protection.protection import ONNX, Like, Protection, Request, Stream, halfway
from vestige.workflows.study.config import configure
from vestige.workflows.study.defended import defended
from vestige_analysis.errors import UserError
from vestige_analysis.results import Fields, Results

METHODS = ("remix", "cross-fit", "dp-sgd", "early-stopping", "weight-decay")
FRAMES_OFF_THE_SIMULATOR = 204_800


class ProtectionInEnvironment(Protection):
    def __init__(self, before: InEnvironment, request: Request) -> None:
        if before.agent.masked or isinstance(before.agent.action_space, spaces.MultiDiscrete):
            raise UserError("protect trains agents with Discrete or Box actions, and without action masks")
        task = portable(_with_arrays(before.lists.starts))
        remixes = task.family or "defense.generator" in request.settings
        method = request.method or ("dp-sgd" if request.epsilon is not None else "remix" if remixes else "cross-fit")
        if method not in METHODS and not is_own("defence", method):
            raise UserError(f"--method {method}: with --env, choose from {', '.join(METHODS)}")
        own = request.as_settings(method, ("defense", "recipe"))
        usual: Fields = {} if task.family else {"recipe.max_frames": FRAMES_OFF_THE_SIMULATOR}
        usual |= {"defense.unit": "map"} if method == "dp-sgd" else {}
        preset, user = merged(usual), merged(own, {"parameters": before.options.parameters})
        config = defended(configure(merged(preset, user), task)[0], task, user, preset, lambda notice: None)
        self._before, self._pool, self.notes = before, replace(before.lists.starts, task=task), []
        members, self._seed = self._pool.where(before.member), request.seed
        if method == "dp-sgd" and members.units.max() + 1 < len(members):
            self.notes.append("The guarantee is for one record. An owner of several has a weaker one.")
        self.settings, self.defence = config.defense, defence_for(config.defense, config.parameters)
        self.defence.prepare(config.recipe, members[:0], len(members), len(self._pool))
        self._trainer = PPOTrainer(config.recipe.with_network(config.parameters), self.defence)
        seed = derived(request.seed, Stream.AGENT)  # whole if it is a secret: 32 bits could all be tried
        self._spec = Spec("the new agent", members, seed if request.seed >= GUESSABLE else seed % 2**32)
        self.training = self._trainer.jobs({0: self._spec})[0]

    def like_it(self, name: str, count: int, rng: np.random.Generator) -> Like:
        specs = shadow_specs(replace(self._before.lists, starts=self._pool), name, count, rng)
        jobs = Probed(self._trainer, self._pool, self._before.rollouts, with_critic=False).jobs(specs)
        return [(job, np.isin(self._pool.ids, specs[number].records.ids)) for number, job in jobs.items()]

    def plan_after(self, agent: Entry, shadows: Like) -> InEnvironment:
        policy = stored.of_entry(agent, self._pool.task, False, self._trainer.recipe)
        policy.fit(self._pool.task, file=self._pool[0].file)
        lists = replace(self._before.lists, starts=self._pool)
        self._after = replace(self._before, agent=policy, shadows=shadows, origin="protected", lists=lists)
        return self._after

    def cost(self, agent: Entry, before: Results, after: Results) -> tuple[Fields, bool]:
        names, nothing = ("member_return", "non_member_return"), before["utility"]["random_return"]
        cost = {name: {"before": before["utility"][name], "after": after["utility"][name]} for name in names}
        return cost, halfway(nothing, **cost["non_member_return"])

    def write(self, agent: Entry, folder: Path) -> tuple[Fields, InEnvironment | None]:
        task, original = self._pool.task, self._before.agent
        outputs = {
            "onnx": ONNX,
            **write_onnx(PpoPolicy(stored.module_of(agent, task, self._trainer.recipe)), folder / ONNX),
            "agent": None,
        }
        if original.format == stored.FORMAT and task.is_plain:
            stored.write_policy(agent, folder / "agent")
            return outputs | {"agent": "agent"}, None
        if original.format == "ONNX":
            return outputs, None
        outside = "a copy would be taught on the members, outside the guarantee" * self.defence.guarantees
        if why := own_format.obstacle(original, self._before.lists.starts.task) or outside:
            self.notes.append(f"It is written only as ONNX, since {why}.")
            return outputs, None
        records = self.defence.training_records(self._spec.records, self._spec.seed)
        rng = stream(self._seed, Stream.COPY)
        path = own_format.write_copy(original, self._after.agent, records, folder, rng)
        copy = open_agent(str(path), None, trust_pickle=True).fit(task, file=self._pool[0].file)
        return outputs | {"agent": path.name}, replace(self._after, agent=copy)


def _with_arrays(starts: Starts) -> Task:
    """The user's own task, if its observations are one array."""
    if isinstance((task := starts.task).observation_space, spaces.Box):
        return task
    wrappers = [*task.wrappers, pickle.dumps(with_array_observations)]
    return open_task(task.source, task.imposed_limit, wrappers, starts[0].file)
