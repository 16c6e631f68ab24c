"""A bare network, exported or the user's own. Nothing says what its outputs mean, so their names and shapes must."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from torch.utils._pytree import tree_map

from vestige.agents.model import Hints, Model, Outputs, from_unit_box
from vestige.records.observations import rows_in
from vestige_analysis.errors import UserError

ROLES = ("action", "logits", "value", "q")
USUAL_NAMES = {
    "action": r"(deterministic_)?(continuous_|discrete_)?actions?|act|mu|mean|action_mean",
    "spread": r"(action_)?(log_?)?(std|stds|stddev|sigma|sigmas)",
    "logits": r"(action_|policy_)?logits|action_dist_inputs",
    "policy": r"(action_|policy_)?(probs|probabilities)",
    "value": r"(state_)?values?|v|vf_preds",
    "q": r"q|q_?values?|qf_preds",
    "state": "state",
}
FAR = 1e4  # observations this large drive a squashed action to its ends
NO_GAMMA = "A network does not say what discount it trained with. The attacks on its critic are stronger with --gamma."
RESCALED = (
    "The network's actions are taken to run from −1 to 1, and are rescaled to the task's range, as Stable-Baselines3 "
    "and RLlib do. If that is wrong, pass --no-rescale-actions."
)


class Network(Model):
    _rescaled: spaces.Box | None = None
    _spread_is_log = False

    @abstractmethod
    def run(self, seen: Any, state: Any) -> Any:
        """One output, a sequence of them, or a dict."""

    def __call__(self, seen: Any, state: Any) -> Outputs:
        named = self._named(seen, state)
        outputs = {role: named[name] for role, name in self.roles.items()}
        if "spread" in outputs:
            outputs["policy"] = self._gaussian(outputs.pop("action"), outputs.pop("spread"))
        elif (space := self._rescaled) and "action" in outputs:
            outputs["action"] = from_unit_box(outputs["action"].reshape(-1, *space.shape), space)
        elif space:
            means, logs = np.split(outputs["logits"].reshape(rows_in(seen), -1), 2, axis=1)
            outputs["logits"] = np.hstack([from_unit_box(means, space), logs + np.log((space.high - space.low) / 2)])
        return outputs

    def adapt(self, example: Any, actions: spaces.Space, hints: Hints) -> list[str]:
        state = self.initial_state(rows_in(example))
        named = self._named(example, state)
        unnamed = hints.only_output and named.keys() - {"state"} == {"0"}
        self.roles = roles = _roles(named, actions, {str(hints.only_output): "0"} if unnamed else hints.outputs)
        if "logits" in roles or "policy" in roles:  # it is audited with all that its policy might do
            roles.pop("action", None)
        if "spread" in roles and (
            "action" not in roles or named[roles["spread"]].shape != named[roles["action"]].shape
        ):
            del roles["spread"]  # such as one that all observations share
        if "spread" in roles:
            self._spread_is_log = "log" in roles["spread"].lower() or named[roles["spread"]].min() <= 0
        elif "action" in roles:
            self.deterministic = np.array_equal(named[roles["action"]], self._named(example, state)[roles["action"]])
        notes = ["The network's outputs are read as " + ", ".join(f"{role}={roles[role]}" for role in roles) + "."]
        notes += [NO_GAMMA] * bool(roles.keys() & {"value", "q"} and not hints.gamma)
        bounded = isinstance(actions, spaces.Box) and actions.is_bounded()
        if hints.rescale_actions and not bounded:
            raise UserError("--rescale-actions needs an environment with continuous, bounded actions")
        if not (isinstance(actions, spaces.Box) and bounded and ((actions.low != -1) | (actions.high != 1)).any()):
            return notes
        guessed = hints.rescale_actions is None and (
            roles.get("logits") == "action_dist_inputs" or self._squashes(example)
        )
        self._rescaled = actions if hints.rescale_actions or guessed else None
        return notes + [RESCALED] * guessed

    def _gaussian(self, means: np.ndarray, spreads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        spreads = np.exp(spreads) if self._spread_is_log else spreads
        if space := self._rescaled:
            return from_unit_box(means, space), spreads * (space.high - space.low) / 2
        return means, spreads

    def _named(self, seen: Any, state: Any) -> dict[str, Any]:
        return by_name(tree_map(np.asarray, self.run(seen, state)))

    def _squashes(self, example: Any) -> bool:
        if "action" not in self.roles:
            return False
        rng, count = np.random.default_rng(0), rows_in(example)

        def far(part: np.ndarray) -> np.ndarray:
            return (FAR * rng.normal(size=part.shape)).astype(part.dtype) if part.dtype.kind == "f" else part

        tried = [self._named(tree_map(far, example), self.initial_state(count))[self.roles["action"]] for _ in range(8)]
        return bool(0.999 < np.abs(tried).max() <= 1)


def by_name(outputs: Any) -> dict[str, Any]:
    """Outputs without a name go by their place, from 0."""
    if isinstance(outputs, Mapping):
        return {str(name): part for name, part in outputs.items()}
    return {str(n): part for n, part in enumerate(outputs if isinstance(outputs, tuple | list) else [outputs])}


def parse_outputs(given: Mapping[str, Any] | list[str]) -> dict[str, str]:
    pairs = given.items() if isinstance(given, Mapping) else [one.partition("=")[::2] for one in given]
    outputs = {role.strip().lower(): str(name).strip() for role, name in pairs}
    if len(outputs) < len(pairs) or not (all(outputs.values()) and outputs.keys() <= {*ROLES}):
        raise UserError(f"--output takes ROLE=NAME, once for each role. The roles are {', '.join(ROLES)}")
    return outputs


def _roles(named: dict[str, Any], actions: Any, chosen: dict[str, str]) -> dict[str, str]:
    """The user's choice, then the usual names, then what the shapes leave no doubt about."""
    listed = ", ".join(f"{name} of shape {np.shape(part)[1:]}" for name, part in named.items() if name != "state")
    for role, name in chosen.items():
        if name not in named:
            raise UserError(f"--output {role}={name}: the network has no such output. It has {listed}")
        if re.fullmatch(USUAL_NAMES["spread"], name.lower()):
            raise UserError(f"--output {role}={name}: that is the spread of a policy. The network has {listed}")
    roles = dict(chosen)
    # A sampled action tells no more than the deterministic one beside it.
    named = {name: part for name, part in named.items() if f"deterministic_{name}" not in named}
    for role, pattern in USUAL_NAMES.items():
        found = [name for name in named if re.fullmatch(pattern, name.lower()) and name not in roles.values()]
        if role == "action" and isinstance(actions, spaces.Discrete):  # scores may go by that name too
            found = [name for name in found if np.size(named[name]) == len(named[name])]
        # PyTorch names an output after its last operation, which may be `mean`.
        if len(found) == 1 and role not in roles and not (found == ["mean"] and not isinstance(actions, spaces.Box)):
            roles[role] = found[0]
    rest = {name: part for name, part in named.items() if name not in roles.values()}
    rest = {name: part for name, part in rest.items() if not re.search("log_?prob|logp|entropy", name.lower())}
    if not chosen:
        roles |= _by_shape(rest, actions, roles)
    doubtful = [name for name in rest if name not in roles.values()] if not chosen else []
    if doubtful or not roles.keys() - {"value", "state", "spread"}:
        kinds = ("action",) if isinstance(actions, spaces.Box) else ("logits", "q")
        candidate = roles.get(kinds[0]) or (doubtful[0] if len(doubtful) == 1 else "NAME")
        example = " or ".join(f"--output {role}={candidate}" for role in kinds)
        raise UserError(
            f"it is unclear what the network's outputs mean. They are {listed}. Name each that the audit should read "
            f"as an action, logits, a value or q, such as {example}"
        )
    return roles


