"""The verdict on one deletion from one agent. docs/forget.md has the method.

A request's episodes are no random sample. So each is held against references that never saw it, or the whole request
against held-out episodes that cannot be told from it without the agent.
"""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any

import numpy as np
from scipy import stats

from vestige_analysis.attacks.alignment import Alignment, LoggedSteps, StepAnswers
from vestige_analysis.results import DeletionFindings, Fields
from vestige_analysis.stats import intervals
from vestige_analysis.stats.controls import agent_free_control, owner_means
from vestige_analysis.verdicts import deletion
from vestige_analysis.verdicts.deletion import MARGIN, TOLERATED_LOSS
from vestige_analysis.verdicts.person import OF_THE_POLICY, Person, judge_person
from vestige_analysis.verdicts.release import FALSE_ALARMS

ByTest = Mapping[str, np.ndarray]  # a score for each audited episode
LEAST_AGREEMENT = 0.8  # where the only reference is a short training, and so a low bar
EXTREME_SHARE = 0.01
FEWEST_UNITS = 5  # on each side of a held-out audit
TWO_READINGS = (
    "The attack {} stands out. That is either a trace of the removed episodes, or the agent fits the retained ones "
    "unlike the references do. An audit with --held-out tells the two apart."
)


def reach(forgotten: int, references: int, held_out: int) -> Fields:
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


def judge_request(
    episodes: LoggedSteps,
    suspects: Mapping[Any, StepAnswers],
    references: Sequence[StepAnswers],
    attacked: Mapping[str | int, ByTest] | None = None,
    matched: tuple[np.ndarray, np.ndarray] | None = None,
    returns: Mapping[str, np.ndarray] | None = None,
    kept_value: bool = False,
    person: Person | None = None,
) -> DeletionFindings:
    """`suspects` are the "original" and the "unlearned" agent. Without references, only their utility is measured.

    `attacked` holds the scores of further attacks, for each suspect and for each reference by its number.
    `matched` holds the unit and the features of each forgotten and held-out episode.
    `kept_value` says that a scaler of the unlearned agent holds a number that only a removed episode has.
    `person` holds the further evidence of a request for one owner.
    """
    original, unlearned, attacked = suspects["original"], suspects["unlearned"], attacked or {}
    agrees = agreement(episodes, original, unlearned)
    references_agree = min((agreement(episodes, original, reference) for reference in references), default=0)
    utility: Fields = {
        "agreement": max(agrees, 0.0),
        "reference_agreement": max(references_agree, 0.0) if references else None,
        "returns": {name: _mean(own) for name, own in returns.items()} if returns else None,
    }
    found: DeletionFindings = {
        "verdict": "inconclusive",
        "reason": "No audit was run.",
        "audit": None,
        "utility": utility,
    }
    found["with_original"] = _with_original(episodes, original, unlearned) if episodes.forgotten else None
    if not references:
        return found
    alignment, doubt = Alignment(episodes, references, original.keys() & unlearned.keys()), None
    scores = {who: {**alignment.scores(own), **attacked.get(who, {})} for who, own in suspects.items()}
    if matched:
        audit, doubt = _against_held_out(episodes, scores, *matched)
    else:
        null = [{**alignment.scores(one, without=n), **attacked.get(n, {})} for n, one in enumerate(references)]
        audit = against_references(scores, null)
    audit["view"] = max(OF_THE_POLICY, key=lambda name: audit["original"]["views"][name]["clearance"])
    for who in scores:
        audit[who] |= {key: audit[who]["views"][audit["view"]][key] for key in ("auc", "auc_interval")}
    # Against references, a further attack sets the removed episodes beside the retained ones, which has two readings.
    detections = [name for name, test in audit["unlearned"]["views"].items() if test["detected"]]
    sure = [name for name in detections if matched or name not in attacked.get("unlearned", ())]
    needed = max(references_agree - TOLERATED_LOSS, LEAST_AGREEMENT if matched else 0)
    obstacle = TWO_READINGS.format(detections[0]) if detections else _broken(utility["returns"], agrees, needed)
    verdict, reason = deletion.deletion_verdict(
        doubt=doubt,
        detected_by=next(iter(sure), None),
        original_detected=audit["original"]["views"][audit["view"]]["clearance"] > 1,
        obstacle=obstacle,
        excess=[end - 0.5 for end in audit["unlearned"]["auc_interval"]],
        margin=MARGIN,
    )
    if person:
        own_verdict, own_reason, found["person"] = judge_person(person, obstacle)
        verdict, reason = (verdict, reason) if sure else (own_verdict, own_reason)
    if kept_value:
        verdict, reason = "still-detectable", "A scaler in the agent's file still holds a removed episode's value."
    return found | {"verdict": verdict, "reason": reason, "audit": audit}


