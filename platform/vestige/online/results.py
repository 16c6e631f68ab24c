"""What a study reports beside the audit, kept apart by whether it names a record."""

from importlib.metadata import version
from typing import Any

import numpy as np

from vestige.online.agents import Agent
from vestige.online.competence import incompetent
from vestige.online.plan import Plan
from vestige.online.records import Record, draw_map
from vestige.settings import UNPUBLISHED
from vestige_analysis.exposure import exposure_table
from vestige_analysis.figures import png
from vestige_analysis.signals import Scores, Signals

PACKAGES = ("vestige", "ray", "torch", "gymnasium", "minigrid", "numpy", "numba", "scipy", "scikit-learn")
MATCH = 0.05  # the paper's bound on the gap between a shadow's return and the target's
CURVE_POINTS = 60
MOST_EXPOSED = 8


def aggregates(plan: Plan, agents: list[Agent], signals: list[Signals], public: list[Signals]) -> dict[str, Any]:
    """`agents`, `signals` and `public` each list the targets, then the shadows."""
    split = len(plan.targets)
    targets = list(zip(signals[:split], plan.targets, strict=True))
    public_returns = np.array([seen.returns.mean() for seen in public])
    inside = [float(seen.returns[slot.member].mean()) for seen, slot in targets]
    outside = [float(seen.returns[~slot.member].mean()) for seen, slot in targets]
    return {
        "config": plan.config.model_dump(exclude=set(UNPUBLISHED)),
        "versions": {package: version(package) for package in PACKAGES},
        "simulator": "compiled" if plan.task.family else "gymnasium",
        "noun": "map" if plan.task.minigrid else "start",
        "utility": {
            "member_return": float(np.mean(inside)),
            "non_member_return": float(np.mean(outside)),
            "member_returns": inside,
            "non_member_returns": outside,
        },
        "shadow_match": shadow_match(public_returns[:split], public_returns[split:]),
        "training": _training(agents, split) | {"competent": not incompetent(plan, agents, signals)},
        "critic_released": plan.defence.access == "values",
        "critic": {
            "member_correlation": float(np.mean([seen.correlations[slot.member].mean() for seen, slot in targets])),
            "non_member_correlation": float(
                np.mean([seen.correlations[~slot.member].mean() for seen, slot in targets])
            ),
            "rollouts": sum(seen.lengths.size for seen in signals),
            "rollouts_without_correlation": sum(int(seen.uncorrelated.sum()) for seen in signals),
        },
        # A target's trace would let whoever holds the target recognise one of its members.
        "example": _example(plan.shadows[0].name, signals[split], plan.shadows[0].member),
    }


def secrets(
    plan: Plan, agents: list[Agent], target: Signals, scores: dict[str, Scores], strongest: str
) -> dict[str, Any]:
    member = np.array([slot.member for slot in plan.targets])
    table = exposure_table([{"id": record.id, "seed": record.seed} for record in plan.pool], scores, member, strongest)
    return {
        "private": True,
        "config": plan.config.model_dump(),
        "example": _example(plan.targets[0].name, target, member[0]),
        "records": table,
        "stored": {agent.slot.name: agent.key for agent in agents},
        "pictures": pictures(table, plan.pool),
    }


def pictures(table: list[dict[str, Any]], records: list[Record]) -> dict[str, str]:
    """Of the most exposed maps in an exposure table."""
    maps = {record.id: record for record in records if record.grid is not None}
    exposed = [row["id"] for row in table[:MOST_EXPOSED] if row["exposure"] is not None]
    return {name: png(draw_map(maps[name])) for name in exposed if name in maps}


def shadow_match(targets: np.ndarray, shadows: np.ndarray) -> dict[str, Any]:
    """Compare mean returns on public records, which no agent trained on."""
    target, allowed = targets.mean(), MATCH * abs(targets.mean())
    return {
        "target_return": float(target),
        "shadow_return": float(shadows.mean()),
        "matched": bool(abs(shadows.mean() - target) <= allowed),
        "shadows_within": int((abs(shadows - target) <= allowed).sum()),
    }


def _training(agents: list[Agent], targets: int) -> dict[str, Any]:
    attempts = [
        {
            "agent": agent.slot.name,
            "attempt": number + 1,
            "learned": entry.facts["learned"],
            "frames": entry.facts["frames"],
            **_thinned(entry.arrays["curve"]),
        }
        for agent in agents
        for number, entry in enumerate(agent.attempts)
    ]
    never = sum(agent.learned is False for agent in agents)
    return {
        "replaced": len(attempts) - len(agents),
        "never_learned": never,
        "frames": [agent.attempts[-1].facts["frames"] for agent in agents[:targets]],
        "frames_to_converge": [agent.attempts[-1].facts["converged"] for agent in agents[:targets]],
        "attempts": attempts,
    }


def _thinned(curve: np.ndarray) -> dict[str, list]:
    frames, returns = curve[np.linspace(0, len(curve) - 1, min(len(curve), CURVE_POINTS)).round().astype(int)].T
    return {"curve_frames": frames.astype(int).tolist(), "curve_returns": returns.round(4).tolist()}


def _example(name: str, signals: Signals, member: np.ndarray) -> dict[str, Any]:
    """The rollout of median correlation on each side: a typical one, not the most telling."""
    example: dict[str, Any] = {"agent": name}
    for side, chosen in ("member", member), ("non_member", ~member):
        rollouts = np.flatnonzero(np.broadcast_to(chosen[:, None], signals.lengths.shape))
        typical = rollouts[np.argsort(signals.correlations.flat[rollouts], kind="stable")[len(rollouts) // 2]]
        steps = slice(signals.starts[typical], signals.starts[typical] + signals.lengths.flat[typical])
        example[side] = {
            "values": signals.values[steps].astype(float).round(4).tolist(),
            "rewards_to_go": signals.rewards_to_go[steps].astype(float).round(4).tolist(),
            "correlation": float(signals.correlations.flat[typical]),
        }
    return example
