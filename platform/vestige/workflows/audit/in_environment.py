"""An audit in the agent's environment, where it plays the records."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from vestige.agents.agent import Agent, Arrays, RandomAgent
from vestige.agents.formats import stored
from vestige.agents.outside import OutsideAgent
from vestige.agents.rollouts import roll_out
from vestige.records.masks import WithActionMasks
from vestige.records.members import Listed, Membership, lists_seeds, membership, read_list
from vestige.records.starts import Starts
from vestige.records.tasks import Task, open_task, own_task, task_source, with_array_observations
from vestige.runtime import plugins
from vestige.runtime.seeds import derived, stream
from vestige.training.function import FunctionTrainer
from vestige.training.ppo.trainer import PPOTrainer
from vestige.training.trainer import Spec, Trainer
from vestige.workflows import defended, splits
from vestige.workflows.audit.options import AuditedOptions, Stream
from vestige.workflows.audit.plan import Plan, Scored
from vestige.workflows.evaluate.attacks import AS_THEY_STAND, ON_MAPS
from vestige.workflows.evaluate.probing import Probing
from vestige.workflows.evaluate.scores import SingleSignals, signals_of_all, single_scores
from vestige.workflows.history.history import History
from vestige.workflows.history.ledger import Ledger
from vestige.workflows.study.results import pictures
from vestige_analysis.errors import UserError
from vestige_analysis.evidence import ReleaseEvidence
from vestige_analysis.evidence.played import Origin, Sample, played_evidence
from vestige_analysis.results import Fields, Results
from vestige_analysis.signals import Signals
from vestige_analysis.stats.exposure import exposure_table
from vestige_analysis.stats.intervals import mean_interval

ROLLOUTS_SIMULATED, ROLLOUTS = 10, 3
CHECKED_MEMBERS, SLACK = 100, 0.1
NO_MASKS_IN_TASK = "The network takes action masks, and the task has no method `action_masks`, so all are allowed."


@dataclass(frozen=True, eq=False)
class InEnvironment(Plan):
    lists: Membership
    rollouts: int

    usual_attacks = ON_MAPS

    def play(self, agent: Agent, starts: Starts, rollouts: int = 1, greedy: bool = False) -> Arrays:
        return roll_out(
            agent, starts, rollouts, np.random.default_rng(derived(self.options.seed, Stream.PROBE)), greedy
        )

    @property
    def records(self) -> Starts:
        return self.lists.starts

    @property
    def traces(self) -> dict[str, list[str]]:
        return self.records.traces

    @property
    def probing(self) -> Probing:
        return replace(super().probing, rollouts=self.rollouts)

    def specs(self, labels: Sequence[str], records: Starts, *path: int) -> list[Spec]:
        size = len({*self.unit[self.member]})
        return splits.in_turns(self.unit, size, labels, stream(self.options.seed, *path), records)

    @property
    def unit_names(self) -> list[str]:
        starts = self.lists.starts
        firsts = [starts[first] for first in np.unique(self.unit, return_index=True)[1]]
        return [starts.owners.get(start.id) or str(start.file or f"seed {start.seed}") for start in firsts]

    def summary(self) -> list[str]:
        counts = self.lists.counts
        lines = ["{} agent: {members:,} members and {non_members:,} non-members".format(self.agent.format, **counts)]
        told = {
            "merged": "Merged with a record of equal content",
            "shared": "Non-members left out since they equal a member",
            "removed": "Left out since a request has removed them",
        }
        return lines + [f"{text}: {counts[key]:,}" for key, text in told.items() if counts.get(key)]

    def single_signals(self, target: Signals) -> SingleSignals:
        signals = signals_of_all(self.agent, target, None, 0, self.probing)
        return single_scores(signals, self.member, self.unit, np.ones(len(self.unit)), self.unit_names)

    def release_evidence(self, scored: Scored) -> ReleaseEvidence:
        starts, seed = self.records, derived(self.options.seed, Stream.PROBE)
        at_random = self.play(RandomAgent(self.agent.action_space, seed), starts)
        features = np.hstack([starts.features().astype(np.float32), at_random["returns"], at_random["lengths"]])
        noun = "owner" if starts.owners else "map" if starts.task.minigrid else "record"
        found = scored.by_unit, scored.singles, Sample(self.member, self.unit, features, noun), scored.target
        limit, unchecked = self.options.max_auc, self.agent.unchecked
        return played_evidence(*found, scored.shadows, self.origin, at_random["returns"], limit, unchecked)

    def described(self) -> Fields:
        simulator = "compiled" if self.lists.starts.task.family else "gymnasium"
        return {"simulator": simulator, "lists": self.lists.counts, "config": {"rollouts": self.rollouts}}

    def private_results(self, scored: Scored, public: Results) -> Fields:
        starts, firsts = self.lists.starts, np.unique(self.unit, return_index=True)[1]
        names: list[Fields] = [
            {"id": str(start.file)} if start.file else {"id": start.id, "seed": start.seed} for start in starts
        ]
        if starts.owners:
            names = [{"id": starts.owners[starts[first].id]} for first in firsts]
        table = exposure_table(names, scored.by_unit, self.member[None, firsts], public["strongest"])
        return {"records": table, "pictures": pictures(table, starts)}


def in_environment(
    options: AuditedOptions, agent: OutsideAgent, history: History, leaving_out: Ledger | None = None
) -> InEnvironment:
    """The records that a ledger has removed are on neither side. By default it is the latest of the agent's line."""
    source = _source(str(options.env), not lists_seeds(Path(options.members)), options.parameters)
    if (of_files := isinstance(source, bytes)) and not options.non_members:
        raise UserError("--non-members is required with a factory: list files like the members, never trained on")
    inside, outside = (
        read_list(Path(path), of_files) if path else [] for path in (options.members, options.non_members)
    )
    task = _fitted(options, agent, history, source, Path(inside[0][0]) if of_files else None)
    lists = _without_the_removed(task, inside, outside, leaving_out or history.latest, options.seed)
    repeats = agent.model.deterministic and "action" in agent.provides and not of_files  # a seed then has one episode
    rollouts = options.rollouts or (1 if repeats else ROLLOUTS_SIMULATED if task.family else ROLLOUTS)
    trainer, origin = _trainer(options, agent, history, lists) if options.shadows else (None, "none")
    plan = InEnvironment(options, agent, history, lists.member, lists.unit, trainer, origin, lists, rollouts)
    if options.expected_return is not None:
        _check_return(plan, options.expected_return)
        agent.unchecked = None
    return plan


