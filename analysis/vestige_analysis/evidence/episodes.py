"""The evidence on removing episodes from one agent. docs/deletion-evidence.md has the method.

A request's episodes are no random sample. So each is held against references that never saw it, or the whole request
against held-out episodes that cannot be told from it without the agent.
"""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any

import numpy as np
from scipy import stats

from vestige_analysis.attacks.alignment import Alignment, LoggedSteps, StepAnswers
from vestige_analysis.evidence import FALSE_ALARMS, MARGIN, TOLERATED_LOSS, DeletionEvidence, removed
from vestige_analysis.evidence.person import OF_THE_POLICY, Person, person_findings
from vestige_analysis.evidence.removed import ByTest
from vestige_analysis.results import Fields, Mean, Results
from vestige_analysis.results.deletion import Agreement, DeletionMeasures, Reach, WithOriginal
from vestige_analysis.stats import intervals
from vestige_analysis.stats.controls import agent_free_control, owner_means

LEAST_AGREEMENT = 0.8  # where the only reference is a short training, and so a low bar
FEWEST_UNITS = 5  # on each side of a held-out audit
TWO_READINGS = (
    "The attack {} stands out. That is either a trace of the removed episodes, or the agent fits the retained ones "
    "unlike the references do. An audit with --held-out tells the two apart."
)


def reach(forgotten: int, references: int, held_out: int) -> Reach:
    """Which verdicts the sizes allow, and how many episodes `not-detectable` would take."""
    if held_out:
        spread, quantile = np.sqrt((1 / forgotten + 1 / held_out) / 12), stats.norm.isf(FALSE_ALARMS / 2)
        detects = min(forgotten, held_out) >= FEWEST_UNITS
    else:
        count, detects = max(references, 2), references > 0
        spread, quantile = np.sqrt((1 + 1 / count) / 12 / max(forgotten, 1)), stats.t.isf(FALSE_ALARMS / 2, count - 1)
    width = float(quantile * spread)
    needed = ceil(forgotten * (2 * width / MARGIN) ** 2)  # to be cleared about as often as not, or more
    return {"still-detectable": detects, "not-detectable": detects and width < MARGIN, "episodes_needed": needed}


def episode_evidence(
    episodes: LoggedSteps,
    suspects: Mapping[Any, StepAnswers],
    references: Sequence[StepAnswers],
    attacked: Mapping[str | int, ByTest] | None = None,
    matched: tuple[np.ndarray, np.ndarray] | None = None,
    returns: Mapping[str, np.ndarray] | None = None,
    kept_value: bool = False,
    person: Person | None = None,
) -> DeletionEvidence:
    """`suspects` are the "original" and the "unlearned" agent. Without references, only their utility is measured.

    `attacked` holds the scores of further attacks, for each suspect and for each reference by its number.
    `matched` holds the unit and the features of each forgotten and held-out episode.
    `kept_value` says that a scaler of the unlearned agent holds a number that only a removed episode has.
    `person` holds the further evidence of a request for one owner.
    """
    original, unlearned, attacked = suspects["original"], suspects["unlearned"], attacked or {}
    agrees = agreement(episodes, original, unlearned)
    references_agree = min((agreement(episodes, original, reference) for reference in references), default=0)
    utility: Agreement = {
        "agreement": max(agrees, 0.0),
        "reference_agreement": max(references_agree, 0.0) if references else None,
        "returns": {name: _mean(own) for name, own in returns.items()} if returns else None,
    }
    measures: DeletionMeasures = {"audit": None, "utility": utility}
    measures["with_original"] = _with_original(episodes, original, unlearned) if episodes.forgotten else None
    if not references:
        return DeletionEvidence(doubt="No audit was run.", measures=measures)
    alignment, doubt = Alignment(episodes, references, original.keys() & unlearned.keys()), None
    scores = {who: {**alignment.scores(own), **attacked.get(who, {})} for who, own in suspects.items()}
    if matched:
        found, doubt = _against_held_out(episodes, scores, *matched)
    else:
        null = [
            {**alignment.scores(reference, without=n), **attacked.get(n, {})} for n, reference in enumerate(references)
        ]
        found = removed.against_references(scores, null)
    audit = removed.in_clearest_view(found, OF_THE_POLICY)
    # Against references, a further attack sets the removed episodes beside the retained ones, which has two readings.
    detections = removed.detections(audit)
    sure = [name for name in detections if matched or name not in attacked.get("unlearned", ())]
    needed = max(references_agree - TOLERATED_LOSS, LEAST_AGREEMENT if matched else 0)
    measures["audit"] = audit
    if person:
        measures["person"] = person_findings(person)
    return DeletionEvidence(
        doubt=doubt,
        detected_by=next(iter(sure), None),
        original_detected=removed.shows_the_original(audit),
        obstacle=TWO_READINGS.format(detections[0]) if detections else _broken(utility["returns"], agrees, needed),
        excess=removed.excess(audit),
        kept_value=kept_value,
        person=measures.get("person"),
        measures=measures,
    )


