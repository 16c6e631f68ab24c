"""The unlearning methods by name. Each changes a copy of the original agent, and yields after every step."""

from typing import NamedTuple

from vestige.runtime.keys import method_key
from vestige.runtime.plugins import Parameters, Plugin, installed, is_own, load
from vestige_analysis.errors import UserError


class Method(NamedTuple):
    description: str
    function: str | None = None  # `module:object`, imported by the workers: d3rlpy takes seconds to load
    key: str | None = None  # its name in store keys, which must stay as it is when the code moves
    reads: tuple[str, ...] = ()  # its settings beside the number of steps: only they count in the store's key
    own: Plugin | None = None  # a user's function, which the workers cannot import
    needs_critic: bool = False
    cost: int = 1  # of one of its steps, in whole updates
    checkpoints: int = 0  # of the original's training, which it reads


def _shipped(description: str, function: str, *reads: str, needs_critic: bool = True) -> Method:
    return Method(description, f"{__name__}.{function}", method_key(function), reads, needs_critic=needs_critic)


METHODS = {
    "none": Method("the original, unchanged"),
    "retrain": Method("from scratch, on the retained trajectories"),
    "fine-tune": _shipped("further training on the retained trajectories", "fine_tune:fine_tune", needs_critic=False),
    "random-reward": _shipped("further training, with random rewards", "random_reward:random_reward"),
    "trajdeleter": _shipped(
        "forgetting, then convergence, as the slides state",
        *("trajdeleter:trajdeleter", "forgetting_steps", "strength", "anchor"),
    ),
    "trajdeleter-released": _shipped(
        "negated rewards, as the authors' code has it",
        *("trajdeleter_released:trajdeleter_released", "forgetting_steps", "strength"),
    ),
    "shrink-perturb": _shipped(
        "weights shrunk and perturbed, then a short recovery",
        *("shrink_perturb:shrink_perturb", "shrink", "noise"),
        needs_critic=False,
    ),
    "neggrad+": _shipped("further training, with ascent on the forgotten actions", "neggrad:neggrad", "ascent"),
    "kurmanji-scrub": _shipped(
        "SCRUB: passes that leave the original on forgotten states, and passes that follow it on retained ones",
        *("kurmanji_scrub:alternating", "forgetting_steps", "strength", "anchor"),
    ),
    "relearn": _shipped(
        "a new policy from the retained log, under the original's critic",
        *("relearn:relearn", "learning_rate", "shrink", "noise"),
        needs_critic=False,
    )._replace(cost=4),
    "sharded": Method("SISA: an ensemble on disjoint shards, of which the touched ones are retrained"),
}
# Agents that have forgotten nothing, or are of no use. An audit that clears one of them is broken.
CONTROLS = {
    "reseeded": Method("from scratch with another seed, on all that the original saw"),
    "shifted-q": _shipped("the original, with a constant added to Q", "controls:shift_q"),
    "other-set": METHODS["trajdeleter"]._replace(description="trajdeleter, asked to forget other trajectories"),
    "destroyed": _shipped("the original, with its weights drawn afresh", "controls:destroy", needs_critic=False),
}


def spelled(written: str, known: dict[str, Method]) -> str:
    if known is METHODS and written not in METHODS and is_own("method", written):
        return written
    if (name := written.lower().replace("_", "-")) not in known:
        raise ValueError(f"there is no {written!r}; choose from {', '.join(known)}")
    return name


def find(name: str, parameters: Parameters | None = None) -> Method:
    if shipped := (METHODS | CONTROLS).get(name):
        return shipped
    if not callable(load(installed("method").get(name, name))):
        raise UserError(f"{name} should be a function of one request")
    own = Plugin.find("method", name, parameters)
    return Method(own.description, name, name, own=own, checkpoints=getattr(own.unbound, "checkpoints", 0))
