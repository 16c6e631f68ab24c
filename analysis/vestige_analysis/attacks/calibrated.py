"""The calibrated attack, after LiRA (Carlini et al. 2022): many signals per record, judged against its own shadows."""

from collections.abc import Sequence

import numpy as np

from vestige_analysis.attacks.columns import signal_table
from vestige_analysis.attacks.declaration import Attack
from vestige_analysis.attacks.likelihood import likelihood_ratios
from vestige_analysis.signals import Access, Scores, Shadow, Signals


def _calibrated(description: str, needs: Access, out_only: bool = False, repeats: bool = False) -> Attack:
    """An attack is handed only the signals that it declares, so `needs` decides which of them are weighed."""

    def compare(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: np.random.Generator) -> Scores:
        known, member = signal_table([one.signals for one in shadows]), np.array([one.member for one in shadows])
        return likelihood_ratios(signal_table(targets), known, member, out_only)

    compare.__doc__ = description
    return Attack(compare, needs, repeats)


calibrated = _calibrated(
    "A likelihood ratio for each record, over many signals of the critic and the policy.", "values"
)
calibrated_out = _calibrated(
    "The same signals, held only against the shadows that never saw the record.", "values", out_only=True
)
repeat_query = _calibrated(
    "The calibrated attack, after asking for each value until an answer recurs.", "values", repeats=True
)
calibrated_policy = _calibrated("The calibrated attack without the critic.", "probabilities")
calibrated_behaviour = _calibrated(
    "The calibrated attack on what an onlooker sees: views, actions and rewards.", "actions"
)
