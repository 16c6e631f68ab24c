"""The agent-free control: if members and non-members differ without the agent, an attack's success proves nothing."""

import numpy as np
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from vestige_analysis.results import Fields
from vestige_analysis.results.release import Control
from vestige_analysis.stats import intervals
from vestige_analysis.stats.surest import surest_guesses

CONTROL_RISK = 0.05


def agent_free_control(features: np.ndarray, member: np.ndarray) -> tuple[Control, str | None]:
    """The control's AUC, and the doubt that it raises, if any."""
    control = measured_control(guessed_from_features(features, member), member)
    doubt = (
        f"The records' own features tell members from non-members without the agent (AUC {control['auc']:.2f}), "
        "so an attack's success would prove nothing. Choose non-members that are like the members."
    )
    return control, doubt if control["auc_interval"][0] > 0.5 else None


def measured_control(scores: np.ndarray, member: np.ndarray) -> Control:
    """A few members may differ where the rest do not, so a control's surest guesses count too."""
    auc, surest = intervals.auc(scores, member), surest_guesses(scores, member, CONTROL_RISK)
    return {"auc": auc.mean, "auc_interval": list(auc.interval()), "surest": surest}


def guessed_from_features(features: np.ndarray, member: np.ndarray) -> np.ndarray:
    """A random forest's scores, each from a forest that was fitted on other records."""
    forest, guesses = RandomForestClassifier(50, min_samples_leaf=3, random_state=0), []
    for inside in member:
        folds = StratifiedKFold(min(5, inside.sum(), (~inside).sum()), shuffle=True, random_state=0)
        guesses.append(cross_val_predict(forest, features, inside, cv=folds, method="predict_proba")[:, 1])
    return np.array(guesses)


def owner_means(rows: np.ndarray, owner: np.ndarray) -> np.ndarray:
    return np.array([np.bincount(owner, row) for row in rows]) / np.bincount(owner)


def excess_of_members(amounts: np.ndarray, sizes: np.ndarray, member: np.ndarray, unit: np.ndarray) -> Fields:
    """Each side's sum of `amounts` over its sum of `sizes`, and the difference. The interval resamples whole units."""
    rates, variances, counts = [], [], []
    for side in member, ~member:
        number = np.unique(unit[side], return_inverse=True)[1]
        totals, sums = np.bincount(number, amounts[side]), np.bincount(number, sizes[side])
        rates.append(float(totals.sum() / sums.sum()))
        variances.append(((totals - rates[-1] * sums) ** 2).sum() / sums.sum() ** 2 * len(sums) / max(len(sums) - 1, 1))
        counts.append(len(sums))
    excess, width = rates[0] - rates[1], stats.t.isf(0.025, max(min(counts) - 1, 1)) * np.sqrt(sum(variances))
    return {
        "members": rates[0],
        "non_members": rates[1],
        "excess": excess,
        "excess_interval": [float(excess - width), float(excess + width)],
    }
