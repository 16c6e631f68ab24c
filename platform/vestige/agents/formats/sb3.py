"""The agents of Stable-Baselines3 and sb3-contrib, through those libraries themselves."""

import copy
import json
import pickle
import re
import warnings
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from torch.utils._pytree import tree_leaves

from vestige.agents.advantages import Estimator
from vestige.agents.formats.sb3_policies import KINDS, Policy
from vestige.agents.model import from_unit_box, squashed, weights_alone, zero_unused
from vestige.agents.outside import NORM_SUFFIX, OutsideAgent
from vestige.records.observations import numbers_in, rows_in, rows_of, stacked
from vestige_analysis.errors import UserError

try:
    from stable_baselines3.common.save_util import json_to_data
    from stable_baselines3.common.vec_env import VecNormalize
except ImportError:
    raise UserError("reading it needs Stable-Baselines3: pip install stable-baselines3") from None

TRAINING_DATA = {
    "_last_obs": "the last observation of each training environment",
    "_last_original_obs": "observations from the last steps of training, as the environments gave them",
    "ep_info_buffer": "the returns and lengths of the last training episodes",
    "seed": "the training seed",
}
# Only training reads these, and a function that another Python pickled may not load.
SCHEDULES = {"learning_rate": 0.0, "lr_schedule": None, "clip_range": 0.0, "clip_range_vf": None}
SCHEDULES |= {"exploration_schedule": None}
NO_REPLAY: dict[str, Any] = {
    "buffer_size": 1,
    "replay_buffer_class": None,
    "replay_buffer_kwargs": {},
    "optimize_memory_usage": False,
}
UNREAD = dict.fromkeys(
    [*TRAINING_DATA, "_last_episode_starts", "_last_dones", "_last_lstm_states", "ep_success_buffer"]
)
NEEDS_NORM = "trained_behind_vecnormalize"  # an export has no last observations to tell by
LAST_SEEN = ("_last_obs", "_last_original_obs")
MAYBE_NORM = "An off-policy zip need not show that it trained behind VecNormalize. If it did, pass --vecnormalize."
LIKELY_NORM = (
    "The agent's last observations lie outside their bounds, so it probably trained behind VecNormalize. Pass that "
    "file as --vecnormalize, or pass --expected-return to show that it is fed rightly."
)


def read(path: Path, vecnormalize: Path | None = None) -> OutsideAgent:
    with zipfile.ZipFile(path) as archive:
        data = json.loads(archive.read("data"))
    replaced = SCHEDULES | UNREAD | (NO_REPLAY if "buffer_size" in data else {})
    of_gym = [key for key in ("observation_space", "action_space") if "'gym." in data[key][":type:"]]
    replaced |= {key: _from_gym(data[key]) for key in of_gym}
    with warnings.catch_warnings(action="ignore"):
        model = _algorithm(data).load(path, device="cpu", custom_objects=replaced)
        if data.get("_last_original_obs"):
            vars(model).update(json_to_data(json.dumps({key: data[key] for key in LAST_SEEN})))
    if not vecnormalize and _normalised(model):
        raise UserError("it trained behind VecNormalize: pass that file as --vecnormalize")
    norm = vecnormalize and pickle.loads(vecnormalize.read_bytes())  # the user has passed --trust-pickle
    if norm and not isinstance(norm, VecNormalize):
        raise UserError(f"{vecnormalize} holds no VecNormalize. Pass the file that `VecNormalize.save` wrote")
    agent = of_model(model, norm)
    agent.contents = [what for key, what in TRAINING_DATA.items() if data.get(key) is not None]
    if norm:
        agent.contents.append("in the VecNormalize file, the mean and variance of the training observations")
        agent.contents += ["in the VecNormalize file, the last observations"] * bool(len(norm.old_obs))
    return agent


