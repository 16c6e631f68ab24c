"""Tests of whether removed records stand out, against references or against records that no agent saw."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import cast

import numpy as np
from scipy import stats

from vestige_analysis.evidence import FALSE_ALARMS
from vestige_analysis.results import Fields, Interval
from vestige_analysis.results.deletion import DeletionAudit, Test
from vestige_analysis.stats import intervals
from vestige_analysis.stats.surest import surest_guesses

ByTest = Mapping[str, np.ndarray]  # a score for each audited record
ON_AVERAGE, AMONG_THE_SUREST = 0.8 * FALSE_ALARMS, 0.2 * FALSE_ALARMS  # the risks of the two kinds of test
EXTREME_SHARE = 0.01


def lost_return(own: float, expected: float, tolerated_loss: float) -> str | None:
    needed = expected - tolerated_loss * abs(expected)
    return f"Nothing was detected, but the return fell to {own:.4g}, under {needed:.4g}." if own < needed else None


def against_unseen(aucs: Mapping[str, intervals.Estimate]) -> dict[str, Test]:
    """Test removed against never-seen episodes, by each AUC and by the few that stand out most, in either direction."""
    found = {}
    for name, auc in aucs.items():
        low, high = auc.interval(1 - ON_AVERAGE / len(aucs))
        clearance = (auc.mean - 0.5) / max(auc.mean - low if auc.mean > 0.5 else high - auc.mean, 1e-9)
        risk = AMONG_THE_SUREST / len(aucs) / 2
        tests = [test for sign in (1, -1) for test in surest_guesses(sign * auc.scores, auc.member, risk)]
        few = any(test["detected"] for test in tests)
        found[name] = tested(auc.mean, (low, high), clearance, auc.mean, auc.interval(), few)
    return found


def tested(
    score: float, limits: Interval, clearance: float, auc: float, auc_interval: Sequence[float], few_stand_out: bool
) -> Test:
    """One test's row. A clearance beyond 1, or −1, is a detection, and so are a few records that stand out."""
    return {
        "score": float(score),
        "range": [*map(float, limits)],
        "clearance": float(clearance),
        "few_stand_out": few_stand_out,
        "detected": bool(abs(clearance) > 1) or few_stand_out,
        "auc": float(auc),
        "auc_interval": [*map(float, auc_interval)],
    }


def against_references(suspects: Mapping[str, ByTest], null: Sequence[ByTest]) -> Fields:
    """Each reference, scored against the others, shows what an agent that never saw the episodes looks like."""

    def judged(own: ByTest, others: Sequence[ByTest]) -> dict[str, dict[str, Test]]:
        risk, tests = ON_AVERAGE / len(own), {}
        for name, scores in own.items():
            rows = np.array([one[name] for one in others])
            # A score has a spread of about 1, so a mean of few is uncertain however alike the references are.
            usual, width = rows.mean(), _width(rows.mean(1), risk, least=1 / np.sqrt(len(scores)))
            auc = (np.sign(scores - rows).mean() + 1) / 2
            theirs = (stats.rankdata(rows, axis=0).mean(1) - 1) / (len(rows) - 1)
            around = _width(theirs, FALSE_ALARMS, least=1 / np.sqrt(12 * len(scores)))
            interval = max(auc - around, 0), min(auc + around, 1)
            score, limits = scores.mean(), (usual - width, usual + width)
            few = _few_stand_out(scores, rows, AMONG_THE_SUREST / len(own))
            tests[name] = tested(score, limits, (score - usual) / width, auc, interval, few)
        return {"views": tests}

    controls = (judged(reference, [*null[:n], *null[n + 1 :]])["views"] for n, reference in enumerate(null))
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


def in_clearest_view(audit: Fields, among: Sequence[str]) -> DeletionAudit:
    """Note the test that shows the original best. Each agent's AUC is taken in that one."""
    audit["view"] = view = max(among, key=lambda name: audit["original"]["views"][name]["clearance"])
    for agent in "original", "unlearned":
        audit[agent] |= {key: audit[agent]["views"][view][key] for key in ("auc", "auc_interval")}
    return cast(DeletionAudit, audit)


def detections(audit: DeletionAudit) -> list[str]:
    return [name for name, test in audit["unlearned"]["views"].items() if test["detected"]]


def shows_the_original(audit: DeletionAudit) -> bool:
    return audit["original"]["views"][audit["view"]]["clearance"] > 1


def excess(audit: DeletionAudit) -> list[float]:
    return [end - 0.5 for end in audit["unlearned"]["auc_interval"]]
