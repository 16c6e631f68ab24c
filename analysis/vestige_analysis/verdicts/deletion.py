"""The verdict on a deletion. An unlearning study and `verify` gather their evidence differently, and both end here."""

from collections.abc import Mapping, Sequence

from vestige_analysis.results import Fields, Interval
from vestige_analysis.stats import intervals
from vestige_analysis.stats.surest import surest_guesses
from vestige_analysis.verdicts.release import FALSE_ALARMS

MARGIN, TOLERATED_LOSS = 0.1, 0.1
ON_AVERAGE, AMONG_THE_SUREST = 0.8 * FALSE_ALARMS, 0.2 * FALSE_ALARMS  # the risks of the two kinds of test
VERDICTS = ("still-detectable", "inconclusive", "not-detectable", "exact")  # from the worst to the best
CLEARED = VERDICTS[2:]
EXACT = "The agent never trained on the removed episodes, and neither did its scalers or its optimiser."
EXACT_BY_FUNCTION = (
    "Your training function made this agent, and was given only what is retained. Vestige cannot see whether the "
    "function also uses something that was fitted earlier, such as a scaler or first weights."
)


def deletion_verdict(
    *,
    doubt: str | None,
    detected_by: str | None,
    original_detected: bool,
    obstacle: str | None,
    excess: Sequence[float],
    margin: float,
) -> tuple[str, str]:
    """The verdict and its reason, for an agent that descends from one that saw the removed episodes.

    `doubt` is a reason why the tests mean nothing, and `obstacle` one why finding nothing is not enough. `excess` is
    the interval of the agent's AUC less that of agents which never saw the episodes.
    """
    (low, high), farthest = excess, max(map(abs, excess))
    if doubt:
        return "inconclusive", doubt
    if detected_by:
        finding = "the agent treats the removed episodes unlike ones that it never saw"
        return "still-detectable", f"The {detected_by} test shows that {finding}."
    if not original_detected:
        finding = "Even the original cannot be shown to have seen the episodes"
        return "inconclusive", f"{finding}, so finding nothing here shows nothing."
    if obstacle:
        return "inconclusive", obstacle
    if farthest > margin:
        found = "The original was detected and this agent was not."
        if not low <= 0 <= high:
            found = "The evidence points to a remaining trace, though no test passes once corrected for their number."
        return "inconclusive", (
            f"{found} Its AUC may be {farthest:.2f} from that of an agent which never saw the episodes, and the "
            f"margin is {margin:g}. More episodes, or more targets in a study, would narrow that."
        )
    return "not-detectable", (
        f"The original was detected. This agent was not, it still works, and its AUC is within {farthest:.2f} of that "
        "of an agent which never saw the episodes."
    )


def lost_return(own: float, expected: float, tolerated_loss: float) -> str | None:
    needed = expected - tolerated_loss * abs(expected)
    return f"Nothing was detected, but the return fell to {own:.4g}, under {needed:.4g}." if own < needed else None


def against_unseen(aucs: Mapping[str, intervals.Estimate]) -> dict[str, Fields]:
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
) -> Fields:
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
