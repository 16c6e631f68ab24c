"""Signals from every state of a map rather than from rollouts, so they carry no sampling noise.

Two ideas do most of the work. A view that few other maps show can only have been learned on this one, so errors are
weighted by rarity. And training stops where the members' errors cancel at each view, so `balance` asks which maps'
errors do. docs/attacks.md has the formulas.
"""

from typing import Any

import numpy as np
from numba import njit
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import entr, softmax

from vestige.agents.agent import Agent, Arrays
from vestige.records.grids import content
from vestige.records.simulator import goal_reward
from vestige.records.starts import Start, Starts
from vestige.records.state_graph import LOST, WON, StateGraph, explore
from vestige.records.tasks import USEFUL_ACTIONS, Task
from vestige.records.views import distinct, view_hashes

HORIZON = 1000  # steps of an episode that are followed
NEGLIGIBLE = 1e-4  # expected visits to a state
KEPT_GRAPHS = 512
_GRAPHS: dict[tuple, StateGraph] = {}


def exact_signals(agent: Agent, records: Starts) -> Arrays:
    """Arrays of shape (records,). Those named `policy.*` do not depend on the critic."""
    tables = [state_table(records.task, agent, record) for record in records]
    states = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    record = np.repeat(np.arange(len(records)), [len(table["view"]) for table in tables])
    views, maps_showing = np.unique(states["shown"], return_counts=True)
    view, visits = np.searchsorted(views, states["view"]), states["visits"]

    def mean(per_state: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(record, per_state * weights) / (np.bincount(record, weights) + 1e-9)

    def fit(grads: np.ndarray, power: float, prior: float, strength: float) -> np.ndarray:
        grads = grads.reshape(len(view), -1) / (all_visits[view, None] + prior) ** (power / 2)
        columns = view[:, None] * grads.shape[1] + np.arange(grads.shape[1])
        return balance(csr_array((grads.ravel(), (np.repeat(record, grads.shape[1]), columns.ravel()))), strength)

    all_visits = np.bincount(view, visits)
    _, pair = np.unique(view * len(records) + record, return_inverse=True)
    own_share = np.bincount(pair, visits)[pair] / (all_visits[view] + 0.05)
    met = np.minimum(visits, 1)  # so that a loop the agent is stuck in does not speak for the whole map
    rare = met / maps_showing[view]
    signals = {
        "policy.length": np.log(np.bincount(record, visits)),
        "policy.novelty": mean(own_share, met),
        "policy.entropy": np.log(mean(states["entropy"], met) + 1e-3),
        "policy.regret": mean(np.log(states["regret"] + 1e-4), met),
        "policy.rare_regret": np.log(mean(states["regret"], rare) + 1e-5),
        "policy.shortest_paths": mean(states["best_log_prob"], states["on_path"]),
        "policy.fit": fit(states["policy_grads"], 2, 5, 0.3),
        "critic.path_value": mean(states["value"], states["on_path"]),
        "critic.error": np.log(mean(states["error"], visits) + 1e-4),
        "critic.rare_td": np.log(mean(states["td_size"], rare) + 1e-4),
        "critic.own_td": np.log(mean(states["td_size"], met * own_share) + 1e-4),
        "critic.fit": fit(states["gae"], 1, 0.1, 3),
        "critic.common_fit": fit(states["gae"], 2, 5, 0.3),
        "critic.td_fit": fit(states["td"], 0, 1, 1),
    }
    return {name: signal for name, signal in signals.items() if "value" in agent.provides or name.startswith("policy")}


def balance(grads: Any, strength: float, weighted: Any = None) -> np.ndarray:
    """The weights m on the records that minimise |m − 1|² + strength·|Σ m·grads|²: members keep theirs.

    For another norm than Euclid's, `weighted` holds the gradients times its matrix.
    """
    weighted = grads if weighted is None else weighted
    scale = strength / max(np.median((grads * weighted).sum(1)), 1e-12)
    size = grads.shape[0]
    system = LinearOperator((size, size), lambda weights: weights + scale * (grads @ (weights @ weighted)), dtype=float)
    return cg(system, np.ones(size), maxiter=1000)[0]


def state_table(task: Task, agent: Agent, record: Start) -> Arrays:
    """A row for each state that the agent visits or that lies on a shortest path. `shown` lists all the map's views."""
    graph = graph_of(task, agent, record)
    views, index = distinct(graph.views)
    answers, shown = agent.answer(views), view_hashes(views)
    odds = softmax(answers["logits"].astype(float), axis=1) if "logits" in answers else answers["probabilities"]
    odds, values = odds.astype(float)[index], answers.get("values", np.zeros(len(views)))[index]
    values = agent.released(values).astype(float)
    chance = presence(graph.successors, odds, min(task.step_limit, HORIZON))
    prizes = goal_reward(np.arange(1, len(chance) + 1), task.step_limit)

    def advantages(values: np.ndarray, gae_lambda: float) -> tuple[np.ndarray, np.ndarray]:
        estimator = agent.estimator.gamma, gae_lambda, agent.estimator.bootstrap_timeouts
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
        "policy_grads": odds * (returns - true_values[:, None]),
        "value": values,
        "error": abs(true_values / visits - values),
        "td_size": np.sqrt((odds * squares).sum(1) / visits),
        "td": (odds * td_errors).sum(1),
        "gae": (odds * advantages(values, 0.95)[0]).sum(1),
    }
    kept = (visits > NEGLIGIBLE) | table["on_path"]
    return {name: column[kept] for name, column in table.items()} | {"shown": shown}


