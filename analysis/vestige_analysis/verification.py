"""The verdict on one deletion from one agent. docs/forget.md has the method.

A request's episodes are no random sample. So each is held against references that never saw it, or the whole request
against held-out episodes that cannot be told from it without the agent.
"""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any

import numpy as np
from scipy import stats

from vestige_analysis import statistics
from vestige_analysis.agent_free import agent_free_control, owner_means
from vestige_analysis.audit import FALSE_ALARMS
from vestige_analysis.deletion import MARGIN, TOLERATED_LOSS
from vestige_analysis.pulls import Answers, Episodes, Pulls

Findings = dict[str, Any]
Views = Mapping[str, np.ndarray]
OF_THE_POLICY = ("action", "habit")  # the AUC is taken in whichever of these views shows the original best
LEAST_AGREEMENT = 0.8  # where the only reference is a short training, and so a low bar
FEWEST_UNITS = 5  # on each side of a held-out audit


def reach(forgotten: int, references: int, held_out: int) -> Findings:
    """Which verdicts the sizes allow, and how many episodes `not-detectable` would take."""
    if held_out:
        spread, quantile = np.sqrt((1 / forgotten + 1 / held_out) / 12), stats.norm.isf(FALSE_ALARMS / 2)
        detects = min(forgotten, held_out) >= FEWEST_UNITS
    else:
        count, detects = max(references, 2), references > 0
        spread, quantile = np.sqrt((1 + 1 / count) / 12 / max(forgotten, 1)), stats.t.isf(FALSE_ALARMS / 2, count - 1)
    width = float(quantile * spread)
    return {
        "still-detectable": detects,
        "not-detectable": detects and width < MARGIN,
        "episodes_needed": ceil(forgotten * (2 * width / MARGIN) ** 2),  # to be cleared about as often as not, or more
    }


def verify(
    episodes: Episodes,
    original: Answers,
    unlearned: Answers,
    references: Sequence[Answers],
    matched: tuple[np.ndarray, np.ndarray] | None = None,
    returns: Mapping[str, np.ndarray] | None = None,
) -> Findings:
    """`matched` holds the unit and the features of each forgotten and held-out episode."""
    utility = {
        "agreement": agreement(episodes, original, unlearned),
        "reference_agreement": min((agreement(episodes, original, one) for one in references), default=None),
        "returns": {
            name: {"mean": float(own.mean()), "interval": list(statistics.mean_interval(own[None]))}
            for name, own in (returns or {}).items()
        }
        or None,
    }
    if not references:
        return {"audit": None, "utility": utility}
    pulls, doubt = Pulls(episodes, references, original.keys() & unlearned.keys()), None
    scores = {"original": pulls.scores(original), "unlearned": pulls.scores(unlearned)}
    if matched:
        audit, doubt = _against_held_out(episodes, scores, *matched)
    else:
        audit = _against_references(scores, [pulls.scores(one, without=n) for n, one in enumerate(references)])
    audit["view"] = max(OF_THE_POLICY, key=lambda name: audit["original"]["views"][name]["clearance"])
    for who in scores:
        audit[who] |= {key: audit[who]["views"][audit["view"]][key] for key in ("auc", "auc_interval")}
    verdict, reason = ("inconclusive", doubt) if doubt else _verdict(audit, utility)
    return {"verdict": verdict, "reason": reason, "audit": audit, "utility": utility}


def agreement(episodes: Episodes, first: Answers, second: Answers) -> float:
    """On retained steps: the share of equal actions, or if continuous the share of their variance that is matched."""
    one, other = (answers["action"][episodes.retained_steps] for answers in (first, second))
    if episodes.discrete:
        return float((one.argmax(1) == other.argmax(1)).mean())
    return float(1 - ((one - other) ** 2).mean() / max(one.var(0).mean(), 1e-9))


def _against_references(suspects: Mapping[str, Views], null: list[Views]) -> Findings:
    """Each reference, scored against the others, shows what an agent that never saw the episodes looks like."""

    def judged(own: Views, others: list[Views]) -> Findings:
        risk, views = FALSE_ALARMS / len(own), {}
        for name, scores in own.items():
            rows = np.array([one[name] for one in others])
            # A score has a spread of about 1, so a mean of few is uncertain however alike the references are.
            usual, width = rows.mean(), _width(rows.mean(1), risk, least=1 / np.sqrt(len(scores)))
            auc, theirs = (
                (np.sign(scores - rows).mean() + 1) / 2,
                (stats.rankdata(rows, axis=0).mean(1) - 1) / (len(rows) - 1),
            )
            around = _width(theirs, FALSE_ALARMS, least=1 / np.sqrt(12 * len(scores)))
            views[name] = _view(scores.mean(), usual - width, usual + width, (scores.mean() - usual) / width)
            views[name] |= {"auc": float(auc), "auc_interval": np.clip([auc - around, auc + around], 0, 1).tolist()}
        return {"views": views}

    alarms = sum(_detected(judged(one, null[:n] + null[n + 1 :])) is not None for n, one in enumerate(null))
    found: Findings = {who: judged(scores, null) for who, scores in suspects.items()}
    return found | {"against": "references", "references": len(null), "false_alarms": alarms}


