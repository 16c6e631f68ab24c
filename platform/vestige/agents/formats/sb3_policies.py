"""The outputs of each kind of policy in Stable-Baselines3 and sb3-contrib."""

from typing import Any

import numpy as np
import torch

from vestige.agents.model import Model, Outputs, to_unit_box


class Policy(Model):
    def __init__(self, network: Any, norm: Any, normalises: bool) -> None:
        self._net, self._norm, self._normalises = network.to("cpu"), norm, normalises
        self._net.set_training_mode(False)

    def _tensor(self, seen: Any) -> Any:
        return self._net.obs_to_tensor(self._norm.normalize_obs(seen) if self._normalises else seen)[0]

    def _unscaled(self, values: torch.Tensor) -> np.ndarray:
        """VecNormalize scales the rewards, and so the values."""
        return self._norm.unnormalize_reward(values.detach().numpy()) if self._norm else values.detach().numpy()


class ActorCritic(Policy):
    def __call__(self, seen: Any, state: Any) -> Outputs:
        inputs = self._tensor(seen)
        return _chances(self._net.get_distribution(inputs)) | {
            "value": self._unscaled(self._net.predict_values(inputs))
        }


class Recurrent(Policy):
    """Its memory has the hidden and the cell state of the actor's LSTM, and then of the critic's."""

    def initial_state(self, count: int) -> Any:
        layers, _, width = self._net.lstm_hidden_state_shape
        return np.zeros((count, 4, layers, width), np.float32)

    def __call__(self, seen: Any, state: Any) -> Outputs:
        from sb3_contrib.common.recurrent.type_aliases import RNNStates

        parts = tuple(torch.tensor(state).permute(1, 2, 0, 3).contiguous())
        _, values, _, after = self._net(
            self._tensor(seen), RNNStates(parts[:2], parts[2:]), torch.zeros(len(state)), True
        )
        memory = torch.stack([*after.pi, *after.vf]).permute(2, 0, 1, 3).detach().numpy()
        return _chances(self._net.action_dist) | {"value": self._unscaled(values), "state": memory}


class QNetwork(Policy):
    deterministic = True

    def __call__(self, seen: Any, state: Any) -> Outputs:
        net, inputs = self._net, self._tensor(seen)
        return {"q": self._unscaled(net.q_net(inputs) if hasattr(net, "q_net") else net.quantile_net(inputs).mean(1))}


class DeterministicActor(Policy):
    deterministic = True

    def __call__(self, seen: Any, state: Any) -> Outputs:
        actions = self._net.actor(self._tensor(seen))
        return {"action": actions, "value": self._q(seen, actions), "inputs": seen}

    def action_value(self, inputs: Any, actions: np.ndarray) -> Any:
        return self._q(
            inputs, torch.tensor(to_unit_box(actions, self._net.action_space), dtype=torch.float32).flatten(1)
        )

    def _q(self, seen: Any, actions: torch.Tensor) -> np.ndarray:
        """The mean of the critics, and for TQC of their quantiles."""
        values = self._net.critic(self._tensor(seen), actions)
        return self._unscaled((torch.hstack(values) if isinstance(values, tuple) else values).flatten(1).mean(1))


class SquashedActor(DeterministicActor):
    deterministic = False

    def __call__(self, seen: Any, state: Any) -> Outputs:
        actor = self._net.actor
        means, log_spreads, more = actor.get_action_dist_params(self._tensor(seen))
        chances = _chances(actor.action_dist.proba_distribution(means, log_spreads, **more))
        return chances | {"value": self._q(seen, means.tanh()), "inputs": seen}


def _chances(distribution: Any) -> Outputs:
    """MultiDiscrete actions have a distribution for each choice. Masks apply to logits."""
    parts = getattr(distribution, "distributions", None) or distribution.distribution
    first = (parts := parts if isinstance(parts, list) else [parts])[0]
    if hasattr(first, "masks"):
        return {"logits": torch.hstack([part.logits for part in parts])}
    return {
        "policy": torch.hstack([part.probs for part in parts])
        if hasattr(first, "probs")
        else (first.mean, first.stddev)
    }


# By the name of a policy's class: the algorithm that loads it, and how it is asked.
KINDS: dict[str, tuple[str, type[Policy]]] = {
    "ActorCriticPolicy": ("PPO", ActorCritic),
    "MaskableActorCriticPolicy": ("MaskablePPO", ActorCritic),
    "RecurrentActorCriticPolicy": ("RecurrentPPO", Recurrent),
    "DQNPolicy": ("DQN", QNetwork),
    "QRDQNPolicy": ("QRDQN", QNetwork),
    "TD3Policy": ("TD3", DeterministicActor),
    "SACPolicy": ("SAC", SquashedActor),
    "TQCPolicy": ("TQC", SquashedActor),
}
