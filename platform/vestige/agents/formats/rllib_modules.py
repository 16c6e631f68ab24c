"""The outputs of RLlib's modules, which are fed directly or through their checkpoint's own connectors."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.core.rl_module.apis import QNetAPI, ValueFunctionAPI
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from torch.utils._pytree import tree_map

from vestige.agents.model import Model, Outputs, to_unit_box
from vestige.records.observations import rows_of


class Direct(Model):
    def __init__(self, module: Any, normalises_actions: bool) -> None:
        self._module, self._critic = module.eval(), not module.inference_only
        module.inference_only = False  # or it would refuse the one forward pass that keeps a gradient
        space = module.action_space
        self.rescales = normalises_actions and isinstance(space, spaces.Box) and space.is_bounded()
        self.is_sac = hasattr(module, "pi_encoder")
        self.deterministic = isinstance(module, QNetAPI) and not self.is_sac

    def __call__(self, seen: Any, state: Any) -> Outputs:
        as_tensor = torch.tensor if isinstance(seen, dict) else lambda part: torch.tensor(part, dtype=torch.float32)
        return self._outputs({"obs": tree_map(as_tensor, seen)})

    def action_value(self, inputs: Any, actions: np.ndarray) -> Any:
        batch = {"obs": inputs, "actions": self._as_chosen(actions).astype(np.float32)}
        return self._module.compute_q_values(tree_map(torch.tensor, batch))

    def _as_chosen(self, actions: np.ndarray) -> np.ndarray:
        return to_unit_box(actions, self._module.action_space) if self.rescales else actions

    def _outputs(self, batch: dict[str, Any]) -> Outputs:
        module = self._module
        if self.deterministic:
            found = module.compute_q_values(batch)
            outputs = {"q": found["qf_preds"]}
        else:
            found = module._forward_exploration(batch) if self.is_sac else module.forward_train(batch)
            outputs = {"logits": found["action_dist_inputs"]}
        if self.is_sac and self._critic and isinstance(module.action_space, spaces.Discrete):
            outputs["q"] = module.compute_q_values(batch, squeeze=False)
        elif self.is_sac and self._critic:
            value = module.compute_q_values(batch | {"actions": outputs["logits"].chunk(2, -1)[0].tanh()})
            outputs |= {"value": value, "inputs": tree_map(np.asarray, batch["obs"])}
        elif self._critic and isinstance(module, ValueFunctionAPI):
            outputs["value"] = module.compute_values(batch)
        return outputs | (
            {"state": tree_map(lambda part: part.detach().numpy(), found["state_out"])}
            if found.get("state_out")
            else {}
        )


class Connected(Direct):
    """Connectors work on whole episodes, so its memory is RLlib's own record of each."""

    def __init__(self, module: Any, normalises_actions: bool, pipeline: Any) -> None:
        super().__init__(module, normalises_actions)
        self._pipeline = pipeline
        for connector in pipeline.connectors:
            if hasattr(connector, "_update_stats"):  # a filter would go on learning from the audit's own episodes
                connector._update_stats = False

    def initial_state(self, count: int) -> Any:
        episodes = np.empty(count, object)
        for row in range(count):
            episodes[row] = SingleAgentEpisode(
                observation_space=self._pipeline.input_observation_space, action_space=self._module.action_space
            )
        return {"episodes": episodes}

    def __call__(self, seen: Any, state: Any) -> Outputs:
        for row, episode in enumerate(episodes := state["episodes"]):
            if "actions" in state:
                extra = {"state_out": rows_of(state["recurrent"], row)} if "recurrent" in state else {}
                episode.add_env_step(
                    rows_of(seen, row), state["actions"][row], state["rewards"][row], extra_model_outputs=extra
                )
            else:
                episode.add_env_reset(rows_of(seen, row))
        outputs = self._outputs(self._pipeline(rl_module=self._module, episodes=list(episodes), explore=False))
        memory = {"recurrent": outputs["state"]} if "state" in outputs else {}
        return outputs | {"state": {"episodes": episodes} | memory}

    def observe(self, state: Any, actions: np.ndarray, rewards: np.ndarray) -> Any:
        return state | {"actions": self._as_chosen(actions), "rewards": rewards}