def _width(values: np.ndarray, risk: float, least: float) -> float:
    """How far from their mean one more such value may fall: by Student's t, or else by a spread of `least`."""
    observed = stats.t.isf(risk / 2, len(values) - 1) * values.std(ddof=1) * np.sqrt(1 + 1 / len(values))
    return float(max(observed, stats.norm.isf(risk / 2) * least))


def _view(score: float, low: float, high: float, clearance: float) -> Findings:
    """A clearance beyond 1, or −1, is a detection."""
    return {
        "score": float(score),
        "range": [float(low), float(high)],
        "clearance": float(clearance),
        "detected": bool(abs(clearance) > 1),
    }


def _against_held_out(
    episodes: Episodes, suspects: Mapping[str, Views], unit: np.ndarray, features: np.ndarray
) -> tuple[Findings, str | None]:
    member = owner_means((np.arange(episodes.audited) < episodes.forgotten)[None], unit) == 1
    fewest = min(member.sum(), (~member).sum())
    found: Findings = {who: {"views": {}} for who in suspects}
    for who, own in suspects.items():
        for name, scores in own.items():
            auc = statistics.auc(owner_means(scores[None], unit), member)
            low, high = auc.interval(1 - FALSE_ALARMS / len(own))
            clearance = (auc.mean - 0.5) / max(auc.mean - low if auc.mean > 0.5 else high - auc.mean, 1e-9)
            found[who]["views"][name] = _view(auc.mean, low, high, clearance) | {
                "auc": auc.mean,
                "auc_interval": list(auc.interval()),
            }
    control = None
    doubt: str | None = f"A comparison with held-out episodes takes at least {FEWEST_UNITS} on each side."
    if fewest >= FEWEST_UNITS:
        control, differs = agent_free_control(owner_means(features.T, unit).T, member)
        doubt = differs and (
            f"The forgotten and the held-out episodes can be told apart without any agent (AUC {control['auc']:.2f}), "
            "so a difference would prove nothing."
        )
    return found | {"against": "held-out", "by_owner": member.size < len(unit), "agent_free_control": control}, doubt


def _detected(judged: Findings) -> str | None:
    return next((name for name, view in judged["views"].items() if view["detected"]), None)


def _verdict(audit: Findings, utility: Findings) -> tuple[str, str]:
    unlearned, floor = audit["unlearned"], LEAST_AGREEMENT * (audit["against"] == "held-out")
    if view := _detected(unlearned):
        return "still-detectable", f"In the {view} view, the agent treats the episodes unlike ones that it never saw."
    if audit["original"]["views"][audit["view"]]["clearance"] <= 1:
        return (
            "inconclusive",
            "Even the original cannot be shown to have seen the episodes, so finding nothing here shows nothing.",
        )
    if returns := utility["returns"]:
        before, after = returns["original"]["mean"], returns["unlearned"]["mean"]
        if after < before - TOLERATED_LOSS * abs(before):
            return "inconclusive", f"Nothing was detected, but the return fell from {before:.4g} to {after:.4g}."
    elif utility["agreement"] < max(utility["reference_agreement"] - TOLERATED_LOSS, floor):
        return (
            "inconclusive",
            "Nothing was detected, but it acts too little like the original: it may be broken.",
        )
    low, high = unlearned["auc_interval"]
    if (farthest := max(0.5 - low, high - 0.5)) > MARGIN:
        found = "The original was detected and this agent was not."
        if not low <= 0.5 <= high:
            found = "The evidence points to a remaining trace, though no view passes the corrected test."
        return "inconclusive", (
            f"{found} The agent's AUC lies between {low:.2f} and {high:.2f}, and clearing it takes "
            f"{0.5 - MARGIN:g} to {0.5 + MARGIN:g}."
        )
    return (
        "not-detectable",
        f"The original was detected. This agent was not, and its AUC is within {farthest:.2f} of 0.5.",
    )
