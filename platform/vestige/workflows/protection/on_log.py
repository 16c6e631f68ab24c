"""Protect an agent that learns from a log: d3rlpy trains a new one on it, with the defence."""

from collections import Counter
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
from gymnasium import spaces

from vestige.agents.agent import Agent, RandomAgent
from vestige.agents.d3rlpy import algos, d3_files
from vestige.agents.d3rlpy.clones import choices_of
from vestige.agents.formats import d3, open_agent
from vestige.defences.offline import CrossFit, offline_defence
from vestige.defences.offline.dp_owner import ENCODERS
from vestige.probes.fqe import estimated_value
from vestige.probes.rollouts import roll_out
from vestige.records.log_members import listed_members
from vestige.records.logs.time_outs import as_flagged
from vestige.records.names import plain_name
from vestige.records.starts import Start, Starts
from vestige.records.tasks import Task
from vestige.records.trajectories import Trajectories
from vestige.runtime import plugins
from vestige.runtime.seeds import derived
from vestige.runtime.settings import Section, merged, validated
from vestige.runtime.store import Entry
from vestige.training.d3rlpy.trainer import OfflineTrainer
from vestige.training.ppo.defence import Defense
from vestige.training.trainer import Spec
from vestige.workflows.audit.on_log import OnLog
from vestige.workflows.audit.references import clone_for, its_like, training_sets
from vestige.workflows.export import D3rlpyPolicy, write_onnx
from vestige.workflows.protection.protection import ONNX, Like, Protection, Request, Stream, halfway
from vestige.workflows.study.defended import own_keys
from vestige_analysis.errors import UserError
from vestige_analysis.results import Fields, Results

METHODS = ("dp-sgd", "cross-fit", "early-stopping", "weight-decay")
EPISODES, ANY_ERROR = 32, 1e9


class Settings(Section):
    defense: Defense


