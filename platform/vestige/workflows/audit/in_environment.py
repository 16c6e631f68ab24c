"""An audit in the agent's environment: it plays the records, and the user's function trains any shadows."""

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from vestige.agents.agent import Agent, Arrays, RandomAgent
from vestige.agents.outside import OutsideAgent
from vestige.probes.played import probe_starts, signals_in, without_flat_critic
from vestige.probes.rollouts import roll_out
from vestige.records.masks import WithActionMasks
from vestige.records.members import Membership, lists_seeds, membership, read_list
from vestige.records.starts import Starts
from vestige.records.tasks import open_task, own_task, task_source
from vestige.runtime import plugins
from vestige.runtime.seeds import stream
from vestige.runtime.store import Entry
from vestige.training.own_function import FunctionTrainer
from vestige.training.trainer import Spec, Training
from vestige.workflows.audit.options import Options, Stream
from vestige.workflows.audit.plan import Plan
from vestige.workflows.study.results import pictures
from vestige_analysis.attacks.single_signals import SingleSignals, single_signals, unit_scores
from vestige_analysis.errors import UserError
from vestige_analysis.results import AuditFindings, Fields, Results
from vestige_analysis.signals import LEVELS, Scores, Shadow, Signals
from vestige_analysis.stats.controls import owner_means
from vestige_analysis.stats.exposure import exposure_table
from vestige_analysis.stats.intervals import mean_interval
from vestige_analysis.verdicts.own_agent import Sample, judge_played

ROLLOUTS_SIMULATED, ROLLOUTS = 10, 3
CHECKED_MEMBERS, SLACK = 100, 0.1
NO_MASKS_IN_TASK = "The network takes action masks, and the task has no method `action_masks`, so all are allowed."


@dataclass(frozen=True, eq=False)
class InEnvironment(Plan):
    lists: Membership
    rollouts: int

    usual_attacks = ("calibrated", "calibrated-policy", "calibrated-behaviour")

    def play(self, agent: Agent, starts: Starts, rollouts: int = 1, greedy: bool = False) -> Arrays:
        return roll_out(agent, starts, rollouts, np.random.default_rng(self.options.probe_seed), greedy)

    @property
    def record_ids(self) -> list[str]:
        return self.lists.starts.ids

    @property
    def unit_names(self) -> list[str]:
        starts = self.lists.starts
        firsts = [starts[first] for first in np.unique(self.unit, return_index=True)[1]]
        return [starts.owners.get(start.id) or str(start.file or f"seed {start.seed}") for start in firsts]

    def summary(self) -> list[str]:
        counts = self.lists.counts
        lines = ["{} agent: {members:,} members and {non_members:,} non-members".format(self.agent.format, **counts)]
        lines += [f"Merged with a record of equal content: {counts['merged']:,}"] * bool(counts["merged"])
        return lines + [f"Non-members left out since they equal a member: {counts['shared']:,}"] * bool(
            counts["shared"]
        )

    def probe(self) -> Signals:
        rng = np.random.default_rng(self.options.probe_seed)
        return signals_in(without_flat_critic(probe_starts(self.agent, self.lists.starts, self.rollouts, rng)))

    def signals_of(self, shadow: Entry, target: Signals) -> Signals:
        signals = signals_in(shadow.arrays)
        for level in [level for level in LEVELS if target.shows(level) and not signals.shows(level)]:
            raise UserError(f"the agent shows its {level}, and a shadow does not: --trainer must give its like")
        return signals

    def single_signals(self, target: Signals) -> SingleSignals:
        scores = unit_scores(single_signals(target), self.unit, np.ones(len(self.unit)))
        return SingleSignals(scores, owner_means(self.member[None], self.unit) == 1, self.unit_names)

    def judge(
        self,
        by_unit: Mapping[str, Scores],
        by_record: Mapping[str, Scores],
        singles: SingleSignals,
        target: Signals,
        shadows: Sequence[Shadow],
    ) -> AuditFindings:
        starts = self.lists.starts
        at_random = self.play(RandomAgent(self.agent.action_space, self.options.probe_seed), starts)
        features = np.hstack([starts.features().astype(np.float32), at_random["returns"], at_random["lengths"]])
        noun = "owner" if starts.owners else "map" if starts.task.minigrid else "record"
        sample = Sample(self.member, self.unit, features, noun)
        max_auc, unchecked = self.options.max_auc, self.agent.unchecked
        return judge_played(
            by_unit, singles, sample, target, shadows, self.origin, at_random["returns"], max_auc, unchecked
        )

    def described(self) -> Fields:
        simulator = "compiled" if self.lists.starts.task.family else "gymnasium"
        return {"simulator": simulator, "lists": self.lists.counts, "config": {"rollouts": self.rollouts}}

    def secrets(
        self,
        by_unit: dict[str, Scores],
        by_record: dict[str, Scores],
        target: Signals,
        shadows: Sequence[Shadow],
        public: Results,
    ) -> Fields:
        starts, firsts = self.lists.starts, np.unique(self.unit, return_index=True)[1]
        names: list[Fields] = [
            {"id": str(one.file)} if one.file else {"id": one.id, "seed": one.seed} for one in starts
        ]
        if starts.owners:
            names = [{"id": starts.owners[starts[first].id]} for first in firsts]
        table = exposure_table(names, by_unit, self.member[None, firsts], public["strongest"])
        return {"records": table, "pictures": pictures(table, starts)}