def of_model(model: Any, norm: Any = None) -> OutsideAgent:
    if not (norm := norm or model.get_vec_normalize_env()) and _normalised(model):
        raise UserError("it trained behind VecNormalize: load it with that environment")
    # VecFrameStack may lie inside VecNormalize, or around it.
    by_frame = norm and numbers_in(norm.observation_space) != numbers_in(model.observation_space)
    name = _kind(type(model.policy))
    policy: Policy = KINDS[name][1](model.policy, norm, normalises=bool(norm) and not by_frame)

    def export(path: Path) -> None:
        outputs = policy(stacked([model.observation_space.sample()]), policy.initial_state(1))
        zero_unused(model.policy.parameters(), outputs)
        for optimiser in filter(None, (getattr(part, "optimizer", None) for part in model.policy.modules())):
            optimiser.state.clear()
        vars(model).update(UNREAD | {NEEDS_NORM: bool(norm)})
        with path.open("wb") as file:
            model.save(file)
        if norm:
            bare = copy.copy(norm.__dict__) | {"class_attributes": {}, "returns": None}
            (kept := VecNormalize.__new__(VecNormalize)).__dict__ = bare
            kept.old_obs, kept.old_reward = np.array([]), np.array([])
            kept.save(str(path.with_suffix(NORM_SUFFIX)))

    estimator = Estimator(model.gamma, bootstrap_timeouts=True, gae_lambda=getattr(model, "gae_lambda", 0.95))
    agent = OutsideAgent("Stable-Baselines3", policy, model.observation_space, model.action_space, estimator)
    agent.unscale = None if not model.policy.squash_output else from_unit_box if policy.deterministic else squashed
    agent.normalise, agent.masked = norm.normalize_obs if by_frame else None, name.startswith("Maskable")
    agent.export = None if "DQN" in name else export
    agent.weights = [] if norm else weights_alone(model.policy)
    agent.contents = [what for key, what in TRAINING_DATA.items() if getattr(model, key) is not None]
    if not norm and model._last_original_obs is not None and model.get_env() is None:
        agent.notes.append(MAYBE_NORM)
        inside = [all(map(model.observation_space.contains, _rows(getattr(model, key)))) for key in LAST_SEEN]
        agent.unchecked = LIKELY_NORM if inside == [False, True] else None
    return agent


def _normalised(model: Any) -> bool:
    """Whether the model proves that it trained behind VecNormalize.

    An on-policy one has original observations only then. An off-policy one without it keeps those of the step before.
    """
    if getattr(model, NEEDS_NORM, False) or model._last_original_obs is None:
        return getattr(model, NEEDS_NORM, False)
    last, original = ([(part.dtype, part.shape) for part in tree_leaves(getattr(model, key))] for key in LAST_SEEN)
    return not hasattr(model, "buffer_size") or last != original


def _rows(batch: Any) -> list[Any]:
    return [rows_of(batch, row) for row in range(rows_in(batch))]


def _algorithm(data: dict[str, Any]) -> Any:
    """A zip names its policy's class, and not its algorithm. TD3 loads DDPG's too."""
    if "sb3_contrib" in json.dumps(data["policy_class"]) or "cg_max_steps" in data:
        _contrib()
    with warnings.catch_warnings(action="ignore"):
        kind = json_to_data(json.dumps({"kind": data["policy_class"]})).get("kind")
    name = KINDS[_kind(kind)][0]
    name = name if name != "PPO" or "clip_range" in data else "TRPO" if "cg_max_steps" in data else "A2C"
    return getattr(import_module("stable_baselines3"), name, None) or getattr(_contrib(), name)


def _kind(policy_class: Any) -> str:
    for ancestor in getattr(policy_class, "__mro__", ()):
        if ancestor.__name__ in KINDS:
            return str(ancestor.__name__)
    known = ", ".join(algorithm for algorithm, _ in KINDS.values())
    raise UserError(f"its policy is not that of A2C, DDPG, {known}: load it yourself, and name it as module:object")


def _contrib() -> Any:
    try:
        return import_module("sb3_contrib")
    except ImportError:
        raise UserError("reading it needs sb3-contrib: pip install sb3-contrib") from None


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
