"""Between a noise multiplier and ε, by Opacus's Rényi accountant."""

import warnings
from dataclasses import dataclass
from functools import cache

from vestige_analysis.errors import UserError


@dataclass(frozen=True)
class Schedule:
    """So many Gaussian steps, each on a Poisson sample of the given rate."""

    rate: float
    steps: int
    delta: float

    @cache  # noqa: B019 (a schedule is three numbers, and the trials of a sweep ask for the same curve)
    def epsilon(self, multiplier: float) -> float:
        from opacus.accountants import RDPAccountant

        accountant = RDPAccountant()
        accountant.history = [(multiplier, self.rate, self.steps)]
        with warnings.catch_warnings(action="ignore"):  # "the best order is the last one tried": still a valid bound
            return accountant.get_epsilon(self.delta)

    def multiplier(self, epsilon: float) -> float:
        from opacus.accountants.utils import get_noise_multiplier

        goal = {"target_epsilon": epsilon, "target_delta": self.delta, "epsilon_tolerance": epsilon / 1000}
        try:
            with warnings.catch_warnings(action="ignore"):
                return get_noise_multiplier(sample_rate=self.rate, steps=self.steps, **goal)
        except ValueError:
            raise UserError(f"defense.epsilon: the accountant can show no ε as low as {epsilon:g}") from None
