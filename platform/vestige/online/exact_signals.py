"""Signals from every state of a map rather than from rollouts, so they carry no sampling noise.

Two ideas do most of the work. A view that few other maps show can only have been learned on this one, so errors are
weighted by rarity. And training stops where the members' errors cancel at each view, so `_fit` asks which maps'
errors do. docs/attacks.md has the formulas.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import entr

from vestige.online.expectations import expected_advantages, presence
from vestige.online.policies import USEFUL_ACTIONS
from vestige.online.recipes import Recipe
from vestige.online.records import Record
from vestige.online.simulator import goal_reward
from vestige.online.state_graph import StateGraph, explore
from vestige.online.tasks import Task
from vestige.online.views import distinct, view_hashes

if TYPE_CHECKING:
    from vestige.online.module import ActorCritic

HORIZON = 1000  # steps of an episode that are followed
NEGLIGIBLE = 1e-4  # expected visits to a state
Table = dict[str, np.ndarray]
Release = Callable[[np.ndarray], np.ndarray]  # from the critic's values to those that an attacker ends up with


class Questions(NamedTuple):
    ask: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # views to the actions' probabilities, and values
    actions: tuple[int, ...]
    gamma: float
    bootstraps: bool


def exact_signals(
    task: Task, recipe: Recipe, module: "ActorCritic", records: Sequence[Record], release: Release = np.asarray
) -> Table:
    return signals_from_states(task, questions_for(recipe, module), records, release)


def questions_for(recipe: Recipe, module: "ActorCritic") -> Questions:
    from vestige.online.direct_network import DirectNetwork  # the audit of another library's agent needs no RLlib

    network, policy = DirectNetwork(module), module.policy

    def ask(views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, values = network.forward(network.encode(views))
        return policy.probabilities(logits.astype(float)), values

    return Questions(ask, tuple(policy.for_task(np.arange(policy.outputs))), recipe.gamma, recipe.bootstrap_timeouts)


def signals_from_states(
    task: Task, questions: Questions, records: Sequence[Record], release: Release = np.asarray
) -> Table:
    """Arrays of shape (records,). Those named `policy.*` do not depend on the critic."""
    tables = [_states(task, questions, record, release) for record in records]
    states = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    record = np.repeat(np.arange(len(records)), [len(table["view"]) for table in tables])
    views, maps_showing = np.unique(states["shown"], return_counts=True)
    view, visits = np.searchsorted(views, states["view"]), states["visits"]

    def mean(per_state: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(record, per_state * weights) / (np.bincount(record, weights) + 1e-9)

    def fit(slopes: np.ndarray, power: float, prior: float, strength: float) -> np.ndarray:
        slopes = slopes.reshape(len(view), -1) / (all_visits[view, None] + prior) ** (power / 2)
        columns = view[:, None] * slopes.shape[1] + np.arange(slopes.shape[1])
        return _fit(csr_array((slopes.ravel(), (np.repeat(record, slopes.shape[1]), columns.ravel()))), strength)

    all_visits = np.bincount(view, visits)
    _, pair = np.unique(view * len(records) + record, return_inverse=True)
    own_share = np.bincount(pair, visits)[pair] / (all_visits[view] + 0.05)
    met = np.minimum(visits, 1)  # so that a loop the agent is stuck in does not speak for the whole map
    rare = met / maps_showing[view]
    return {
        "policy.length": np.log(np.bincount(record, visits)),
        "policy.novelty": mean(own_share, met),
        "policy.entropy": np.log(mean(states["entropy"], met) + 1e-3),
        "policy.regret": mean(np.log(states["regret"] + 1e-4), met),
        "policy.rare_regret": np.log(mean(states["regret"], rare) + 1e-5),
        "policy.shortest_paths": mean(states["best_log_prob"], states["on_path"]),
        "policy.fit": fit(states["policy_slopes"], 2, 5, 0.3),
        "critic.path_value": mean(states["value"], states["on_path"]),
        "critic.error": np.log(mean(states["error"], visits) + 1e-4),
        "critic.rare_td": np.log(mean(states["td_size"], rare) + 1e-4),
        "critic.own_td": np.log(mean(states["td_size"], met * own_share) + 1e-4),
        "critic.fit": fit(states["gae"], 1, 0.1, 3),
        "critic.common_fit": fit(states["gae"], 2, 5, 0.3),
        "critic.td_fit": fit(states["td"], 0, 1, 1),
    }


def _fit(slopes: csr_array, strength: float) -> np.ndarray:
    """The weights m on the records that minimise |m − 1|² + strength·|Σ m·slopes|²: members keep theirs."""
    scale = strength / max(np.median(slopes.power(2).sum(1)), 1e-12)
    size = slopes.shape[0]
    system = LinearOperator((size, size), lambda weights: weights + scale * (slopes @ (weights @ slopes)), dtype=float)
    return cg(system, np.ones(size), maxiter=1000)[0]


def _states(task: Task, questions: Questions, record: Record, release: Release) -> Table:
    """A row for each state that the agent visits or that lies on a shortest path. `shown` lists all the map's views."""
    graph = _graph(record, questions.actions, task.family)
    views, index = distinct(graph.views)
    odds, values = (answer[index] for answer in questions.ask(views))
    values, shown = release(values).astype(float), view_hashes(views)
    chance = presence(graph.successors, odds, min(task.step_limit, HORIZON))
    prizes = goal_reward(np.arange(1, len(chance) + 1), task.step_limit)

    def advantages(values: np.ndarray, gae_lambda: float) -> tuple[np.ndarray, np.ndarray]:
        estimator = questions.gamma, gae_lambda, questions.bootstraps
        return expected_advantages(graph.successors, odds, chance, values, prizes, *estimator)

    td_errors, squares = advantages(values, 0.0)
    returns, _ = advantages(0 * values, 1.0)
    true_values, visits = (odds * returns).sum(1), chance.sum(0) + 1e-12
    table = {
        "view": shown[index],
        "visits": visits,
        "on_path": graph.best_actions.any(1),
        "best_log_prob": np.log((odds * graph.best_actions).sum(1) + 1e-6),
        "entropy": entr(odds).sum(1),
        "regret": (returns.max(1) - true_values) / visits,
        "policy_slopes": odds * (returns - true_values[:, None]),
        "value": values,
        "error": abs(true_values / visits - values),
        "td_size": np.sqrt((odds * squares).sum(1) / visits),
        "td": (odds * td_errors).sum(1),
        "gae": (odds * advantages(values, 0.95)[0]).sum(1),
    }
    kept = (visits > NEGLIGIBLE) | table["on_path"]
    return {name: column[kept] for name, column in table.items()} | {"shown": shown}


@lru_cache(maxsize=512)
def _graph(record: Record, actions: tuple[int, ...], family: str) -> StateGraph:
    return explore(record, np.array(actions), USEFUL_ACTIONS[family])