def in_environment(options: Options, agent: OutsideAgent) -> InEnvironment:
    source, wrappers = (
        _source(str(options.env), not lists_seeds(Path(str(options.members))), options.parameters),
        [*map(plugins.pack, options.wrappers)],
    )
    if options.export_policy and not agent.export:
        raise UserError(
            "--export-policy has no format to write for this agent. It takes the critic out of an actor-critic of "
            "Stable-Baselines3, rl-starter-files or Vestige, or one of RLlib without an LSTM or connectors"
        )
    if (of_files := isinstance(source, bytes)) and not options.non_members:
        raise UserError("--non-members is required with a factory: list files like the members, never trained on")
    inside, outside = (read_list(path, of_files) if path else [] for path in (options.members, options.non_members))
    # Where the user says nothing, the agent's format may imply a wrapper and a step limit.
    if agent.wrapper and not wrappers:
        wrappers = [pickle.dumps(agent.wrapper)]
    file, limit = Path(inside[0][0]) if of_files else None, options.step_limit or agent.step_limit
    task = open_task(source, limit, wrappers, file)
    if agent.model.takes_masks:
        with task.make(file) as env:
            agent.masked = env.has_wrapper_attr("action_masks")
        agent.notes += [] if agent.masked else [NO_MASKS_IN_TASK]
    if agent.masked:
        task = open_task(source, limit, [*wrappers, pickle.dumps(WithActionMasks)], file)
    agent.fit(task, options.hints, file)
    lists = membership(task, inside, outside, stream(options.seed, Stream.RECORDS))
    repeats = agent.model.deterministic and "action" in agent.provides and not of_files  # a seed then has one episode
    rollouts = options.rollouts or (1 if repeats else ROLLOUTS_SIMULATED if task.family else ROLLOUTS)
    shadows = _shadows(options, agent, lists, rollouts) if options.train else []
    plan = InEnvironment(
        options, agent, lists.member, lists.unit, shadows, "trainer" if shadows else "none", lists, rollouts
    )
    if options.expected_return is not None:
        _check_return(plan, options.expected_return)
        agent.unchecked = None
    return plan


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


def shadow_specs(lists: Membership, name: str, count: int, rng: np.random.Generator) -> dict[int, Spec]:
    """Each takes as many units as the agent did, in turn from shuffles, so records are members equally often."""
    size, waiting, specs = len(set(lists.unit[lists.member])), list[int](), {}
    for number in range(count):
        if len(waiting) < size:
            waiting = list(dict.fromkeys([*waiting, *rng.permutation(lists.unit.max() + 1)]))
        members, waiting = lists.starts.where(np.isin(lists.unit, waiting[:size])), waiting[size:]
        specs[number] = Spec(name.format(number + 1), members, int(rng.integers(2**31)))
    return specs


def _shadows(
    options: Options, agent: OutsideAgent, lists: Membership, rollouts: int
) -> list[tuple[Training, np.ndarray]]:
    # A space may refer to the user's own module, which a worker cannot import.
    pool = replace(lists.starts, task=replace(lists.starts.task, observation_space=None, action_space=None))
    specs = shadow_specs(
        replace(lists, starts=pool), "shadow {}", options.shadows, stream(options.seed, Stream.SHADOWS)
    )
    files = [one.file.read_bytes() for one in pool if one.file]
    trainer = FunctionTrainer(
        plugins.pack(str(options.train)),
        pool,
        files,
        rollouts,
        agent.hints_for_its_like(options.hints),
        agent.estimator.gae_lambda,
    )
    return [(job, trainer.member(specs[number])) for number, job in trainer.jobs(specs).items()]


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
