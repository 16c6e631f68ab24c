"""Evidence from asking every agent about the same states, chosen by where the shadows go. See docs/attacks.md.

Similar states get similar answers whatever an agent trained on, so each answer is held against its neighbours'.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg
from scipy.sparse import csr_array

from vestige_analysis.signals import Shadow, Signals

MOST_STATES, FEWEST_VISITS, FEWEST_SHADOWS, RECORDS_AT_ONCE = 1500, 0.1, 3, 500
SMOOTHING, NUGGET, POLICY_WEIGHT, PRIOR_PRECISION, TINY = 3, 0.01, 0.5, 4, 1e-12


def query_table(shadows: Sequence[Shadow], targets: Sequence[Signals]) -> np.ndarray:
    """(targets and then shadows, records, signals). Each shadow is held against the others, as a target is."""
    asked = [one.queries for one in (*targets, *(shadow.signals for shadow in shadows))]
    member, known, records = (
        np.array([shadow.member for shadow in shadows]),
        asked[len(targets) :],
        len(shadows[0].member),
    )
    if len(shadows) < FEWEST_SHADOWS:
        return np.empty((len(asked), records, 0))

    def by_record(queries: dict[str, np.ndarray], column: np.ndarray) -> csr_array:
        return csr_array((column, (queries["record"], queries["view"])), shape=(records, len(queries["views"])))

    visits: Any = sum(by_record(one, one["visits"]) for one in known) / len(known)
    totals = visits.sum(0)
    chosen = np.argsort(-totals, kind="stable")[: min(MOST_STATES, np.count_nonzero(totals > FEWEST_VISITS))]
    kernel, totals = _similarity(known[0]["views"][chosen]), totals[chosen]
    eigenvalues, vectors = linalg.eigh(kernel)
    whiten = vectors / np.sqrt(eigenvalues + NUGGET)
    effects = linalg.solve(kernel + np.diag(SMOOTHING / totals), kernel @ whiten, assume_a="pos") / totals[:, None]
    answers = np.array([one["answers"][chosen].T for one in asked]) @ whiten  # (agents, outputs, states)
    pulls: Any = [
        [by_record(one, one["pulls"][:, output])[:, chosen] for one in known] for output in range(answers.shape[1])
    ]
    shares, table = visits[:, chosen] / (totals + 1), np.empty((len(asked), records, 4))
    for block in np.array_split(np.arange(records), -(-records // RECORDS_AT_ONCE)):
        every = [sum(one[block] for one in own) @ effects for own in pulls]
        for left_out in [None, *range(len(shadows))]:
            agents = np.arange(len(targets)) if left_out is None else np.array([len(targets) + left_out])
            others = np.delete(np.arange(len(shadows)), [] if left_out is None else left_out)
            theirs, sides = answers[len(targets) + others], member[others][:, block]
            own, theirs = answers[agents] - theirs.mean(0), theirs - theirs.mean(0)
            predicted = (
                every
                if left_out is None
                else [e - p[left_out][block] @ effects for e, p in zip(every, pulls, strict=True)]
            )
            critic, *actor = (_regression(own[:, n], theirs[:, n], sides, e) for n, e in enumerate(predicted))
            policy: Any = tuple(map(sum, zip(*actor, strict=True)))
            both = (one + POLICY_WEIGHT * other for one, other in zip(critic, policy, strict=True))
            split = _split(own[:, 0] @ whiten.T, theirs[:, 0] @ whiten.T, sides, shares.tocsr()[block])
            table[np.ix_(agents, block)] = np.stack(
                [_posterior(*critic), _posterior(*policy), _posterior(*both), split], 2
            )
    return table


def _similarity(views: np.ndarray) -> np.ndarray:
    """It falls with the number of cells in which two views differ."""
    cells = views.reshape(len(views), -1, views.shape[-1]).astype(int) @ 256 ** np.arange(views.shape[-1])
    distances = cells.shape[1] - sum(
        (is_kind := (cells == kind).astype(float)) @ is_kind.T for kind in np.unique(cells)
    )
    return np.exp(-distances / (np.mean(distances) + TINY))


def _regression(own: np.ndarray, theirs: np.ndarray, member: np.ndarray, effects: np.ndarray) -> tuple[np.ndarray, ...]:
    """The normal equations for the memberships, if an agent's answers are the sum of its members' effects and noise.

    The shadows give the size of the effects and of the noise, and the directions in which agents differ anyway.
    """
    expected = (member - member.mean(0)) @ effects
    size = (expected * theirs).sum() / ((expected**2).sum() + TINY)
    spread = (noise := theirs - size * expected).std() + TINY
    noise, effects = noise / spread / np.sqrt(len(noise)), size * effects / spread
    weights = effects - effects @ noise.T @ np.linalg.solve(np.eye(len(noise)) + noise @ noise.T, noise)
    precision = weights @ effects.T
    return own @ weights.T / spread + precision @ (member.mean(0) - member.mean()), precision


def _posterior(evidence: np.ndarray, precision: np.ndarray) -> np.ndarray:
    covariance = np.linalg.inv(precision + PRIOR_PRECISION * np.eye(len(precision)))
    return evidence @ covariance / np.sqrt(covariance.diagonal())


def _split(own: np.ndarray, theirs: np.ndarray, member: np.ndarray, shares: csr_array) -> np.ndarray:
    """Each state of a map counts by how far its value, less its neighbours', splits the shadows by membership."""
    spreads = theirs.std(0) + 0.3 * theirs.std() + TINY
    return (shares * ((member - member.mean(0)).T @ (theirs / spreads))).tocsr().dot((own / spreads).T).T
