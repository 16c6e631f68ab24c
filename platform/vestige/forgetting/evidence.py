"""Question the agents about the episodes. It runs in the driver, so that no answer is stored."""

from collections.abc import Sequence

import numpy as np
import torch

from vestige.forgetting.case import Case
from vestige.offline import agents
from vestige.offline.shards import Ensemble
from vestige.offline.signals import CHUNK, finite
from vestige.offline.trajectories import Trajectory, states_of
from vestige.offline.transitions import Transitions
from vestige.store import Entry
from vestige_analysis import verification
from vestige_analysis.pulls import Answers, Episodes
from vestige_analysis.verification import Findings

RETAINED_SAMPLE, ROLLOUTS = 100, 20


def units(case: Case) -> np.ndarray:
    """For the forgotten and then the held-out episodes: their owners, where both sides have several."""
    sides = case.forgotten, held_out(case)
    owners = [[case.owner_of.get(one.id) for one in side] for side in sides]
    if all(None not in side and len(set(side)) > 1 for side in owners):
        return np.unique(
            [f"{number} {name}" for number, side in enumerate(owners) for name in side], return_inverse=True
        )[1]
    return np.arange(sum(map(len, sides)))


def held_out(case: Case) -> list[Trajectory]:
    return case.held_out.usable if case.held_out else []


def examine(case: Case, unlearned: Ensemble, panel: Sequence[Entry]) -> Findings:
    """Without a panel, only the agreement and the return are measured."""
    sample = sorted(case.retained, key=lambda one: one.id)[:RETAINED_SAMPLE]
    others = held_out(case) if panel else []
    pool, first = [*(case.forgotten if panel else []), *others, *sample], case.original.first.agent
    logged = np.concatenate([one.actions[: one.transitions] for one in pool])
    discrete = agents.is_discrete(first)
    episodes = Episodes(
        lengths=np.array([one.transitions for one in pool]),
        forgotten=len(case.forgotten) if panel else 0,
        held_out=len(others),
        states=states_of(pool),
        actions=np.eye(first.action_size)[logged.ravel().astype(int)] if discrete else logged,
        discrete=discrete,
    )
    original, suspect = (_answers(one.agents, pool) for one in (case.original.acting, unlearned))
    references = [_answers([agents.unpack(entry)], pool) for entry in panel]
    returns = (
        {name: _returns(case, one) for name, one in [("original", case.original.acting), ("unlearned", unlearned)]}
        if case.task
        else None
    )
    matched = (units(case), np.array([_features(one) for one in case.forgotten + others])) if others else None
    return verification.verify(episodes, original, suspect, references, matched, returns)


def _features(one: Trajectory) -> np.ndarray:
    """What an episode looks like without any agent."""
    columns = np.hstack(
        [one.observations[: len(one)].reshape(len(one), -1)[:, :500], one.actions, one.rewards[:, None]]
    )
    return np.hstack([len(one), one.terminated, columns.mean(0), columns.std(0)])


def _returns(case: Case, agent: Ensemble) -> np.ndarray:
    assert case.task
    shape = agent.agents[0].observation_shape
    played = case.task.play(lambda seen, _: finite(agent.predict(seen.reshape(-1, *shape))), list(range(ROLLOUTS)))
    return np.array([one.total_reward for one in played])


def _answers(members: Sequence[agents.Agent], pool: list[Trajectory]) -> Answers:
    each = [_per_step(agent, pool) for agent in members]
    return {name: np.mean([one[name] for one in each], 0) for name in each[0]}


@torch.no_grad()
def _per_step(agent: agents.Agent, pool: list[Trajectory]) -> Answers:
    impl, data, chunks = agent.impl, Transitions(agent, pool), []
    impl.modules.set_eval()
    torch.manual_seed(0)  # BCQ and BEAR draw candidates
    for batch in (data[first : first + CHUNK] for first in range(0, len(data), CHUNK)):
        states = batch.observations
        found = {"action": (best := impl.inner_predict_best_action(states))}
        if not best.is_floating_point():
            found["action"] = torch.eye(agent.action_size)[best]
            if hasattr(impl, "_q_func_forwarder"):
                found["leaning"] = impl._q_func_forwarder.compute_expected_q(states).softmax(1)
        elif agent.action_scaler:
            found["action"] = agent.action_scaler.reverse_transform(best)
        if hasattr(impl, "compute_target"):  # behaviour cloning has no critic
            found["value"] = impl.inner_predict_value(states, best)
        chunks.append(found)
    return {name: finite(torch.cat([chunk[name] for chunk in chunks]).numpy()).astype(float) for name in chunks[0]}
