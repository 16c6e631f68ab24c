"""The calibrated attack, after LiRA (Carlini et al. 2022): many signals per record, judged against its own shadows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from vestige_analysis.attacks.by_step import step_scores
from vestige_analysis.attacks.chosen_queries import query_table
from vestige_analysis.attacks.columns import named_signals, signal_table
from vestige_analysis.attacks.declaration import Attack
from vestige_analysis.attacks.likelihood import (
    REGULARISATION,
    Moments,
    Tried,
    likelihood_ratios,
    log_odds,
    record_means,
    standardised,
)
from vestige_analysis.errors import UserError
from vestige_analysis.signals import Access, Scores, Shadow, Signals

THOROUGH = 0.01  # the logistic regression's C where it has more signals to weigh
BY_RECORD = 0.2  # on a log, the weight of whole episodes' signals beside the steps', where both do as well


def _calibrated(description: str, needs: Access, out_only: bool = False, asks: Any = "once") -> Attack:
    """An attack is handed only the signals that it declares, so `needs` decides which of them are weighed."""

    def compare(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: np.random.Generator) -> Scores:
        table, member = (
            signal_table([*targets, *(shadow.signals for shadow in shadows)]),
            np.array([shadow.member for shadow in shadows]),
        )
        if asks == "thorough" and "queries" in vars(targets[0]):
            table = np.concatenate([table, query_table(shadows, targets)], axis=2)
        elif asks == "thorough" and needs == "values":
            raise UserError(
                "chosen-queries needs Vestige's own PPO agents, on MultiRoom, DoorKey, LavaCrossing or FourRooms"
            )
        caution = THOROUGH if asks == "thorough" else REGULARISATION
        by_record = log_odds(table[: len(targets)], table[len(targets) :], member, out_only, caution)
        if out_only or "chosen" not in vars(targets[0]) or not member.any():
            return Scores(by_record.targets, 0.0 if member.any() else None)
        return Scores(_combined(by_record, [*step_scores(shadows, targets)]), 0.0)

    compare.__doc__ = description
    return Attack(compare, needs, asks)


def _combined(by_record: Tried, by_step: Sequence[Tried]) -> np.ndarray:
    """Each counts by how well it did on the shadows. Weights fitted on those would suit the shadows, not the target."""
    parts, shares = [by_record, *by_step], [BY_RECORD, *[1 / len(by_step)] * len(by_step)]
    weights = [
        share * max(2 * roc_auc_score(part.member, part.shadows) - 1, 0.01) ** 4 / part.shadows.std()
        if part.shadows.std() > 1e-9 and 0 < part.member.mean() < 1
        else 0
        for part, share in zip(parts, shares, strict=True)
    ]
    return np.average([part.targets for part in parts], 0, weights) if any(weights) else by_record.targets


white_box = _calibrated(
    "All that the other calibrated attacks weigh, and each record's gradient in the weights.",
    "weights",
    asks="thorough",
)
chosen_queries = _calibrated(
    "The calibrated attack, with every agent asked about the same telling states.", "values", asks="thorough"
)
calibrated = _calibrated(
    "A likelihood ratio for each record, over many signals of the critic and the policy.", "values"
)
calibrated_out = _calibrated(
    "The same signals, held only against the shadows that never saw the record.", "values", out_only=True
)
repeat_query = _calibrated(
    "The calibrated attack, after asking for each value until an answer recurs.", "values", asks="repeated"
)
calibrated_policy = _calibrated("The calibrated attack without the critic.", "probabilities")
calibrated_behaviour = _calibrated(
    "The calibrated attack on what an onlooker sees: views, actions and rewards.", "actions"
)


def u_lira(unlearned: Sequence[Shadow], targets: Sequence[Signals], contested: np.ndarray) -> np.ndarray:
    """U-LiRA (Hayes et al. 2024): the calibrated attack, with shadows that have unlearned their `contested` members.

    It weighs "trained on and then unlearned" against "never seen", so it learns the marks of the method itself.
    The other records get a score of 0.
    """
    known, member = signal_table([one.signals for one in unlearned]), np.array([one.member for one in unlearned])
    scores, suspects = np.zeros((len(targets), len(contested))), signal_table(targets)[:, contested]
    scores[:, contested] = likelihood_ratios(suspects, known[:, contested], member[:, contested]).values
    return scores


def residual_scores(references: Sequence[Shadow], targets: Sequence[Signals]) -> dict[str, np.ndarray]:
    """For each signal by itself, how far a record lies from what the references give when they never saw it.

    The calibrated attack learns what ordinary training leaves behind. Unlearning can leave other marks, such as values
    that are too low, which these scores catch. `unusual` asks only how unusual a record is.
    """
    known = standardised(signal_table([reference.signals for reference in references]))
    member = np.array([reference.member for reference in references])
    inside, outside = Moments.of(known, member), Moments.of(known, ~member)
    residuals = (standardised(signal_table(targets)) - record_means(inside, outside)[1]) / np.sqrt(inside.variance)
    by_signal = {name: residuals[..., column] for column, name in enumerate(named_signals(targets[0]))}
    return by_signal | {"unusual": (residuals**2).mean(-1)}
