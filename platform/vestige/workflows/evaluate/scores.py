"""Scores that need no shadows, and the tables of signals that a run's folder keeps."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from vestige.agents.agent import Agent
from vestige.probes.played import signals_in
from vestige.records.trajectories import Trajectories
from vestige.runtime.seeds import stream
from vestige.workflows.evaluate.probing import Probing, probe_here, probes_for
from vestige_analysis.attacks.columns import Columns, signal_columns
from vestige_analysis.attacks.cross_fit import without_shadows
from vestige_analysis.attacks.single_signals import SingleSignals, single_signals, unit_scores
from vestige_analysis.evidence import Evidence
from vestige_analysis.signals import Access, Scores, Signals
from vestige_analysis.stats.controls import owner_means

__all__ = ["SingleSignals", "by_unit", "signal_table", "signals_of_all", "single_scores", "with_cross_fitted"]


def by_unit(scores: Mapping[str, Scores], unit: np.ndarray) -> dict[str, Scores]:
    """`unit` gives each record's, such as its owner."""
    return {name: replace(own, values=owner_means(own.values, unit)) for name, own in scores.items()}


def with_cross_fitted(
    evidence: Evidence, row: int, member: np.ndarray, unit: np.ndarray, seeds: tuple[int, int]
) -> tuple[dict[str, Scores], dict[str, Scores]]:
    """One target's scores by unit and by record, with the attacks that learn from its other records' memberships."""
    target = [*evidence.targets.values()][row]
    scores = {name: replace(own, values=own.values[[row]]) for name, own in evidence.scores.items()}
    inside = owner_means(member[None], unit)[0] == 1
    units = by_unit(scores, unit) | without_shadows(target, unit, inside, stream(*seeds))
    return units, scores | without_shadows(target, np.arange(len(unit)), member, stream(*seeds), together=unit)


def single_scores(
    signals: Columns, member: np.ndarray, unit: np.ndarray, steps: np.ndarray, names: list[str]
) -> SingleSignals:
    return SingleSignals(unit_scores(signals, unit, steps), owner_means(member[None], unit) == 1, names)


def signals_of_all(agent: Agent, target: Signals, log: Trajectories | None, size: int, probing: Probing) -> Columns:
    """The target's single signals, or those of a whole `log` of which it saw a sample of this size.

    The log is probed in parts of that size. Its order is that of the hashes, so each holds both sides.
    """
    if log is None:
        return single_signals(target)
    parts, probes = [], [probes_for(log, [], probing, False)["once"]]
    for places in np.array_split(np.arange(len(log)), -(-len(log) // size)):
        arrays = probe_here(agent, log[places[0] : places[-1] + 1], probes, probing.seed)
        parts.append(single_signals(Signals(logged=True, **vars(signals_in(arrays)))))
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: np.concatenate([part[name] for part in parts]) for name in shared}


def signal_table(evidence: Evidence, records: Any, member: np.ndarray, access: Access = "weights") -> Columns:
    """A row for each agent and record. `member` has a row for each target."""
    signals = [*evidence.targets.values(), *(shadow.signals for shadow in evidence.shadows.values())]
    member = np.vstack([member, *(shadow.member for shadow in evidence.shadows.values())])
    released = [own.limited_to(access) for own in signals]
    return signal_columns([*evidence.targets, *evidence.shadows], records.ids, released, member)
