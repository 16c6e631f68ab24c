"""An audit with no simulator: the agent is asked about logged episodes, and shadows train on parts of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np
from gymnasium import spaces

from vestige.agents.formats import d3
from vestige.agents.outside import NO_MASKS, OutsideAgent
from vestige.agents.wrong_columns import wrong_columns
from vestige.records.log_members import LogMembership, listed_members, log_membership, logged_in
from vestige.records.logs import named, open_dataset
from vestige.records.logs.dataset import Dataset
from vestige.records.logs.time_outs import ending_as_known
from vestige.records.observations import numbers_in
from vestige.records.trajectories import Trajectories
from vestige.runtime.seeds import stream
from vestige.training.trainer import Spec
from vestige.workflows import splits
from vestige.workflows.audit.options import AuditedOptions, Stream
from vestige.workflows.audit.plan import Plan, Scored
from vestige.workflows.audit.shadows import shadow_trainer
from vestige.workflows.evaluate.attacks import ON_LOGS
from vestige.workflows.evaluate.scores import SingleSignals, signals_of_all, single_scores
from vestige.workflows.history.checks import check_newcomers
from vestige.workflows.history.history import History
from vestige_analysis.errors import UserError
from vestige_analysis.evidence import ReleaseEvidence
from vestige_analysis.evidence.logged import LoggedSample, WholeLog, logged_evidence
from vestige_analysis.reports.wording import about_references, about_the_log
from vestige_analysis.results import Fields, Results
from vestige_analysis.signals import Signals
from vestige_analysis.stats.exposure import exposed_steps, exposure_table

ANY_ERROR = 1e9
LISTED = 100  # episodes and steps in the private report
NO_REWARDS = (
    "The agent has a critic, and the log has no rewards, without which the attacks on a critic are weak. "
    "Name them with --column reward=NAME."
)


@dataclass(frozen=True, eq=False)
class OnLog(Plan):
    dataset: Dataset  # the one that holds the members
    listed: list[bool]  # for each of its episodes: whether it is a member
    lists: LogMembership
    references: Fields  # how the shadows are made

    usual_attacks = ON_LOGS

    @cached_property
    def records(self) -> Trajectories:
        return self.lists.records(self.lists.audited)

    @cached_property
    def everyone(self) -> Trajectories:
        return self.lists.records(np.ones(len(self.lists.everyone), bool))

    @property
    def traces(self) -> dict[str, list[str]]:
        return self.everyone.traces

    def specs(self, labels: Sequence[str], records: Trajectories, *path: int) -> list[Spec]:
        lists, rng = self.lists, stream(self.options.seed, *path)
        return splits.in_halves(
            self.everyone, lists.units, lists.audited, lists.counts["members"], labels, rng, records
        )

    @property
    def unit_names(self) -> list[str]:
        names = self.lists.unit_names()
        return [names[unit] for unit in np.unique(self.lists.units[self.lists.audited])]

    def summary(self) -> list[str]:
        first = "{} agent: {members:,} episodes that it trained on, and {non_members:,} others"
        lines = [first.format(self.agent.format, **self.lists.counts), *self.dataset.notes]
        if removed := self.lists.counts.get("removed"):
            lines.append(f"{removed:,} episodes are left out, since a request has removed them or their owner.")
        return [*lines, *about_the_log(self.lists.counts), about_references(self.references, self.shadows)]

    def single_signals(self, target: Signals) -> SingleSignals:
        lists = self.lists
        whole = None if lists.audited.all() else self.everyone
        signals = signals_of_all(self.agent, target, whole, len(self.records), self.probing)
        return single_scores(signals, lists.member, lists.units, self.everyone.lengths, lists.unit_names())

    def release_evidence(self, scored: Scored) -> ReleaseEvidence:
        target = scored.target
        names = {role: self.dataset.names_of(role) for role in ("observation", "action")}
        unchecked = wrong_columns(self.agent, self.records.where(self.member), names) or self.agent.unchecked
        unchecked = unchecked or (NO_REWARDS if target.shows("values") and not self.dataset.rewarded else None)
        sample = LoggedSample(
            self.member,
            self.unit,
            self.records.features(),
            "owner" if self.lists.by_owner else "episode",
            observations=self.records.steps("observations"),
            discrete=not isinstance(self.agent.action_space, spaces.Box),
            names=self.records[0].feature_names(**names),
            split_by_episode=bool(self.lists.counts["owners_on_both_sides"]),
            expected_error=ANY_ERROR if self.just_protected else self.options.expected_error,
        )
        everyone, max_auc = self.everyone, self.options.max_auc
        steps = everyone.steps("observations"), everyone.steps("actions")
        whole = WholeLog(self.lists.member, self.lists.units, everyone.lengths, *steps)
        scores = scored.by_unit, scored.by_record, scored.singles
        return logged_evidence(*scores, sample, whole, target, scored.shadows, self.origin, max_auc, unchecked)

    def described(self) -> Fields:
        return {
            "simulator": None,
            "lists": self.lists.counts,
            "config": {"rollouts": None},
            "references": self.references,
        }

    def private_results(self, scored: Scored, public: Results) -> Fields:
        target, shadows, by_unit, by_record, _ = scored
        sample, (_, firsts, sizes) = self.lists.sample, np.unique(self.unit, return_index=True, return_counts=True)
        names: list[Fields] = [
            {"id": episode.name} | ({"owner": episode.owner} if episode.owner else {}) for episode in sample
        ]
        steps = [names[row.pop("record")] | row for row in exposed_steps(target, shadows, self.member, LISTED)]
        if not self.lists.by_owner:
            return {"records": exposure_table(names, by_unit, self.member[None], public["strongest"]), "steps": steps}
        owners = [{"id": name, "episodes": int(size)} for name, size in zip(self.unit_names, sizes, strict=True)]
        records = exposure_table(owners, by_unit, self.member[None, firsts], public["strongest"])
        episodes = exposure_table(names, by_record, self.member[None], public["by_episode"]["strongest"])
        return {
            "records": records,
            "episodes": [episode for episode in episodes[:LISTED] if episode["member"][0]],
            "steps": steps,
        }


def on_log(options: AuditedOptions, agent: OutsideAgent, history: History) -> OnLog:
    """Whoever has left the agent's line is on neither side, so that no shadow trains on them."""
    sees, ledger = agent.observation_space, history.latest
    width = None if sees is None else numbers_in(sees) // (options.hints.frame_stack or 1)
    dataset = open_dataset(options.dataset, mapping=options.columns, width=width, whole=bool(options.members))
    logs = [ending_as_known(dataset, {*ledger.ids.values(), *ledger.removed("records")})]
    member = listed_members(dataset, Path(options.members)) if options.members else [True] * len(dataset.ids)
    episodes = logged_in(logs[0], member)
    if not options.members:
        logs.append(other := open_dataset(options.held_out, mapping=options.columns, like=dataset))
        _check_alike(dataset, other, named(options.held_out))
        episodes += logged_in(other, [False] * len(other.ids))
    stays = [not back for log in logs for back in ledger.returned(log)]
    lists = log_membership([*compress(episodes, stays)], stream(options.seed, Stream.RECORDS))
    if not all(stays):
        lists.counts["removed"] = stays.count(False)
    whole = [episode.trajectory for episode in episodes]
    agent = d3.with_all_actions(agent, whole) if history.ledger.training else agent
    agent.fit_log(Dataset(dataset.format, whole, dataset.notes), options.hints)
    if options.expected_error is not None and agent.unchecked == NO_MASKS:  # the verdict checks that error
        agent.unchecked = None
    unit = np.unique(lists.units[lists.audited], return_inverse=True)[1]
    listed = [inside and stay for inside, stay in zip(member, stays, strict=False)]
    plan = OnLog(
        options,
        agent,
        history,
        lists.member[lists.audited],
        unit,
        None,
        "none",
        logs[0],
        listed,
        lists,
        {"kind": "none"},
    )
    if not options.shadows:
        return plan
    if ledger.has_removed:
        check_newcomers(ledger, logs[0], listed, options.exact)
    trainer, references = shadow_trainer(plan, plan.specs(["shadow"], plan.records, Stream.SHADOWS)[0].records)
    return replace(plan, trainer=trainer, origin=references["kind"], references=references)


def _check_alike(dataset: Dataset, other: Dataset, origin: str) -> None:
    for name in "observations", "actions":
        own, theirs = (getattr(one.trajectories[0], name).shape[1:] for one in (dataset, other))
        if own != theirs:
            raise UserError(f"the {name} of {origin} have the shape {theirs}, and those of the training data {own}")
    if dataset.rewarded != other.rewarded:
        raise UserError(f"only one of the training data and {origin} has rewards: name them with --column reward=NAME")