def _with_original(episodes: LoggedSteps, original: StepAnswers, unlearned: StepAnswers) -> Fields:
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


def _mean(returns: np.ndarray) -> Fields:
    return {"mean": float(returns.mean()), "interval": list(intervals.mean_interval(returns[None]))}


def against_references(suspects: Mapping[str, ByTest], null: Sequence[ByTest]) -> Fields:
    """Each reference, scored against the others, shows what an agent that never saw the episodes looks like."""

    def judged(own: ByTest, others: Sequence[ByTest]) -> Fields:
        risk, tests = deletion.ON_AVERAGE / len(own), {}
        for name, scores in own.items():
            rows = np.array([one[name] for one in others])
            # A score has a spread of about 1, so a mean of few is uncertain however alike the references are.
            usual, width = rows.mean(), _width(rows.mean(1), risk, least=1 / np.sqrt(len(scores)))
            auc = (np.sign(scores - rows).mean() + 1) / 2
            theirs = (stats.rankdata(rows, axis=0).mean(1) - 1) / (len(rows) - 1)
            around = _width(theirs, FALSE_ALARMS, least=1 / np.sqrt(12 * len(scores)))
            interval = max(auc - around, 0), min(auc + around, 1)
            score, limits = scores.mean(), (usual - width, usual + width)
            few = _few_stand_out(scores, rows, deletion.AMONG_THE_SUREST / len(own))
            tests[name] = deletion.tested(score, limits, (score - usual) / width, auc, interval, few)
        return {"views": tests}

    controls = (judged(one, [*null[:n], *null[n + 1 :]])["views"] for n, one in enumerate(null))
    alarms = sum(any(test["detected"] for test in tests.values()) for tests in controls)
    found: Fields = {who: judged(scores, null) for who, scores in suspects.items()}
    return found | {"against": "references", "references": len(null), "false_alarms": alarms}


def _few_stand_out(scores: np.ndarray, references: np.ndarray, risk: float) -> bool:
    """Whether its most extreme scores, at either end, go further than the references' own. A mean would hide them."""
    count = ceil(EXTREME_SHARE * len(scores))
    for sign in 1, -1:
        own, *theirs = np.sort(sign * np.vstack([scores, references]))[:, -count:].mean(1)
        if own - np.mean(theirs) > _width(np.array(theirs), risk, least=1 / np.sqrt(count)):
            return True
    return False


def _width(values: np.ndarray, risk: float, least: float) -> float:
    """How far from their mean one more such value may fall: by Student's t, or else by a spread of `least`."""
    observed = stats.t.isf(risk / 2, len(values) - 1) * values.std(ddof=1) * np.sqrt(1 + 1 / len(values))
    return float(max(observed, stats.norm.isf(risk / 2) * least))


def _against_held_out(
    episodes: LoggedSteps, suspects: Mapping[str, ByTest], unit: np.ndarray, features: np.ndarray
) -> tuple[Fields, str | None]:
    member = owner_means((np.arange(episodes.audited) < episodes.forgotten)[None], unit) == 1
    fewest = min(member.sum(), (~member).sum())
    found: Fields = {}
    for who, own in suspects.items():
        aucs = {name: intervals.auc(owner_means(scores[None], unit), member) for name, scores in own.items()}
        found[who] = {"views": deletion.against_unseen(aucs)}
    control = None
    doubt: str | None = f"A comparison with held-out episodes takes at least {FEWEST_UNITS} on each side."
    if fewest >= FEWEST_UNITS:
        control, differs = agent_free_control(owner_means(features.T, unit).T, member)
        doubt = differs and (
            f"The forgotten and the held-out episodes can be told apart without any agent (AUC {control['auc']:.2f}), "
            "so a difference would prove nothing."
        )
    return found | {"against": "held-out", "by_owner": member.size < len(unit), "agent_free_control": control}, doubt


def _broken(returns: Fields | None, agrees: float, needed: float) -> str | None:
    if returns:
        return deletion.lost_return(returns["unlearned"]["mean"], returns["original"]["mean"], TOLERATED_LOSS)
    if agrees < needed:
        return "Nothing was detected, but it acts too little like the original: it may be broken."
    return None


def among_members(scores: np.ndarray, removed: int, member: np.ndarray) -> np.ndarray:
    """Each removed episode's rank among the agent's own members, scaled like the other tests to a spread of 1."""
    return np.sign(scores[:removed, None] - scores[member]).mean(1) * np.sqrt(3)
