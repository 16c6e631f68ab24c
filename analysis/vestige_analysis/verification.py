"""The verdict on one deletion from one agent. docs/forget.md has the method.

A request's episodes are no random sample. So each is held against references that never saw it, or the whole request
against held-out episodes that cannot be told from it without the agent.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from scipy import stats

from vestige_analysis import statistics
from vestige_analysis.agent_free import agent_free_control, owner_means
from vestige_analysis.audit import FALSE_ALARMS
from vestige_analysis.deletion import MARGIN, TOLERATED_LOSS

Answers = Mapping[str, np.ndarray]  # a row for each step: `action`, and perhaps `leaning`, `value`, `q`, `surprise`
Findings = dict[str, Any]
MAIN = "action"
FEWEST_UNITS = 5  # on each side of a held-out audit


@dataclass(frozen=True, eq=False)
class Episodes:
    """The forgotten, then the held out, then a sample of the retained."""

    lengths: np.ndarray
    forgotten: int
    held_out: int
    actions: np.ndarray  # as logged; one-hot if discrete
    discrete: bool

    @property
    def audited(self) -> int:
        return self.forgotten + self.held_out

    @property
    def retained_steps(self) -> slice:
        return slice(self.lengths[: self.audited].sum(), None)

    def sums(self, per_step: np.ndarray) -> np.ndarray:
        return np.add.reduceat(per_step, self.lengths.cumsum() - self.lengths)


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
    suspects, doubt = {"original": original, "unlearned": unlearned}, None
    if matched:
        audit, doubt = _against_held_out(episodes, suspects, references, *matched)
    else:
        audit = _against_references(episodes, suspects, references)
    verdict, reason = ("inconclusive", doubt) if doubt else _verdict(audit["original"], audit["unlearned"], utility)
    return {"verdict": verdict, "reason": reason, "audit": audit, "utility": utility}


def agreement(episodes: Episodes, first: Answers, second: Answers) -> float:
    """On retained steps: the share of equal actions, or if continuous the share of their variance that is matched."""
    one, other = (answers["action"][episodes.retained_steps] for answers in (first, second))
    if episodes.discrete:
        return float((one.argmax(1) == other.argmax(1)).mean())
    return float(1 - ((one - other) ** 2).mean() / max(one.var(0).mean(), 1e-9))


def scores(episodes: Episodes, own: Answers, references: Sequence[Answers]) -> dict[str, np.ndarray]:
    """By view, a score for each audited episode. Training on one pulls an agent from the references towards it."""
    usual = {name: np.mean([one[name] for one in references], 0) for name in references[0]}

    def pull(moved: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        # Changes from step to step are the episode's own. What is smooth, any agent may be better or worse at.
        changes = [np.diff(part.reshape(len(part), -1), axis=0, prepend=0) for part in (moved, wanted)]
        products = np.prod(changes, 0).sum(1)
        products[(episodes.lengths.cumsum() - episodes.lengths)[episodes.lengths > 1]] = 0
        return episodes.sums(products) / np.sqrt(episodes.sums(products**2) + 1e-30)

    acts = "leaning" if "leaning" in own and "leaning" in usual else "action"
    found = {MAIN: pull(own[acts] - usual[acts], episodes.actions - usual[acts])}
    if "q" in own and "q" in usual:
        found["critic"] = pull(own["q"] - usual["q"], usual["surprise"])
        # Unlearning can leave a mark of its own, such as values that are too low just here.
        kept, values = episodes.retained_steps, [own["value"], usual["value"]]
        gaps = (
            episodes.sums(np.subtract(*((one - one[kept].mean()) / (one[kept].std() + 1e-9) for one in values)))
            / episodes.lengths
        )
        found["value"] = gaps / (gaps[episodes.audited :].std() + 1e-3)
    return {name: view[: episodes.audited] for name, view in found.items()}


def _against_references(episodes: Episodes, suspects: Mapping[str, Answers], references: Sequence[Answers]) -> Findings:
    """Each reference, scored against the others, shows what an agent that never saw the episodes looks like."""
    count = len(references)
    null = [scores(episodes, one, [*references[:n], *references[n + 1 :]]) for n, one in enumerate(references)]

    def judged(own: Mapping[str, np.ndarray], others: list[dict[str, np.ndarray]]) -> Findings:
        level, views = FALSE_ALARMS / len(own), {}
        for name, view in own.items():
            means = np.array([one[name].mean() for one in others])
            low, high = _prediction(means, level)
            views[name] = {
                "score": float(view.mean()),
                "range": [low, high],
                "detected": not low <= view.mean() <= high,
            }
        rows = np.array([one[MAIN] for one in others])
        auc = float((np.sign(own[MAIN] - rows).mean() + 1) / 2)
        theirs = (stats.rankdata(rows, axis=0).mean(1) - 1) / (len(rows) - 1)
        width = np.ptp(_prediction(theirs, FALSE_ALARMS, least=np.sqrt(1 / 12 / rows.shape[1]))) / 2
        return {"views": views, "auc": auc, "auc_interval": [max(0, auc - width), min(1, auc + width)]}

    alarms = sum(_detected(judged(one, null[:n] + null[n + 1 :])) is not None for n, one in enumerate(null))
    found = {name: judged(scores(episodes, one, references), null) for name, one in suspects.items()}
    means = [float(one[MAIN].mean()) for one in null]
    return found | {"against": "references", "references": count, "false_alarms": alarms, "reference_scores": means}


def _prediction(values: np.ndarray, risk: float, least: float = 0) -> tuple[float, float]:
    """Where one more such value would fall, by Student's t."""
    width = stats.t.isf(risk / 2, len(values) - 1) * max(values.std(ddof=1), least) * np.sqrt(1 + 1 / len(values))
    return float(values.mean() - width), float(values.mean() + width)