def function_trainer(options: AuditedOptions, agent: OutsideAgent, starts: Starts) -> FunctionTrainer:
    files = {start.id: start.file.read_bytes() for start in starts if start.file}
    hints, gae_lambda = agent.hints_for_its_like(options.hints), agent.estimator.gae_lambda
    return FunctionTrainer(plugins.pack(options.train), hints, files=files, gae_lambda=gae_lambda)


def _fitted(
    options: AuditedOptions, agent: OutsideAgent, history: History, source: EnvSpec | bytes, file: Path | None
) -> Task:
    """The task, which the agent is then ready to play. Its format or its history may imply a wrapper and a limit."""
    wrappers, limit = [*map(plugins.pack, options.wrappers)], options.step_limit or agent.step_limit
    if agent.wrapper and not wrappers:
        wrappers = [pickle.dumps(agent.wrapper)]
    task = open_task(source, limit, wrappers, file)
    if history.ledger.training and not isinstance(task.observation_space, gym.spaces.Box):
        task = open_task(source, limit, [*wrappers, pickle.dumps(with_array_observations)], file)
    if agent.model.takes_masks:
        with task.make(file) as env:
            agent.masked = env.has_wrapper_attr("action_masks")
        agent.notes += [] if agent.masked else [NO_MASKS_IN_TASK]
    if agent.masked:
        task = open_task(source, limit, [*wrappers, pickle.dumps(WithActionMasks)], file)
    agent.fit(task, options.hints, file)
    return task


def _without_the_removed(task: Task, inside: Listed, outside: Listed, ledger: Ledger, seed: int) -> Membership:
    """No shadow may train on them, also where the agent itself still holds them."""
    staying = [[row for row in rows if not ledger.has_left(*row)] for rows in (inside, outside)]
    lists = membership(task, staying[0], staying[1], stream(seed, Stream.RECORDS), ledger.gone)
    if removed := len(inside + outside) - sum(map(len, staying)) + lists.counts.pop("barred"):
        lists.counts["removed"] = removed
    return lists


def _trainer(
    options: AuditedOptions, agent: OutsideAgent, history: History, lists: Membership
) -> tuple[Trainer | None, Origin]:
    """PPO takes minutes to train, so a stored agent gets shadows only for an attack or signal that was asked for."""
    training = history.ledger.training
    if training and defended.may_run(history, options.trust_pickle):
        members = defended.for_ppo(lists.starts.where(lists.member))
        protected = defended.on_maps(training, members, len(lists.starts))  # type: ignore[arg-type]
        return replace(protected, keeps_agents=False), "protected"
    if options.train:
        return function_trainer(options, agent, lists.starts), "trainer"
    if isinstance(agent.model, stored.Stored) and ({*options.attacks} - {*AS_THEY_STAND} or options.signals):
        return PPOTrainer(agent.model.module.model_config["recipe"], keeps_agents=False), "config"
    return None, "none"


def _source(name: str, of_files: bool, parameters: plugins.Parameters) -> EnvSpec | bytes:
    """A registered task, a class or function that makes one, or a factory that makes one from each file."""
    module, _, attribute = name.rpartition(":")
    if not of_files and (plugins.short_name(name) in parameters or name in plugins.installed("task")):
        return cast(EnvSpec, task_source(name, parameters))
    if module and attribute.isidentifier():
        return (
            plugins.pack(name)
            if of_files or not plugins.needs_no_argument(plugins.load(name))
            else own_task(plugins.pack(name))
        )
    if module:  # it registers the task
        plugins.load(f"{module}:__name__")
    try:
        return gym.spec(attribute)
    except gym.error.Error as error:
        raise UserError(f"--env {name}: {error}") from None


def _check_return(plan: InEnvironment, expected: float) -> None:
    """The user's figure may come from sampled actions or from greedy ones, so either will do."""
    members, means = plan.lists.starts.where(plan.lists.member)[:CHECKED_MEMBERS], []
    for greedy in False, True:
        returns = plan.play(plan.agent, members, plan.rollouts, greedy)["returns"]
        if mean_interval(returns.reshape(1, -1))[1] >= expected - SLACK * abs(expected):
            return
        means.append(returns.mean())
    raise UserError(
        "the agent returns {:.4g} on its members ({:.4g} if greedy), and --expected-return is {:g}. It may be "
        "loaded or fed wrongly: check --members, --env, --wrapper, --vecnormalize and --step-limit".format(
            *means, expected
        )
    )