class ProtectionOnLog(Protection):
    def __init__(self, before: OnLog, request: Request, task: Task | None) -> None:
        options, original, method = before.options, before.agent, request.method or METHODS[0]
        if method not in METHODS and not plugins.is_own("defence", method):
            raise UserError(f"--method {method}: with --dataset, choose from {', '.join(METHODS)}")
        if isinstance(original.action_space, spaces.MultiDiscrete):
            raise UserError("protect trains agents with Discrete or Box actions, and this one's are MultiDiscrete")
        own, kind = request.as_settings(method, ("defense",)), offline_defence(method, options.parameters)
        given = validated(Settings, merged(own)).defense
        self.settings = given.model_copy(update=own_keys(given, kind.defaults, {*own}, print))
        self._before, self._task, self.notes, members = before, task, [], _members(before, method == "dp-sgd")
        plain = its_like(options, original, before.pool, members)[0]
        plain = self._for_dp(plain) if method == "dp-sgd" else plain
        self.defence = kind(plain, self.settings, members.units.max() + 1, named=bool(members.owners))
        if options.train and isinstance(self.defence, CrossFit):
            self.defence.own_function = plugins.pack(options.train), original.hints_for_its_like(options.hints)
        if method == "dp-sgd" and not members.owners:
            self.notes.append("The log names no owners, so the guarantee is for one episode: see docs/datasets.md.")
        if original.format not in ("d3rlpy", "ONNX"):
            self.notes.append(f"It is trained with d3rlpy, so it cannot be written in the format of {original.format}.")
        self.training = self.defence.jobs({0: Spec("the new agent", members, derived(request.seed, Stream.AGENT))})[0]
        if task:  # now, so that a wrong --env is found before any training
            player = open_agent(options.agent, options.vecnormalize, options.trust_pickle)
            best = max(one.total_reward for one in members)
            self._return_before = _return(player.fit(task, replace(options.hints, target_return=best)), task)

    def like_it(self, name: str, count: int, rng: np.random.Generator) -> Like:
        lists = self._before.lists
        chosen = training_sets(lists, count, rng)
        specs = [Spec(name.format(n + 1), lists.records(one), int(rng.integers(2**31))) for n, one in enumerate(chosen)]
        return [(job, chosen[n][lists.audited]) for n, job in self.defence.jobs(dict(enumerate(specs))).items()]

    def plan_after(self, agent: Entry, shadows: Like) -> OnLog:
        before = self._before
        # Vestige itself feeds this agent, so a large error is the defence's cost, and no sign of a wrong column.
        options = before.options.model_copy(update={"train": None, "expected_error": ANY_ERROR})
        released = d3.of_entry(agent, before.pool, options.gamma)
        released.contents = [] if self.settings.kind == "dp-sgd" else released.contents
        return replace(
            before,
            options=options,
            agent=released,
            shadows=shadows,
            origin="protected",
            references={"kind": "protected"},
        )

    def cost(self, agent: Entry, before: Results, after: Results) -> tuple[Fields, bool]:
        plan, task = self._before, self._task
        held_out, errors = (
            plan.pool.where(~plan.member),
            [one["utility"]["non_member_error"] for one in (before, after)],
        )
        cost: Fields = {"action_error": {"before": errors[0], "after": errors[1]}}
        if plan.dataset.rewarded:
            both = {"before": plan.agent, "after": d3.of_entry(agent, plan.pool)}
            blueprint, gamma = clone_for(plan.agent.action_space, plan.pool), plan.agent.estimator.gamma
            cost["estimated_value"] = {
                name: estimated_value(one, held_out, blueprint, gamma) for name, one in both.items()
            }
        if task:
            played = _return(d3.of_model(algos.unpack(agent)).fit(task), task)
            cost["return"] = {"before": self._return_before, "after": played}
            return cost, halfway(_return(RandomAgent(task.action_space, 0), task), **cost["return"])
        actions, discrete = held_out.steps("actions").ravel(), isinstance(plan.agent.action_space, spaces.Discrete)
        always_the_same = 1 - np.bincount(actions.astype(int)).max() / len(actions) if discrete else 1
        return cost, halfway(-always_the_same, -errors[0], -errors[1])

    def write(self, agent: Entry, folder: Path) -> tuple[Fields, None]:
        d3_files.write(folder / "agent.d3", made := algos.unpack(agent), train_steps=made.grad_step)
        return {"onnx": ONNX, **write_onnx(D3rlpyPolicy([made]), folder / ONNX), "agent": "agent.d3"}, None

    def _for_dp(self, plain: OfflineTrainer) -> OfflineTrainer:
        """A file does not say whether the bounds or the number of its actions were fitted, so they are paid for."""
        blueprint = plain.blueprint
        if blueprint["config"]["type"] not in ENCODERS:
            self.notes.append(f"DP-SGD does not train {blueprint['config']['type']}, so the new agent is cloned.")
            blueprint = clone_for(self._before.agent.action_space, self._before.pool)
        if choices_of(blueprint):
            blueprint = blueprint | {"action_size": int(getattr(self._task and self._task.action_space, "n", 0))}
        params = dict(blueprint["config"]["params"])
        if params.get("action_scaler", {"type": "none"})["type"] != "none":
            params["action_scaler"] = {"type": "min_max", "params": {}}
        return replace(plain, blueprint=blueprint | {"config": blueprint["config"] | {"params": params}})


def _members(plan: OnLog, private: bool) -> Trajectories:
    """Equal episodes all stay, each with its own owner: one person's presence may not change another's data."""
    dataset, listed = as_flagged(plan.dataset) if private else plan.dataset, plan.options.members
    member = listed_members(dataset, listed) if listed else [True] * len(dataset.ids)
    episodes, owners, copies = [], dict[str, str](), Counter[str]()
    for one, owner in compress(zip(dataset.trajectories, dataset.owners or [""] * len(member), strict=True), member):
        if one.transitions:
            copies[one.id] += 1
            episodes.append(replace(one, logged_as=f"{one.id} {copies[one.id]}") if copies[one.id] > 1 else one)
            owners |= {episodes[-1].id: plain_name(owner)} if owner else {}
    return Trajectories(episodes, owners)


def _return(agent: Agent, task: Task) -> float:
    starts = Starts([Start("", seed) for seed in range(EPISODES)], task=task)
    return float(roll_out(agent, starts, 1, np.random.default_rng(0), greedy=True)["returns"].mean())
