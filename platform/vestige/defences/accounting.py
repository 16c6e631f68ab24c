"""Between a noise multiplier and ε, by Opacus's Rényi accountant."""

import warnings
from dataclasses import dataclass
from functools import cache

from scipy.optimize import brentq

from vestige.defences.settings import DefenceSettings
from vestige_analysis.errors import UserError
from vestige_analysis.results.privacy import Privacy

LEAST_MULTIPLIER, MOST_MULTIPLIER = 0.05, 1e6
UNCOVERED = {
    "map": "learning curves, the twin",
    "group": "other agents of the same log",
    "owner": "other agents of the same log",
    "episode": "a person with several episodes, since the log names no owners, other agents of the same log",
}


@dataclass(frozen=True)
class Schedule:
    """So many Gaussian steps, each on a Poisson sample of the given rate."""

    rate: float
    steps: int
    delta: float
    before: tuple[tuple[float, float, int], ...] = ()  # what else is paid for: a noise multiplier, a rate and steps

    @cache  # noqa: B019 (a schedule is a few numbers, and the trials of a sweep ask for the same curve)
    def epsilon(self, multiplier: float) -> float:
        from opacus.accountants import RDPAccountant

        accountant = RDPAccountant()
        accountant.history = [*self.before, (multiplier, self.rate, self.steps)]
        with warnings.catch_warnings(action="ignore"):  # "the best order is the last one tried": still a valid bound
            return accountant.get_epsilon(self.delta)

    def multiplier(self, epsilon: float) -> float:
        from opacus.accountants.utils import get_noise_multiplier

        goal = {"target_epsilon": epsilon, "target_delta": self.delta, "epsilon_tolerance": epsilon / 1000}
        try:
            with warnings.catch_warnings(action="ignore"):
                alone = get_noise_multiplier(sample_rate=self.rate, steps=self.steps, **goal)
            if not self.before:  # Opacus's own search takes one kind of step
                return alone
            return brentq(lambda one: self.epsilon(one) - 0.999 * epsilon, alone / 2, MOST_MULTIPLIER, rtol=1e-4)
        except ValueError:
            raise UserError(
                "defense.epsilon: the accountant can show no ε as low as that, however much noise is added. "
                "Choose a larger one"
            ) from None

    def claim(self, multiplier: float, unit: str, guarantee: bool) -> Privacy:
        return {
            "epsilon": self.epsilon(multiplier) if guarantee else None,
            "delta": self.delta if guarantee else None,
            "unit": unit,
            "sigma": multiplier,
            "sampling_rate": self.rate,
            "rounds": self.steps,
            "guarantee": guarantee,
            "caveat": f"It covers one agent's weights. It does not cover {UNCOVERED[unit]} or this report."
            if guarantee
            else "defense.repeatable draws the noise from the seed, so there is no guarantee.",
        }


def noise_multiplier(schedule: Schedule, settings: DefenceSettings, units: int) -> float:
    """The one that the settings ask for, if it guarantees anything to so many maps or owners."""
    if schedule.delta >= 1 / units:
        raise UserError(
            f"defense.delta must be under 1/{units}, or publishing one {settings.unit} outright would satisfy it"
        )
    sigma = schedule.multiplier(settings.epsilon) if settings.epsilon else settings.sigma or 0
    if sigma < LEAST_MULTIPLIER:
        raise UserError(f"defense.sigma must be at least {LEAST_MULTIPLIER}: less noise guarantees nothing")
    return sigma
