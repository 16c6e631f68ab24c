"""The agent-free control: if members and non-members differ without the agent, an attack's success proves nothing."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from vestige_analysis.results import Fields
from vestige_analysis.stats import intervals


def agent_free_control(features: np.ndarray, member: np.ndarray) -> tuple[Fields, str | None]:
    """The control's AUC, and the doubt that it raises, if any."""
    auc = intervals.auc(guessed_from_features(features, member), member)
    doubt = (
        f"The records' own features tell members from non-members without the agent (AUC {auc.mean:.2f}), "
        "so an attack's success would prove nothing. Choose non-members that are like the members."
    )
    return {"auc": auc.mean, "auc_interval": list(auc.interval())}, doubt if auc.interval()[0] > 0.5 else None


def guessed_from_features(features: np.ndarray, member: np.ndarray) -> np.ndarray:
    """A random forest's scores, each from a forest that was fitted on other records."""
    forest, guesses = RandomForestClassifier(50, min_samples_leaf=3, random_state=0), []
    for inside in member:
        folds = StratifiedKFold(min(5, inside.sum(), (~inside).sum()), shuffle=True, random_state=0)
        guesses.append(cross_val_predict(forest, features, inside, cv=folds, method="predict_proba")[:, 1])
    return np.array(guesses)


def owner_means(rows: np.ndarray, owner: np.ndarray) -> np.ndarray:
    return np.array([np.bincount(owner, row) for row in rows]) / np.bincount(owner)
