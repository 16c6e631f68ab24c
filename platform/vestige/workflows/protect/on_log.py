"""Protect an agent that learns from a log: d3rlpy trains a new one on it, with the defence."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from vestige.agents.agent import Agent, RandomAgent
from vestige.agents.d3rlpy import algos
from vestige.agents.d3rlpy.scalers import bounds_are_declared, unfitted
from vestige.agents.formats import d3
from vestige.agents.rollouts import roll_out
from vestige.defences import check_offered, defence_for
from vestige.defences.dp_owner import ENCODERS
from vestige.defences.settings import DefenceSettings
from vestige.records.logs.time_outs import as_flagged
from vestige.records.starts import Start, Starts
from vestige.records.tasks import Task, offline_task
from vestige.runtime.seeds import derived
from vestige.runtime.settings import Section, merged, validated
from vestige.runtime.store import Entry
from vestige.training.d3rlpy.fqe import estimated_value
from vestige.training.d3rlpy.trainer import OfflineTrainer
from vestige.training.trainer import Spec
from vestige.workflows import defended
from vestige.workflows.audit.on_log import OnLog
from vestige.workflows.audit.options import Stream
from vestige.workflows.audit.plan import Plan
from vestige.workflows.audit.run import open_audited
from vestige.workflows.audit.shadows import clone_for, d3rlpy_trainer, function_trainer
from vestige.workflows.history.checks import check_still_held
from vestige.workflows.protect import files
from vestige.workflows.protect.options import ProtectOptions
from vestige.workflows.protect.plan import Protecting, halfway
from vestige.workflows.raw_tables import KEEPS_ROWS
from vestige.workflows.study.defended import own_keys
from vestige_analysis.errors import UserError
from vestige_analysis.results import Fields, Results

EPISODES = 32


class Settings(Section):
    defense: DefenceSettings


class ProtectingOnLog(Protecting):
    def __init__(self, before: OnLog, options: ProtectOptions, seed: int) -> None:
        original, method, ledger = before.agent, options.method or "dp-sgd", before.history.ledger
        check_offered(method, "logs")
        if isinstance(original.action_space, spaces.MultiDiscrete):
            raise UserError("protect trains agents with Discrete or Box actions, and this one's are MultiDiscrete")
        if ledger.has_removed:
            ledger.check_ids(before.dataset)
            check_still_held(ledger, before.dataset, ())
        own = options.defence_settings(method, ("defense",))
        given = validated(Settings, merged(own)).defense
        defaults = defence_for(given, options.parameters, on_log=True).defaults
        settings = given.model_copy(update=own_keys(given, defaults, {*own}, print)).model_dump(exclude_none=True)
        if options.env and before.table:
            raise UserError("--env gives observations and no raw rows, so it does not go with --preprocess")
        self._before, self.notes = before, []
        self._task = offline_task(options.env, options.step_limit) if options.env else None
        members = (as_flagged(before.dataset) if method == "dp-sgd" else before.dataset).with_copies(before.listed)
        self.spec = Spec("the new agent", members, derived(seed, Stream.PROTECTED_AGENT))
        plain, function = self._plain_trainer(method), function_trainer(before)
        self.protection = {
            "defense": settings,
            "parameters": options.parameters,
            "blueprint": unfitted(plain.blueprint, keep_bounds=bounds_are_declared(plain.blueprint, members)),
            "steps": plain.steps,
            "by_group": bool(members.groups),
            "own_teachers": method == "cross-fit" and bool(function),
        }
        self.trainer = defended.on_log(self.protection, replace(plain, gamma=options.gamma), members, function)
        if before.table:
            if method == "dp-sgd":
                raise UserError(
                    "the transformer of --preprocess is fitted on the members, outside the guarantee of dp-sgd"
                )
            if original.unchecked == KEEPS_ROWS:
                raise UserError(KEEPS_ROWS)
            self.trainer = before.table.around(self.trainer, before.everyone + members)
        changes: Any = {"trainer": self.trainer, "origin": "protected", "references": {"kind": "protected"}}
        self.shadows = replace(before, **changes, just_protected=True)
        if method == "dp-sgd" and members.unit == "episode":
            self.notes.append("The log names no owners, so the guarantee is for one episode: see docs/datasets.md.")
        if original.format not in ("d3rlpy", "ONNX"):
            self.notes.append(f"It is trained with d3rlpy, so it cannot be written in the format of {original.format}.")
        if task := self._task:  # now, so that a wrong --env is found before any training
            player = open_audited(options, before.history.stores[0], makes_an_agent=False)[0]
            best = max(episode.total_reward for episode in members)
            self._return_before = _return(player.fit(task, replace(options.hints, target_return=best)), task)

    def after(self, agent: Entry) -> Plan:
        released: Any = self.trainer.open(agent, self._before.records)
        if self.protection["defense"]["kind"] == "dp-sgd":
            released.contents = []
        return replace(self.shadows, agent=released)

    def cost(self, agent: Entry, before: Results, after: Results) -> tuple[Fields, bool]:
        plan, task = self._before, self._task
        held_out, errors = (
            plan.records.where(~plan.member),
            [audit["utility"]["non_member_error"] for audit in (before, after)],
        )
        cost: Fields = {"action_error": {"before": errors[0], "after": errors[1]}}
        if plan.dataset.rewarded and not plan.table:
            both = {"before": plan.agent, "after": self.trainer.open(agent, plan.records)}
            blueprint, gamma = clone_for(plan.agent.action_space, plan.records), plan.agent.estimator.gamma
            cost["estimated_value"] = {
                name: estimated_value(policy, held_out, blueprint, gamma) for name, policy in both.items()
            }
        if task:
            played = _return(d3.of_model(algos.unpack(agent)).fit(task), task)
            cost["return"] = {"before": self._return_before, "after": played}
            return cost, halfway(_return(RandomAgent(task.action_space, 0), task), **cost["return"])
        actions, discrete = held_out.steps("actions").ravel(), isinstance(plan.agent.action_space, spaces.Discrete)
        always_the_same = 1 - np.bincount(actions.astype(int)).max() / len(actions) if discrete else 1
        return cost, halfway(-always_the_same, -errors[0], -errors[1])

    def write(self, agent: Entry, folder: Path, mark: Mapping[str, Any]) -> tuple[Fields, None]:
        return files.write_d3rlpy(self.trainer, agent, folder, mark), None

    def for_the_ledger(self) -> tuple[Fields, dict[str, str]]:
        dataset, listed, ledger = self._before.dataset, self._before.listed, self._before.history.ledger
        hashes, back = [episode.id for episode in dataset.trajectories], ledger.returned(dataset)
        held_out = [digest for digest, member, left in zip(hashes, listed, back, strict=True) if not (member or left)]
        step = {"inputs": [str(dataset.path)] if dataset.path else [], "held_out": held_out}
        step |= self._before.table.for_the_ledger(dataset) if self._before.table else {}
        step["came_back"] = {"episodes": [*compress(dataset.ids, back)]}  # type: ignore[assignment]
        return step, dict(compress(zip(dataset.ids, hashes, strict=True), listed))

    def _plain_trainer(self, method: str) -> OfflineTrainer:
        """That of an agent which is protected already is the one inside its defence."""
        before = self._before
        if earlier := before.history.ledger.training:
            plain = defended.plain_trainer(earlier, before.agent.training)  # type: ignore[arg-type]
            plain = replace(plain, steps=before.options.train_steps or plain.steps)
        else:
            plain = d3rlpy_trainer(before, self.spec.records)[0]
        if method != "dp-sgd":
            return plain
        blueprint = plain.blueprint
        if blueprint["config"]["type"] not in ENCODERS:
            self.notes.append(f"DP-SGD does not train {blueprint['config']['type']}, so the new agent is cloned.")
            blueprint = clone_for(before.agent.action_space, before.records)
        return replace(plain, blueprint=defended.for_dp(blueprint, self._task))


def _return(agent: Agent, task: Task) -> float:
    starts = Starts([Start("", seed) for seed in range(EPISODES)], task=task)
    return float(roll_out(agent, starts, 1, np.random.default_rng(0), greedy=True)["returns"].mean())
