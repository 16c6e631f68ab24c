"""The evidence on removing maps from an agent that plays them. docs/deletion-evidence.md has the method."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from vestige_analysis.attacks.columns import named_signals, sign_of
from vestige_analysis.evidence import TOLERATED_LOSS, DeletionEvidence, Evidence
from vestige_analysis.evidence import removed as tests
from vestige_analysis.results.deletion import DeletionMeasures
from vestige_analysis.signals import Access, Signals, in_common

VIEWS: dict[str, Access] = {"critic": "values", "policy": "probabilities", "behaviour": "actions"}


def map_evidence(evidence: Evidence, removed: np.ndarray, retained: np.ndarray) -> DeletionEvidence:
    """The targets are the original and the unlearned agent. The shadows trained on the retained maps alone."""
    everyone = [*evidence.targets.values(), *(shadow.signals for shadow in evidence.shadows.values())]
    original, unlearned, *references = in_common(everyone)
    before, after = (float(agent.returns[retained].mean()) for agent in (original, unlearned))
    measures: DeletionMeasures = {"audit": None, "returns": {"original": before, "unlearned": after}}
    obstacle, strangers = tests.lost_return(after, before, TOLERATED_LOSS), ~(removed | retained)
    if not references:
        return DeletionEvidence("maps", doubt="No audit was run.", obstacle=obstacle, measures=measures)
    views = {name: access for name, access in VIEWS.items() if original.shows(access)}

    def scores(agent: Signals, others: Sequence[Signals], attacked: dict[str, np.ndarray]) -> tests.ByTest:
        found = {name: _scores(agent, others, access, removed, strangers) for name, access in views.items()}
        return found | {name: _normal_scores(own, strangers)[removed] for name, own in attacked.items()}

    suspects = {
        name: scores(agent, references, {attack: own.values[row] for attack, own in evidence.scores.items()})
        for row, (name, agent) in enumerate({"original": original, "unlearned": unlearned}.items())
    }
    null = []
    for row, agent in enumerate(references):
        attacked = {attack: own.values[row] for attack, own in evidence.shadow_scores.items()}
        null.append(scores(agent, references[:row] + references[row + 1 :], attacked))
    audit = tests.in_clearest_view(tests.against_references(suspects, null), [*views])
    return DeletionEvidence(
        "maps",
        detected_by=next(iter(tests.detections(audit)), None),
        original_detected=tests.shows_the_original(audit),
        obstacle=obstacle,
        excess=tests.excess(audit),
        measures={**measures, "audit": audit},
    )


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
