"""Attack and judge one agent whose members and non-members a user has listed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from vestige_analysis.agent_free import agent_free_control, owner_means
from vestige_analysis.attacks import ATTACKS
from vestige_analysis.attacks.columns import COLUMNS, sign_of
from vestige_analysis.audit import TOLERATED_AUC, Findings, audit, possible_auc
from vestige_analysis.cross_fit import cross_fitted
from vestige_analysis.errors import UserError
from vestige_analysis.signals import LEVELS, Access, Scores, Shadow, Signals, within

CROSS_FITTED: dict[Access, tuple[str, str]] = {
    "values": ("cross-fitted", "Many signals of the critic and the policy, weighed on other records."),
    "probabilities": ("cross-fitted-policy", "The same without the critic."),
    "actions": ("cross-fitted-behaviour", "The same on what an onlooker sees: views, actions and rewards."),
}
WITH_SHADOWS = ("calibrated", "calibrated-policy", "calibrated-behaviour")


@dataclass(frozen=True, eq=False)
class Sample:
    """A row for each record. The records of one unit, such as an owner, are all members or all not."""

    member: np.ndarray
    unit: np.ndarray
    features: np.ndarray

    @property
    def inside(self) -> np.ndarray:
        return self.means(self.member[None])[0] == 1

    def means(self, rows: np.ndarray) -> np.ndarray:
        return owner_means(rows, self.unit)


def attack(target: Signals, shadows: Sequence[Shadow], sample: Sample, rng: np.random.Generator) -> dict[str, Scores]:
    """Scores by unit, from every attack that the agent's answers allow."""
    access, scores = _access(target), {}
    if lacking := [_access(one.signals) for one in shadows if not within(access, _access(one.signals))]:
        raise UserError(f"the agent shows its {access}, but a shadow only its {lacking[0]}: --train must give its like")
    for name in WITH_SHADOWS if shadows else ():
        if within(ATTACKS[name].needs, access):
            found = ATTACKS[name](shadows, [target], rng)
            scores[name] = replace(found, values=sample.means(found.values))
    for needs, (name, description) in CROSS_FITTED.items():
        if within(needs, access):
            columns = COLUMNS[needs](target.limited_to(needs))
            signals, signs = sample.means(np.array([*columns.values()])).T, np.array([*map(sign_of, columns)])
            scores[name] = Scores(cross_fitted(signals, signs, sample.inside, rng)[None], None, needs, description)
    if access == "values":
        correlations = sample.means(target.correlations.mean(1)[None])
        scores["critic-lr"] = Scores(correlations, None, "values", ATTACKS["critic-lr"].description)
    returns = sample.means(target.returns.mean(1)[None])
    return scores | {"return-only": Scores(returns, None, "returns", ATTACKS["return-only"].description)}


def judge(
    scores: Mapping[str, Scores],
    sample: Sample,
    target: Signals,
    shadows: Sequence[Shadow],
    aimless: np.ndarray,
    max_auc: float | None,
) -> Findings:
    """`aimless` holds the returns of random actions. `max_auc` is the leak that the gate must exclude."""
    member = sample.inside[None]
    control, doubt = agent_free_control(sample.means(sample.features.T).T, member)

    def audited(doubt: str | None) -> Findings:
        return audit(scores, member, tolerated_auc=max_auc or TOLERATED_AUC, doubt=doubt, access=_access(target))

    findings, unfit = audited(doubt), _unfit(target, shadows, sample.member, aimless)
    # A leak is a leak, however badly the agent plays. Finding none, or a small one, says little if it was fed wrongly.
    if unfit and not doubt and findings["verdict"] != "leaks":
        findings = audited(unfit)
    bound = possible_auc(findings["attacks"])
    passed = max_auc and bound < max_auc and not (doubt or unfit)
    return findings | {
        "agent_free_control": control,
        "gate": {"max_auc": max_auc, "bound": bound, "passed": bool(passed)} if max_auc else None,
        "utility": {
            "member_return": float(target.returns[sample.member].mean()),
            "non_member_return": float(target.returns[~sample.member].mean()),
            "random_return": float(aimless[sample.member].mean()),
            "shadow_return": float(np.mean([one.signals.returns[one.member].mean() for one in shadows]))
            if shadows
            else None,
        },
    }


def _access(signals: Signals) -> Access:
    return next(level for level in reversed(LEVELS) if level in vars(signals))


def _unfit(target: Signals, shadows: Sequence[Shadow], member: np.ndarray, aimless: np.ndarray) -> str | None:
    if not _learned(target, member, aimless):
        return (
            "On its members the agent does no better than random actions. It never learned the task, or it is "
            "loaded or fed wrongly, so the attacks say nothing about a working agent."
        )
    if not all(_learned(one.signals, one.member, aimless) for one in shadows):
        return "A shadow does no better than random actions: check the training function."
    return None


def _learned(signals: Signals, member: np.ndarray, aimless: np.ndarray) -> bool:
    gain = (signals.returns.mean(1) - aimless.mean(1))[member]
    return bool(gain.mean() > 2 * (stats.sem(gain) if len(gain) > 1 else 0))