def graph_of(task: Task, agent: Agent, record: Start) -> StateGraph:
    """A worker keeps the latest ones, since it probes many agents on the same maps."""
    actions = agent.for_task(np.arange(agent.action_space.n))
    if (key := (content(record), *actions, task.family)) not in _GRAPHS:
        if len(_GRAPHS) >= KEPT_GRAPHS:
            del _GRAPHS[next(iter(_GRAPHS))]
        _GRAPHS[key] = explore(record, actions, USEFUL_ACTIONS[str(task.family)])
    return _GRAPHS[key]


@njit(cache=True)
def presence(successors: np.ndarray, probabilities: np.ndarray, steps: int) -> np.ndarray:
    """(steps, states): the chance that the episode is still going at a step, and is in that state."""
    chance = np.zeros((steps, len(successors)))
    chance[0, 0] = 1
    for step in range(steps - 1):
        going = False
        for state in range(len(successors)):
            for action in range(successors.shape[1] if chance[step, state] > 1e-12 else 0):
                going, successor = True, successors[state, action]
                if successor >= 0:
                    chance[step + 1, successor] += chance[step, state] * probabilities[state, action]
        if not going:
            return chance[: step + 1]
    return chance


@njit(cache=True)
def expected_advantages(
    successors: np.ndarray,
    probabilities: np.ndarray,
    chance: np.ndarray,
    values: np.ndarray,
    prizes: np.ndarray,
    gamma: float,
    gae_lambda: float,
    bootstrap_timeouts: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Each action's GAE advantage, and its squared TD error, summed over the expected visits to each state.

    `prizes` holds the reward for reaching the goal at each step. With values of 0 and λ = 1, an advantage is the
    true discounted return.
    """
    sums, squares = np.zeros(successors.shape), np.zeros(successors.shape)
    later = np.zeros(len(successors))
    for step in range(len(chance) - 1, -1, -1):
        discount = gamma if bootstrap_timeouts or step < len(chance) - 1 else 0.0
        now = np.zeros(len(successors))
        for state in range(len(successors)):
            for action in range(successors.shape[1] if chance[step, state] > 1e-12 else 0):
                error, onward, successor = -values[state], 0.0, successors[state, action]
                if successor == WON:
                    error += prizes[step]
                elif successor != LOST:
                    error += discount * values[successor]
                    onward = gamma * gae_lambda * later[successor]
                now[state] += probabilities[state, action] * (error + onward)
                sums[state, action] += chance[step, state] * (error + onward)
                squares[state, action] += chance[step, state] * error**2
        later = now
    return sums, squares
