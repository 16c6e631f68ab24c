"""The verdict on removing maps from an agent that plays them. docs/forget.md has the method."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

from vestige_analysis.attacks.columns import named_signals, sign_of
from vestige_analysis.results import Fields
from vestige_analysis.signals import Access, Signals, in_common
from vestige_analysis.verdicts.deletion import MARGIN, TOLERATED_LOSS, deletion_verdict, lost_return
from vestige_analysis.verdicts.verification import against_references

VIEWS: dict[str, Access] = {"critic": "values", "policy": "probabilities", "behaviour": "actions"}


def judge_maps(
    suspects: Mapping[str, Signals], references: Sequence[Signals], removed: np.ndarray, retained: np.ndarray
) -> tuple[str, str, Fields]:
    """The verdict, its reason and the audit. The references trained on the retained maps alone, and nobody on the rest.

    `suspects` are the "original" and the "unlearned" agent.
    """
    *references, original, unlearned = in_common([*references, suspects["original"], suspects["unlearned"]])
    strangers = ~(removed | retained)

    def scores(agent: Signals, others: Sequence[Signals]) -> dict[str, np.ndarray]:
        views = {name: access for name, access in VIEWS.items() if agent.shows(access)}
        return {name: _scores(agent, others, access, removed, strangers) for name, access in views.items()}

    null = [scores(one, [*references[:n], *references[n + 1 :]]) for n, one in enumerate(references)]
    audit = against_references(
        {"original": scores(original, references), "unlearned": scores(unlearned, references)}, null
    )
    audit["view"] = view = max(
        audit["original"]["views"], key=lambda name: audit["original"]["views"][name]["clearance"]
    )
    detections = [name for name, test in audit["unlearned"]["views"].items() if test["detected"]]
    before, after = (one.returns[retained].mean() for one in (original, unlearned))
    verdict, reason = deletion_verdict(
        doubt=None,
        detected_by=next(iter(detections), None),
        original_detected=audit["original"]["views"][view]["clearance"] > 1,
        obstacle=lost_return(after, before, TOLERATED_LOSS),
        excess=[end - 0.5 for end in audit["unlearned"]["views"][view]["auc_interval"]],
        margin=MARGIN,
    )
    return verdict, reason.replace("episodes", "maps").replace(", or more targets in a study,", ""), audit


def _scores(
    agent: Signals, references: Sequence[Signals], access: Access, removed: np.ndarray, strangers: np.ndarray
) -> np.ndarray:
    """How far the agent stands out from the references on each removed map, as a normal score among the strangers."""
    own, *theirs = (named_signals(one.limited_to(access)) for one in (agent, *references))
    total = np.zeros(len(removed))
    for name, signal in own.items():
        gap = sign_of(name) * (signal - np.mean([one[name] for one in theirs], 0))
        total += _normal_scores(gap, strangers | removed)
    return _normal_scores(total, strangers)[removed]


def _normal_scores(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    others = np.sort(values[among])
    rank = sum(np.searchsorted(others, values, side) for side in ("left", "right")) / 2
    return stats.norm.ppf((rank + 0.5) / (len(others) + 1))