def _with_original(episodes: LoggedSteps, original: StepAnswers, unlearned: StepAnswers) -> WithOriginal:
    """Whoever holds both agents looks for the episodes whose fit fell (Chen et al. 2021), and needs no reference."""
    acts = "probabilities" if "probabilities" in original.keys() & unlearned.keys() else "actions"
    before, after = (
        episodes.sums(((one[acts] - episodes.actions) ** 2).sum(1)) + 1e-9 for one in (original, unlearned)
    )
    fall = np.log(after / before)
    return {"auc": float((np.sign(fall[: episodes.forgotten, None] - fall[episodes.audited :]).mean() + 1) / 2)}


def agreement(episodes: LoggedSteps, first: StepAnswers, second: StepAnswers) -> float:
    """On retained steps: the share of equal actions, or if continuous the share of their variance that is matched.

    The second is R², which is negative for an agent that matches none of it. The record then says 0.
    """
    one, other = (answers["actions"][episodes.retained_steps] for answers in (first, second))
    if episodes.discrete:
        return float((one.argmax(1) == other.argmax(1)).mean())
    return float(1 - ((one - other) ** 2).mean() / max(one.var(0).mean(), 1e-9))


def _mean(returns: np.ndarray) -> Mean:
    return {"mean": float(returns.mean()), "interval": list(intervals.mean_interval(returns[None]))}


def _against_held_out(
    episodes: LoggedSteps, suspects: Mapping[str, ByTest], unit: np.ndarray, features: np.ndarray
) -> tuple[Fields, str | None]:
    member = owner_means((np.arange(episodes.audited) < episodes.forgotten)[None], unit) == 1
    fewest = min(member.sum(), (~member).sum())
    found: Fields = {}
    for who, own in suspects.items():
        aucs = {name: intervals.auc(owner_means(scores[None], unit), member) for name, scores in own.items()}
        found[who] = {"views": removed.against_unseen(aucs)}
    control = None
    doubt: str | None = f"A comparison with held-out episodes takes at least {FEWEST_UNITS} on each side."
    if fewest >= FEWEST_UNITS:
        control, differs = agent_free_control(owner_means(features.T, unit).T, member)
        doubt = differs and (
            f"The forgotten and the held-out episodes can be told apart without any agent (AUC {control['auc']:.2f}), "
            "so a difference would prove nothing."
        )
    return found | {"against": "held-out", "by_owner": member.size < len(unit), "agent_free_control": control}, doubt


def _broken(returns: Results | None, agrees: float, needed: float) -> str | None:
    if returns:
        return removed.lost_return(returns["unlearned"]["mean"], returns["original"]["mean"], TOLERATED_LOSS)
    if agrees < needed:
        return "Nothing was detected, but it acts too little like the original: it may be broken."
    return None


def among_members(scores: np.ndarray, count: int, member: np.ndarray) -> np.ndarray:
    """Each removed episode's rank among the agent's own members, scaled like the other tests to a spread of 1."""
    return np.sign(scores[:count, None] - scores[member]).mean(1) * np.sqrt(3)
