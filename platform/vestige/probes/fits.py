"""How well each of a d3rlpy agent's networks fits logged trajectories."""

import numpy as np
import torch
from d3rlpy.torch_utility import TorchMiniBatch

from vestige.agents.d3rlpy.algos import Algo, finite, has_critic, is_transformer
from vestige.agents.d3rlpy.transformer import Transformers
from vestige.agents.d3rlpy.transitions import Transitions
from vestige.probes.logged import CHUNK
from vestige.records.trajectories import Trajectories

TINY = 1e-12


@torch.no_grad()
def fits(agent: Algo, trajectories: Trajectories) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each signal for each trajectory, as a mean over its steps; and the agent's own action at every step."""
    agent.impl.modules.set_eval()
    steps = (_of_transformer if is_transformer(agent) else _of_q_learner)(agent, trajectories)
    actions, lengths = steps.pop("actions"), trajectories.lengths
    signals = {}
    for name, values in steps.items():
        means = np.add.reduceat(finite(values).astype(float), lengths.cumsum() - lengths) / lengths
        signals[name] = -np.log(means + TINY) if name.endswith("-fit") else means
    return signals, finite(actions)


def _of_transformer(agent: Algo, trajectories: Trajectories) -> dict[str, np.ndarray]:
    answers = Transformers([agent], 0).on_log(trajectories, trajectories.steps("observations"))
    logged = trajectories.steps("actions")
    if "probabilities" in answers:
        errors = -np.log(np.take_along_axis(answers["probabilities"], logged.astype(int), 1).ravel() + TINY)
    else:
        errors = ((answers["actions"] - logged) ** 2).mean(1)
    return {"action-fit": errors, "actions": answers["actions"]}


def _of_q_learner(agent: Algo, trajectories: Trajectories) -> dict[str, np.ndarray]:
    data = Transitions(agent, trajectories)
    chunks = [_per_step(agent, data[first : first + CHUNK]) for first in range(0, len(data), CHUNK)]
    steps = {name: torch.cat([chunk[name] for chunk in chunks]) for name in chunks[0]}
    if agent.action_scaler:
        steps["actions"] = agent.action_scaler.reverse_transform(steps["actions"])
    return {name: values.cpu().numpy() for name, values in steps.items()}


def _per_step(agent: Algo, batch: TorchMiniBatch) -> dict[str, torch.Tensor]:
    """A name that ends in -fit holds an error."""
    impl, modules, states = agent.impl, agent.impl.modules, batch.observations
    best, critic = impl.inner_predict_best_action(states), has_critic(agent)
    if best.is_floating_point():
        logged = batch.actions
        signals = {"action-fit": (best - logged).square().mean(1)}
        if hasattr(modules, "vae_decoder"):
            typical = modules.vae_decoder(states, best.new_zeros(len(best), 2 * impl.action_size))
            signals["imitator-fit"] = (typical - logged).square().mean(1)
    else:
        logged, surprise = batch.actions.long().ravel(), torch.nn.CrossEntropyLoss(reduction="none")
        signals = {"action-fit": surprise(impl._q_func_forwarder.compute_expected_q(states), logged)} if critic else {}
        if hasattr(modules, "imitator"):
            signals["imitator-fit"] = surprise(modules.imitator(states).logits, logged)
    if not critic:
        return signals | {"actions": best}
    value, logged_value = impl.inner_predict_value(states, best), impl.inner_predict_value(states, logged)
    target = batch.rewards.ravel() + agent.gamma * (1 - batch.terminals.ravel()) * impl.compute_target(batch).mean(1)
    errors = (logged_value - target).square()
    return signals | {"td-fit": errors, "q-gap": logged_value - value, "value": value, "actions": best}


def perturbed_values(critic: Algo, states: np.ndarray, actions: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """TrajAuditor's feature: the value, at a perturbed state, of the action that was chosen at the clean one."""
    moved = (states + noise).reshape(-1, *critic.observation_shape)
    parts = range(0, len(states), CHUNK)
    return finite(np.concatenate([critic.predict_value(moved[n : n + CHUNK], actions[n : n + CHUNK]) for n in parts]))
