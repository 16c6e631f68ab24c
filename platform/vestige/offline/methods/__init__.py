"""The unlearning methods by name. Each changes a copy of the original agent, and yields after every step."""

import inspect
from typing import NamedTuple

from vestige import plugins
from vestige_analysis.errors import UserError


class Method(NamedTuple):
    description: str
    function: str | None = None  # `module:object`, imported by the workers: d3rlpy takes seconds to load
    reads: tuple[str, ...] = ()  # its settings beside the number of steps: only they count in the store's key
    code: bytes = b""  # a user's own function, which the workers cannot import


METHODS = {
    "none": Method("the original, unchanged"),
    "retrain": Method("from scratch, on the retained trajectories"),
    "fine-tune": Method("further training on the retained trajectories", f"{__name__}.fine_tune:fine_tune"),
    "random-reward": Method("further training, with random rewards", f"{__name__}.random_reward:random_reward"),
    "trajdeleter": Method(
        "forgetting, then convergence, as the slides state",
        f"{__name__}.trajdeleter:trajdeleter",
        ("forgetting_steps", "strength", "anchor"),
    ),
    "trajdeleter-released": Method(
        "negated rewards, as the authors' code has it",
        f"{__name__}.trajdeleter_released:trajdeleter_released",
        ("forgetting_steps", "strength"),
    ),
    "scrub": Method(
        "weights shrunk and perturbed, then a short recovery", f"{__name__}.scrub:scrub", ("shrink", "noise")
    ),
    "sharded": Method("an ensemble on disjoint shards, of which the touched ones are retrained"),
}
# Agents that have forgotten nothing, or are of no use. An audit that clears one of them is broken.
CONTROLS = {
    "reseeded": Method("from scratch with another seed, on all that the original saw"),
    "shifted-q": Method("the original, with a constant added to Q", f"{__name__}.controls:shift_q"),
    "other-set": METHODS["trajdeleter"]._replace(description="trajdeleter, asked to forget other trajectories"),
    "destroyed": Method("the original, with its weights drawn afresh", f"{__name__}.controls:destroy"),
}


def spelled(written: str, known: dict[str, Method]) -> str:
    if ":" in written and known is METHODS:
        return written
    if (name := written.lower().replace("_", "-")) not in known:
        raise ValueError(f"there is no {written!r}; choose from {', '.join(known)}")
    return name


def find(name: str) -> Method:
    if ":" not in name:
        return (METHODS | CONTROLS)[name]
    if not callable(function := plugins.load(name)):
        raise UserError(f"{name} should be a function of one request")
    return Method((inspect.getdoc(function) or "").partition("\n")[0], name, code=plugins.pack(name))
