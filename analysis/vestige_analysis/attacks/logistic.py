"""The CriticAttack paper's logistic regression, and a baseline that fits the same to the return."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from vestige_analysis.attacks.declaration import attack
from vestige_analysis.signals import Features, Scores, Shadow, Signals


@attack(needs="values")
def critic_lr(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: np.random.Generator) -> Scores:
    """CriticAttack: how closely the critic's values follow the rewards-to-go."""
    return _regress(lambda signals: signals.correlations.mean(1, keepdims=True), shadows, targets)


@attack(needs="returns")
def return_only(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: np.random.Generator) -> Scores:
    """The baseline: how well the agent does, and nothing else."""
    return _regress(lambda signals: signals.returns.mean(1, keepdims=True), shadows, targets)


def _regress(features: Features, shadows: Sequence[Shadow], targets: Sequence[Signals]) -> Scores:
    model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    examples = np.concatenate([features(shadow.signals) for shadow in shadows])
    model.fit(examples, np.concatenate([shadow.member for shadow in shadows]))
    return Scores(np.array([model.predict_proba(features(target))[:, 1] for target in targets]), threshold=0.5)
