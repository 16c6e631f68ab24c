"""What a study reports beside the audit, kept apart by whether it names a record."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from vestige.records.grids import content
from vestige.records.starts import Starts, draw_map
from vestige.runtime.parts import Defence
from vestige.runtime.settings import UNPUBLISHED
from vestige.runtime.store import Entry, Store
from vestige.workflows.evaluate.scores import signal_table
from vestige.workflows.study.competence import incompetent
from vestige.workflows.study.plan import Plan
from vestige_analysis.evidence import Evidence
from vestige_analysis.reports.figures import png
from vestige_analysis.results import Fields, Mean, Results, header
from vestige_analysis.results.release import ReleaseFindings
from vestige_analysis.results.study import (
    Critic,
    DefenceEffect,
    Example,
    OnlineTraining,
    PlayedUtility,
    ShadowMatch,
    StudyResult,
    Twin,
)
from vestige_analysis.signals import Signals, within
from vestige_analysis.stats.exposure import exposure_table
from vestige_analysis.stats.intervals import mean_interval

PACKAGES = ("ray", "torch", "gymnasium", "minigrid", "numba", "scikit-learn")
MATCH = 0.05  # the paper's bound on the gap between a shadow's return and the target's
CURVE_POINTS = 60
MOST_EXPOSED = 8
Attempts = Mapping[str, list[tuple[str, Entry]]]  # each agent's keys and entries. The study uses the last
TWIN_KEYS = ("verdict", "reason", "strongest", "release", "utility", "critic", "training", "attacks", "canaries")


def public(
    plan: Plan, findings: ReleaseFindings, attempts: Attempts, signals: list[Signals], unseen: np.ndarray
) -> StudyResult:
    """`signals` are from the pool, and the returns `unseen` from the public records. The targets' come first."""
    split, returns = plan.config.targets, unseen.mean((1, 2))
    agents, utility, critic = {label: own[-1][1] for label, own in attempts.items()}, Fields(), Fields()
    for side, chosen in ("member", plan.member[:split]), ("non_member", ~plan.member[:split]):
        each = [float(seen.returns[own].mean()) for seen, own in zip(signals, chosen, strict=False)]
        utility |= {f"{side}_return": float(np.mean(each)), f"{side}_returns": each}
        correlations = [seen.correlations[own].mean() for seen, own in zip(signals, chosen, strict=False)]
        critic[f"{side}_correlation"] = float(np.mean(correlations))
    critic["rollouts"] = sum(seen.lengths.size for seen in signals)
    critic["rollouts_without_correlation"] = sum(int(seen.uncorrelated.sum()) for seen in signals)
    return {
        "kind": "study",
        **header(*PACKAGES),
        **findings,
        "config": plan.config.model_dump(exclude=set(UNPUBLISHED)),
        "agents": {},
        "simulator": "compiled" if plan.task.family else "gymnasium",
        "utility": cast(PlayedUtility, utility),
        "shadow_match": shadow_match(returns[:split], returns[split:]),
        "training": cast(
            OnlineTraining, _training(attempts, split) | {"competent": not incompetent(plan, agents, signals)}
        ),
        "critic_released": within("values", plan.defence.access),
        "critic": cast(Critic, critic),
        # A target's trace would let whoever holds the target recognise one of its members.
        "example": _example(plan.specs[split].label, signals[split], plan.member[split]),
    }


def secrets(
    plan: Plan,
    attempts: Attempts,
    store: Store,
    evidence: Evidence,
    strongest: str,
    reconstructed: list[Fields],
) -> Fields:
    names = [{"id": record.id, "seed": record.seed} for record in plan.pool]
    table = exposure_table(names, evidence.scores, member := plan.member[: plan.config.targets], strongest)
    return {
        "private": True,
        "config": plan.config.model_dump(),
        "example": _example(*next(iter(evidence.targets.items())), plan.member[0]),
        "records": table,
        "stored": {label: store.shareable(*own[-1]) for label, own in attempts.items()},
        "store": store.place,
        "signals": signal_table(evidence, plan.pool, member, plan.defence.access),
        "pictures": pictures(table, plan.pool),
        "reconstructed": reconstructed,
    }


