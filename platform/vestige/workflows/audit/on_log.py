"""An audit with no simulator: the agent is asked about logged episodes, and reference agents train on parts of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gymnasium import spaces

from vestige.agents.agent import Arrays
from vestige.agents.formats import d3
from vestige.agents.outside import NO_MASKS, OutsideAgent
from vestige.probes.log_signals import logged_signals, probe_log
from vestige.probes.logged import log_signals
from vestige.probes.wrong_columns import wrong_columns
from vestige.records.log_members import LogMembership, listed_members, log_membership, logged_in
from vestige.records.logs import open_dataset
from vestige.records.logs.dataset import Dataset
from vestige.records.observations import numbers_in
from vestige.records.trajectories import Trajectories
from vestige.runtime.seeds import stream
from vestige.runtime.store import Entry
from vestige.workflows.attacks import ON_LOGS
from vestige.workflows.audit.options import Options, Stream
from vestige.workflows.audit.plan import Plan
from vestige.workflows.audit.references import plan_references
from vestige_analysis.attacks.columns import Columns
from vestige_analysis.attacks.single_signals import SingleSignals, single_signals, unit_scores
from vestige_analysis.errors import UserError
from vestige_analysis.reports.wording import about_references, about_the_log
from vestige_analysis.results import AuditFindings, Fields, Results
from vestige_analysis.signals import Scores, Shadow, Signals
from vestige_analysis.stats.controls import owner_means
from vestige_analysis.stats.exposure import exposed_steps, exposure_table
from vestige_analysis.verdicts.logs import LoggedSample, WholeLog, judge_logged

LISTED = 100  # episodes and steps in the private report
NO_REWARDS = (
    "The agent has a critic, and the log has no rewards, without which the attacks on a critic are weak. "
    "Name them with --column reward=NAME."
)


@dataclass(frozen=True, eq=False)
class OnLog(Plan):
    dataset: Dataset  # the one that holds the members
    lists: LogMembership
    references: Fields

    usual_attacks = ON_LOGS

    @cached_property
    def pool(self) -> Trajectories:
        return self.lists.records(self.lists.audited)

    @cached_property
    def log(self) -> Signals:
        return log_signals(self.pool, isinstance(self.agent.action_space, spaces.Discrete), self.agent.estimator.gamma)

    @property
    def record_ids(self) -> list[str]:
        return self.pool.ids

    @property
    def unit_names(self) -> list[str]:
        names = self.lists.unit_names()
        return [names[unit] for unit in np.unique(self.lists.units[self.lists.audited])]

    def summary(self) -> list[str]:
        first = "{} agent: {members:,} episodes that it trained on, and {non_members:,} others"
        lines = [first.format(self.agent.format, **self.lists.counts), *self.dataset.notes]
        return [*lines, *about_the_log(self.lists.counts), about_references(self.references, len(self.shadows))]

    def probe(self) -> Signals:
        return self._signals(probe_log(self.agent, self.pool, self.options.probe_seed))

    def signals_of(self, shadow: Entry, target: Signals) -> Signals:
        if self.options.train:
            return self._signals(dict(shadow.arrays))
        agent = d3.of_entry(shadow, self.pool, self.options.gamma)
        return self._signals(probe_log(agent, self.pool, self.options.probe_seed))

    def single_signals(self, target: Signals) -> SingleSignals:
        lists, everyone = self.lists, self._everyone
        signals = single_signals(target) if lists.audited.all() else self._signals_in_parts(everyone)
        inside = owner_means(lists.member[None], lists.units) == 1
        return SingleSignals(unit_scores(signals, lists.units, everyone.lengths), inside, lists.unit_names())

    @cached_property
    def _everyone(self) -> Trajectories:
        return self.lists.records(np.ones(len(self.lists.everyone), bool))

    def _signals_in_parts(self, episodes: Trajectories) -> Columns:
        """No part is larger than the sample. Their order is that of the hashes, so each holds both sides."""
        parts = []
        for places in np.array_split(np.arange(len(episodes)), -(-len(episodes) // len(self.pool))):
            arrays = probe_log(self.agent, episodes[places[0] : places[-1] + 1], self.options.probe_seed)
            parts.append(single_signals(logged_signals(Signals(logged=True), arrays)))
        shared = [name for name in parts[0] if all(name in part for part in parts)]
        return {name: np.concatenate([part[name] for part in parts]) for name in shared}

    def judge(
        self,
        by_unit: Mapping[str, Scores],
        by_record: Mapping[str, Scores],
        singles: SingleSignals,
        target: Signals,
        shadows: Sequence[Shadow],
    ) -> AuditFindings:
        names = {role: self.dataset.names_of(role) for role in ("observation", "action")}
        unchecked = wrong_columns(self.agent, self.pool.where(self.member), names) or self.agent.unchecked
        unchecked = unchecked or (NO_REWARDS if target.shows("values") and not self.dataset.rewarded else None)
        sample = LoggedSample(
            self.member,
            self.unit,
            self.pool.features(),
            "owner" if self.lists.by_owner else "episode",
            observations=self.pool.steps("observations"),
            discrete=not isinstance(self.agent.action_space, spaces.Box),
            names=self.pool[0].feature_names(**names),
            split_by_episode=bool(self.lists.counts["owners_on_both_sides"]),
            expected_error=self.options.expected_error,
        )
        everyone, max_auc = self._everyone, self.options.max_auc
        steps = everyone.steps("observations"), everyone.steps("actions")
        whole = WholeLog(self.lists.member, self.lists.units, everyone.lengths, *steps)
        return judge_logged(
            by_unit, by_record, singles, sample, whole, target, shadows, self.origin, max_auc, unchecked
        )

    def described(self) -> Fields:
        return {
            "simulator": None,
            "lists": self.lists.counts,
            "config": {"rollouts": None},
            "references": self.references,
        }

    def secrets(
        self,
        by_unit: dict[str, Scores],
        by_record: dict[str, Scores],
        target: Signals,
        shadows: Sequence[Shadow],
        public: Results,
    ) -> Fields:
        sample, (_, firsts, sizes) = self.lists.sample, np.unique(self.unit, return_index=True, return_counts=True)
        names: list[Fields] = [{"id": one.name} | ({"owner": one.owner} if one.owner else {}) for one in sample]
        steps = [names[row.pop("record")] | row for row in exposed_steps(target, shadows, self.member, LISTED)]
        if not self.lists.by_owner:
            return {"records": exposure_table(names, by_unit, self.member[None], public["strongest"]), "steps": steps}
        owners = [{"id": name, "episodes": int(size)} for name, size in zip(self.unit_names, sizes, strict=True)]
        records = exposure_table(owners, by_unit, self.member[None, firsts], public["strongest"])
        episodes = exposure_table(names, by_record, self.member[None], public["by_episode"]["strongest"])
        return {"records": records, "episodes": [one for one in episodes[:LISTED] if one["member"][0]], "steps": steps}

    def _signals(self, arrays: Arrays) -> Signals:
        return logged_signals(self.log, arrays)


def on_log(options: Options, agent: OutsideAgent) -> OnLog:
    sees = agent.observation_space
    width = None if sees is None else numbers_in(sees) // (options.hints.frame_stack or 1)
    dataset = open_dataset(str(options.dataset), mapping=options.columns, width=width, whole=bool(options.members))
    if options.members:
        episodes, whole = logged_in(dataset, listed_members(dataset, options.members)), dataset.trajectories
    else:
        other = open_dataset(str(options.held_out), mapping=options.columns, like=dataset)
        _check_alike(dataset, other, str(options.held_out))
        episodes = logged_in(dataset, [True] * len(dataset.ids)) + logged_in(other, [False] * len(other.ids))
        whole = dataset.trajectories + other.trajectories
    lists = log_membership(episodes, stream(options.seed, Stream.RECORDS))
    agent.fit_log(Dataset(dataset.format, whole, dataset.notes), options.hints)
    if options.expected_error is not None and agent.unchecked == NO_MASKS:  # the verdict checks that error
        agent.unchecked = None
    shadows, references = plan_references(options, agent, lists)
    member = lists.member[lists.audited]
    unit = np.unique(lists.units[lists.audited], return_inverse=True)[1]
    return OnLog(options, agent, member, unit, shadows, references["kind"], dataset, lists, references)


def _check_alike(dataset: Dataset, other: Dataset, origin: str) -> None:
    for name in "observations", "actions":
        own, theirs = (getattr(one.trajectories[0], name).shape[1:] for one in (dataset, other))
        if own != theirs:
            raise UserError(f"the {name} of {origin} have the shape {theirs}, and those of the training data {own}")
    if dataset.rewarded != other.rewarded:
        raise UserError(f"only one of the training data and {origin} has rewards: name them with --column reward=NAME")
