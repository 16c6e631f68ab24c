"""The table of agents by records by named signals, which the calibrated and the cross-fitted attacks weigh."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from vestige_analysis.signals import Signals

Columns = dict[str, np.ndarray]
LOWER_FOR_MEMBERS = ("spread", "surprise", "entropy", "regret", "error", "td")
EITHER_WAY = ("length", "rarity", "novelty", "sensitivity", "action_change")


def sign_of(name: str) -> int:
    """Which way memorisation should move a signal."""
    return 0 if name.endswith(EITHER_WAY) else -1 if name.endswith(LOWER_FOR_MEMBERS) else 1


def signal_table(agents: Sequence[Signals]) -> np.ndarray:
    """(agents, records, signals), with the signals in the order of `named_signals`."""
    return np.array([np.column_stack([*named_signals(agent).values()]) for agent in agents])


def named_signals(signals: Signals) -> Columns:
    """All that the agent's answers allow. A log's own returns and lengths say nothing about an agent."""
    if signals.logged and (signals.shows("probabilities") or "behaviour" in vars(signals)):
        return {
            name: one
            for group in ("behaviour", "policy", "critic", "white_box")
            for name, one in vars(signals).get(group, {}).items()
        }
    columns = _behaviour(signals)
    if signals.shows("probabilities"):
        columns["log_prob"] = signals.means(signals.log_probs)
        columns |= {f"policy.{name}": signal for name, signal in signals.policy.items()}
    columns |= _critic(signals) if signals.shows("values") else {}
    return columns | {f"white_box.{name}": signal for name, signal in vars(signals).get("white_box", {}).items()}


def _behaviour(signals: Signals) -> Columns:
    returns = signals.returns
    columns = {
        "return": returns.mean(1),
        "rank": rankdata(returns).reshape(returns.shape).mean(1),
        "spread": np.log(returns.std(1) + 1e-3),
        "length": np.log(signals.lengths).mean(1),
        "rarity": signals.means(signals.rarity),
    }
    if signals.actions.ndim == 1:  # how seldom the agent takes each action in that view, as counted by the onlooker
        surprise = np.log(_occurrences(signals.views) / _occurrences(signals.views ^ signals.actions))
        columns["surprise"] = np.log(signals.means(surprise) + 1e-3)
    return columns


def _critic(signals: Signals) -> Columns:
    errors = (signals.rewards_to_go - signals.values).astype(float) ** 2
    return {
        "correlation": np.arctanh(0.999 * signals.correlations.mean(1)),
        "value": signals.means(signals.values),
        "error": np.log(signals.means(errors) + 1e-6),
        "rare_error": np.log(signals.means(errors * signals.rarity) / signals.means(signals.rarity) + 1e-6),
        **{f"critic.{name}": signal for name, signal in signals.critic.items()},
    }


def _occurrences(labels: np.ndarray) -> np.ndarray:
    _, index, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return counts[index]


def signal_columns(names: Sequence[str], ids: Sequence[str], agents: Sequence[Signals], member: np.ndarray) -> Columns:
    """A row for each agent and record. `member` has the shape (agents, records)."""
    each = [named_signals(agent) for agent in agents]
    head = {"agent": np.repeat(names, len(ids)), "record": np.tile(ids, len(names)), "member": np.ravel(member)}
    return head | {
        name: np.concatenate([one[name] for one in each]) for name in each[0] if all(name in one for one in each)
    }
