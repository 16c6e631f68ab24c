"""Stable-Baselines3's PPO and A2C, through the library itself."""

import contextlib
import copy
import io
import json
import pickle
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from vestige.agents.advantages import Estimator
from vestige.agents.outside import NORM_SUFFIX, OutsideAgent, from_unit_box, zero_unused
from vestige.records.observations import stacked
from vestige_analysis.errors import UserError

try:
    with contextlib.redirect_stderr(io.StringIO()):  # it imports the old gym, which prints a notice
        from stable_baselines3 import A2C, PPO
        from stable_baselines3.common.policies import ActorCriticPolicy
        from stable_baselines3.common.vec_env import VecNormalize
except ImportError:
    raise UserError("reading it needs Stable-Baselines3: pip install stable-baselines3") from None

TRAINING_DATA = {
    "_last_obs": "the last observation of each training environment",
    "_last_original_obs": "the same observations before they were normalised",
    "ep_info_buffer": "the returns and lengths of the last training episodes",
    "seed": "the training seed",
}
# Only training reads these, and a function that another Python pickled may not load.
SCHEDULES = {"learning_rate": 0.0, "lr_schedule": None, "clip_range": 0.0, "clip_range_vf": None}
UNREAD = dict.fromkeys([*TRAINING_DATA, "_last_episode_starts", "_last_dones", "ep_success_buffer"])
NEEDS_NORM = "trained_behind_vecnormalize"  # an export has no last observations to tell by
ONLY = "of Stable-Baselines3, only PPO and A2C without memory or masks are read: wrap others as module:function"


class Model:
    def __init__(self, model: Any, norm: Any) -> None:
        self._net, self._norm = model.policy.to("cpu"), norm
        self._net.set_training_mode(False)

    def policy(self, seen: Any) -> Any:
        chances = self._net.get_distribution(self._tensor(seen)).distribution
        return chances.probs if hasattr(chances, "probs") else (chances.mean, chances.stddev)

    def value(self, seen: Any) -> np.ndarray:
        values = self._net.predict_values(self._tensor(seen)).numpy()
        return self._norm.unnormalize_reward(values) if self._norm else values

    def _tensor(self, seen: Any) -> Any:
        return self._net.obs_to_tensor(self._norm.normalize_obs(seen) if self._norm else seen)[0]


def read(path: Path, vecnormalize: Path | None = None) -> OutsideAgent:
    with zipfile.ZipFile(path) as archive:
        data = json.loads(archive.read("data"))
    if "gae_lambda" not in data or data["policy_class"].get("__module__", "").startswith("sb3_contrib"):
        raise UserError(ONLY)
    if (data.get("_last_original_obs") or data.get(NEEDS_NORM)) and not vecnormalize:
        raise UserError("it trained behind VecNormalize: pass that file as --vecnormalize")
    replaced = SCHEDULES | UNREAD
    of_gym = [key for key in ("observation_space", "action_space") if "'gym." in data[key][":type:"]]
    replaced |= {key: _from_gym(data[key]) for key in of_gym}
    with warnings.catch_warnings(action="ignore"):
        model = (PPO if "clip_range" in data else A2C).load(path, device="cpu", custom_objects=replaced)
    norm = vecnormalize and pickle.loads(vecnormalize.read_bytes())  # the user has passed --trust-pickle
    if norm and not isinstance(norm, VecNormalize):
        raise UserError(f"{vecnormalize} holds no VecNormalize")
    agent = of_model(model, norm)
    agent.contents = [what for key, what in TRAINING_DATA.items() if data.get(key) is not None]
    if norm:
        agent.contents.append("in the VecNormalize file, the mean and variance of the training observations")
        agent.contents += ["in the VecNormalize file, the last observations"] * bool(len(norm.old_obs))
    return agent


def of_model(model: Any, norm: Any) -> OutsideAgent:
    if not isinstance(model.policy, ActorCriticPolicy) or hasattr(model.policy, "lstm_actor"):
        raise UserError(ONLY)
    if not norm and (model._last_original_obs is not None or getattr(model, NEEDS_NORM, False)):
        raise UserError("it trained behind VecNormalize: load it with that environment")
    wrapped = Model(model, norm)

    def export(path: Path) -> None:
        zero_unused(model.policy.parameters(), wrapped.policy(stacked([model.observation_space.sample()])))
        model.policy.optimizer.state.clear()
        vars(model).update(UNREAD | {NEEDS_NORM: bool(norm)})
        with path.open("wb") as file:
            model.save(file)
        if norm:
            bare = copy.copy(norm.__dict__) | {"class_attributes": {}, "returns": None}
            (kept := VecNormalize.__new__(VecNormalize)).__dict__ = bare
            kept.old_obs, kept.old_reward = np.array([]), np.array([])
            kept.save(str(path.with_suffix(NORM_SUFFIX)))

    both_spaces = model.observation_space, model.action_space
    agent = OutsideAgent("Stable-Baselines3", wrapped, *both_spaces, Estimator(model.gamma, bootstrap_timeouts=True))
    if model.policy.squash_output:
        agent.unscale = lambda actions, space: from_unit_box(np.tanh(actions), space)
    agent.export = export
    agent.contents = [what for key, what in TRAINING_DATA.items() if getattr(model, key) is not None]
    return agent


def _from_gym(written: dict[str, Any]) -> spaces.Space:
    """Before version 2 the spaces were the old gym's, whose pickles no longer load. The zip also spells them out."""
    if "n" in written:
        return spaces.Discrete(int(written["n"]))
    shape, dtype = written.get("_shape") or written["shape"], np.dtype(written["dtype"])
    if dtype == np.uint8:
        return spaces.Box(0, 255, shape, np.uint8)
    ends = [np.array(re.sub(r"[][]|\.\.\.", " ", written[end]).split(), dtype) for end in ("low", "high")]
    low, high = (end.reshape(shape) if end.size == np.prod(shape) else np.full(shape, end[0]) for end in ends)
    return spaces.Box(low, high, dtype=dtype.type)
