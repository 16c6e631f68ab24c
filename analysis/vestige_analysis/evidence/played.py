"""The evidence on one agent whose members and non-members a user has listed, with the controls that such lists need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import stats

from vestige_analysis.attacks.single_signals import SingleSignals
from vestige_analysis.evidence import TOLERATED_AUC, ReleaseEvidence
from vestige_analysis.results.release import Returns
from vestige_analysis.signals import Scores, Shadow, Signals
from vestige_analysis.stats.controls import agent_free_control, owner_means

# How the shadows were made: by the user's function, from the agent's config, as clones of a log with usual layers or
# with the agent's own, or with its defence.
Origin = Literal["none", "trainer", "config", "clones", "layers", "protected"]
LOOSER = 0.1  # by this share, shadows may fit their members less tightly than the agent fits its own
BETTER_SHADOWS: dict[Origin, str] = {
    "trainer": "Check that --trainer trains as the agent was trained, and for as long.",
    "config": "Raise --train-steps to as many updates as the agent had.",
    "clones": "Pass --trainer, so that they are trained as the agent was, or raise --train-steps.",
    "layers": "Pass --trainer, so that they are trained as the agent was, or raise --train-steps.",
    "protected": "They were trained just as the agent was, so train for longer or weaken the defence.",
}
WEAK_SHADOWS = "Attacks that learn from such shadows may miss a leak."


@dataclass(frozen=True, eq=False)
class Sample:
    """A row for each record. The records of one unit, such as an owner, are all members or all not."""

    member: np.ndarray
    unit: np.ndarray
    features: np.ndarray
    noun: str  # for a unit

    @property
    def inside(self) -> np.ndarray:
        return self.means(self.member[None])[0] == 1

    def means(self, rows: np.ndarray) -> np.ndarray:
        return owner_means(rows, self.unit)


def played_evidence(
    scores: Mapping[str, Scores],
    singles: SingleSignals,
    sample: Sample,
    target: Signals,
    shadows: Sequence[Shadow],
    origin: Origin,
    random_returns: np.ndarray,
    max_auc: float | None,
    unchecked: str | None,
) -> ReleaseEvidence:
    """For an agent that played its records. `unchecked` says why it may be fed wrongly."""
    inside = sample.inside[None]
    control, doubt = agent_free_control(sample.means(sample.features.T).T, inside)
    on_their_own = [shadow.signals.returns[shadow.member].mean() for shadow in shadows]
    utility: Returns = {
        "member_return": float(target.returns[sample.member].mean()),
        "non_member_return": float(target.returns[~sample.member].mean()),
        "random_return": float(random_returns[sample.member].mean()),
        "shadow_return": float(np.mean(on_their_own)) if shadows else None,
    }
    return ReleaseEvidence(
        scores,
        inside,
        max_auc or TOLERATED_AUC,
        doubt=doubt,
        unfit=_unfit(target, shadows, origin, sample.member, random_returns) or unchecked,
        controls=control["surest"],
        single_signals=(singles.scores, singles.member) if singles.scores else None,
        access=target.access,
        noun=sample.noun,
        gated=bool(max_auc),
        measures={"agent_free_control": control, "utility": utility},
    )


def _unfit(
    target: Signals, shadows: Sequence[Shadow], origin: Origin, member: np.ndarray, random_returns: np.ndarray
) -> str | None:
    if not _learned(target, member, random_returns):
        if origin == "protected":
            return "On its members the agent does no better than random actions, so finding nothing shows nothing."
        return (
            "On the listed members the agent does no better than random actions, so the attacks say nothing. Check "
            "first that the list is what it trained on: an agent that learned other seeds or files may fail on these. "
            "If it is, the agent is loaded or fed wrongly, or it did not learn the task."
        )
    if not all(_learned(shadow.signals, shadow.member, random_returns) for shadow in shadows):
        return f"A shadow does no better than random actions. {BETTER_SHADOWS[origin]}"
    if not shadows or origin == "protected":
        return None
    own = _gains(target, member, random_returns)
    theirs = np.array([_gains(shadow.signals, shadow.member, random_returns).mean() for shadow in shadows])
    if (1 - LOOSER) * own.mean() - theirs.mean() > 2 * np.hypot(stats.sem(own), stats.sem(theirs)):
        return (
            f"On their own members the shadows beat random actions by {theirs.mean():.3g}, and the agent by "
            f"{own.mean():.3g}. {WEAK_SHADOWS} {BETTER_SHADOWS[origin]}"
        )
    return None


def _gains(signals: Signals, member: np.ndarray, random_returns: np.ndarray) -> np.ndarray:
    return (signals.returns.mean(1) - random_returns.mean(1))[member]


def _learned(signals: Signals, member: np.ndarray, random_returns: np.ndarray) -> bool:
    gain = _gains(signals, member, random_returns)
    return bool(gain.mean() > 2 * (stats.sem(gain) if len(gain) > 1 else 0))