def _by_shape(rest: dict[str, Any], actions: Any, known: Mapping[str, str]) -> dict[str, str]:
    """It takes the outputs that need no role out of `rest`."""
    shapes = [np.shape(part)[1:] for part in rest.values()]
    if not known.keys() - {"state"} and shapes[1:] == [
        (1,),
        (),
    ]:  # an actor-critic of Stable-Baselines3: action, value and log_prob
        rest.popitem()
        return dict(zip(("action", "value"), rest, strict=True))
    widths = {name: np.size(part) // len(part) for name, part in rest.items()}
    whole = [name for name, part in rest.items() if part.dtype.kind in "iu"]
    single = [name for name in rest if widths[name] == 1 and name not in whole]
    wide = [name for name in rest if widths[name] > 1 and name not in whole]
    found: dict[str, list[str]] = {"action": whole}
    if known.keys() - {"value", "state", "spread"} or whole or wide:
        found["value"] = single
    elif len(rest) == 1:
        found["action"] = single
    if isinstance(actions, spaces.Box):
        found["action"] += [name for name in wide if widths[name] == actions.low.size]
    elif all(rest[name].min() >= 0 and np.allclose(rest[name].sum(-1), 1) for name in wide):
        found["policy"] = wide
    elif "value" in known or single:  # beside a state's value, a score for each action is the policy's
        found["logits"] = wide
    return {role: names[0] for role, names in found.items() if len(names) == 1 and role not in known}