def _against_held_out(
    episodes: Episodes,
    suspects: Mapping[str, Answers],
    calibrators: Sequence[Answers],
    unit: np.ndarray,
    features: np.ndarray,
) -> tuple[Findings, str | None]:
    member = owner_means((np.arange(episodes.audited) < episodes.forgotten)[None], unit) == 1
    fewest, found = min(member.sum(), (~member).sum()), {}
    for who, answers in suspects.items():
        aucs = {
            name: statistics.auc(owner_means(view[None], unit), member)
            for name, view in scores(episodes, answers, calibrators).items()
        }
        views = {}
        for name, auc in aucs.items():
            low, high = auc.interval(1 - FALSE_ALARMS / len(aucs))
            views[name] = {"score": auc.mean, "range": [low, high], "detected": not low <= 0.5 <= high}
        found[who] = {"views": views, "auc": aucs[MAIN].mean, "auc_interval": list(aucs[MAIN].interval())}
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


def _verdict(original: Findings, unlearned: Findings, utility: Findings) -> tuple[str, str]:
    if view := _detected(unlearned):
        return "still-detectable", f"In the {view} view, the agent treats the episodes unlike ones that it never saw."
    if not (original["views"][MAIN]["detected"] and original["auc"] > 0.5):
        return (
            "inconclusive",
            "Even the original cannot be shown to have seen the episodes, so finding nothing here shows nothing.",
        )
    if returns := utility["returns"]:
        before, after = returns["original"]["mean"], returns["unlearned"]["mean"]
        if after < before - TOLERATED_LOSS * abs(before):
            return "inconclusive", f"Nothing was detected, but the return fell from {before:.4g} to {after:.4g}."
    elif utility["agreement"] < utility["reference_agreement"] - TOLERATED_LOSS:
        return (
            "inconclusive",
            "Nothing was detected, but it acts less like the original than agents trained afresh do: it may be broken.",
        )
    if (farthest := max(abs(end - 0.5) for end in unlearned["auc_interval"])) > MARGIN:
        return "inconclusive", (
            f"The original was detected and this agent was not. But its AUC may be {farthest:.2f} from 0.5, "
            f"and clearing it takes {MARGIN:g}."
        )
    return (
        "not-detectable",
        f"The original was detected. This agent was not, and its AUC is within {farthest:.2f} of 0.5.",
    )