def pictures(table: list[dict[str, Any]], records: Starts) -> dict[str, str]:
    """Of the most exposed maps in an exposure table."""
    maps = {record.id: record for record in records if record.grid is not None}
    exposed = [row["id"] for row in table[:MOST_EXPOSED] if row["exposure"] is not None]
    return {name: png(draw_map(maps[name])) for name in exposed if name in maps}


def shadow_match(targets: np.ndarray, shadows: np.ndarray) -> ShadowMatch:
    """Compare mean returns on public records, which no agent trained on."""
    target, allowed = targets.mean(), MATCH * abs(targets.mean())
    return {
        "target_return": float(target),
        "shadow_return": float(shadows.mean()),
        "matched": bool(abs(shadows.mean() - target) <= allowed),
        "shadows_within": int((abs(shadows - target) <= allowed).sum()),
    }


def _training(attempts: Attempts, targets: int) -> Fields:
    rows = []
    for label, own in attempts.items():
        for number, (_, entry) in enumerate(own, 1):
            facts = {key: entry.facts[key] for key in ("learned", "frames")}
            rows.append({"agent": label, "attempt": number} | facts | _thinned(entry.arrays["curve"]))
    used = [own[-1][1].facts for own in attempts.values()]
    return {
        "replaced": len(rows) - len(used),
        "never_learned": sum(facts["learned"] is False for facts in used),
        "frames": [facts["frames"] for facts in used[:targets]],
        "frames_to_converge": [facts["converged"] for facts in used[:targets]],
        "attempts": rows,
    }


def _thinned(curve: np.ndarray) -> dict[str, list]:
    frames, returns = curve[np.linspace(0, len(curve) - 1, min(len(curve), CURVE_POINTS)).round().astype(int)].T
    return {"curve_frames": frames.astype(int).tolist(), "curve_returns": returns.round(4).tolist()}


def _example(name: str, signals: Signals, member: np.ndarray) -> Example:
    """The rollout of median correlation on each side: a typical one, not the most telling."""
    example: dict[str, Any] = {"agent": name}
    for side, chosen in ("member", member), ("non_member", ~member):
        rollouts = np.flatnonzero(np.broadcast_to(chosen[:, None], signals.lengths.shape))
        typical = rollouts[np.argsort(signals.correlations.flat[rollouts], kind="stable")[len(rollouts) // 2]]
        steps = slice(signals.starts[typical], signals.starts[typical] + signals.lengths.flat[typical])
        series = {name: getattr(signals, name)[steps].astype(float).round(4) for name in ("values", "rewards_to_go")}
        example[side] = {name: own.tolist() for name, own in series.items()}
        example[side]["correlation"] = float(signals.correlations.flat[typical])
    return cast(Example, example)


def beside_twin(defence: Defence, defended: Results, twin: Results) -> tuple[Twin, DefenceEffect]:
    """The twin's findings, and what the defence did to them."""
    ours, theirs = defended["utility"], twin["utility"]
    returns = "returns" if "returns" in ours else "member_returns"  # an offline agent plays no record
    effect: DefenceEffect = {
        "description": defence.describe(),
        "performance_loss": loss(theirs[returns], ours[returns]),
        "stops_learning": twin["training"]["competent"] and not defended["training"]["competent"],
    }
    if "non_member_returns" in ours:
        effect["unseen_loss"] = loss(theirs["non_member_returns"], ours["non_member_returns"])
    return cast(Twin, {key: twin[key] for key in TWIN_KEYS if key in twin}), effect


def made_by_chance(plan: Plan) -> dict[str, int]:
    """How many of the pool's maps the defence made for the targets, non-members included."""
    counts = Counter[str]()
    for spec, member in zip(plan.specs[: plan.config.targets], plan.member, strict=False):
        made = plan.defence.training_records(spec.records, spec.seed)
        known = {*map(content, made)}
        counts["records"] += len(made)
        for side, chosen in ("members", member), ("non_members", ~member):
            counts[side] += sum(content(start) in known for start in plan.pool.where(chosen))
    return dict(counts)


def loss(twin: list[float], defended: list[float]) -> Mean:
    """The paper's (r − r′) / r. Each target is paired with its twin, so the interval needs two targets or more."""
    scale, gaps = abs(np.mean(twin)), np.subtract(twin, defended)
    if not scale:
        return {"mean": None, "interval": None}
    shares = gaps / scale
    return {"mean": float(shares.mean()), "interval": list(mean_interval(shares[None])) if len(gaps) > 1 else None}
