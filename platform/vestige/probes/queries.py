"""Where an agent goes on each record, and which way each record would pull its answers there if it trained on it."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.signal import lfilter
from scipy.sparse import csr_array

from vestige.agents.agent import Arrays
from vestige.agents.ppo.agent import PPOAgent
from vestige.agents.rollouts import roll_out
from vestige.probes.exact_signals import graph_of, state_table
from vestige.records.starts import Starts
from vestige.records.views import distinct, view_hashes

SELDOM, STEPS_PER_RECORD = 0.003, 50


class Visits(NamedTuple):
    """`views` holds observations. The other arrays have a row for each time that a record leads to one of them."""

    views: np.ndarray
    record: np.ndarray
    view: np.ndarray
    visits: np.ndarray  # expected in an episode
    pulls: np.ndarray  # the advantages summed over those visits, and then the policy gradient in each actor output

    def by_record(self, column: np.ndarray, records: int) -> csr_array:
        return csr_array((column, (self.record, self.view)), shape=(records, len(self.views)))


def on_maps(agent: PPOAgent, maps: Starts) -> Visits:
    """Exact, and with every view of every map in an order that is the same for all agents."""
    views = distinct(np.concatenate([distinct(graph_of(maps.task, agent, one).views)[0] for one in maps]))[0]
    order = np.argsort(hashes := view_hashes(views))
    tables = [state_table(maps.task, agent, one) for one in maps]
    states = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    record, met = np.repeat(np.arange(len(maps)), [len(one["view"]) for one in tables]), states["visits"] > SELDOM
    view, pulls = (
        np.searchsorted(hashes[order], states["view"]),
        np.column_stack([states["gae"], states["policy_grads"]]),
    )
    return Visits(views[order], record[met], view[met], states["visits"][met].astype("f4"), pulls[met].astype("f4"))


def in_rollouts(agent: PPOAgent, starts: Starts, rng: np.random.Generator) -> Visits:
    """From evenly spaced steps of one episode on each record."""
    steps = roll_out(agent, starts, 1, rng, log=True)
    lengths, decay = steps["lengths"].ravel(), agent.estimator.gamma * agent.estimator.gae_lambda
    values, onward = (agent.answer(steps[name])["values"] for name in ("observations", "reached"))
    errors = steps["rewards"] + agent.estimator.gamma * onward * ~steps["terminated"] - values
    advantages = np.concatenate(
        [lfilter([1], [1, -decay], own[::-1])[::-1] for own in np.split(errors, lengths.cumsum()[:-1])]
    )
    kept = np.unique(lengths.cumsum() - 1 - np.outer(np.arange(STEPS_PER_RECORD), lengths) // STEPS_PER_RECORD)
    outputs = torch.tensor(steps["logits"][kept], requires_grad=True)
    log_probs, _ = agent.policy.log_prob_and_entropy(outputs, torch.from_numpy(steps["actions"][kept]))
    pulls = advantages[kept, None] * np.c_[np.ones(len(kept)), torch.autograd.grad(log_probs.sum(), outputs)[0]]
    record = np.repeat(np.arange(len(starts)), lengths)[kept]
    return Visits(
        steps["observations"][kept], record, np.arange(len(kept)), np.ones(len(kept), "f4"), pulls.astype("f4")
    )


def query_answers(agent: PPOAgent, visits: Visits) -> Arrays:
    """What `chosen-queries` chooses from."""
    answers = agent.answer(visits.views)
    logits = answers["logits"] - answers["logits"].mean(1, keepdims=True)  # which the probabilities give too
    found = visits._asdict() | {"answers": np.column_stack([agent.released(answers["values"]), logits])}
    return {f"queries.{name}": array for name, array in found.items()}
