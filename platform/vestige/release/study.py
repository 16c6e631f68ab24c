"""The audit of a user's agent from end to end: probe, attack, judge, export."""

import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium import spaces

from vestige.online.probe import signals_in
from vestige.online.results import PACKAGES, pictures
from vestige.release.formats import open_agent
from vestige.release.plan import Plan, Stream
from vestige.release.playing import play, probe
from vestige.release.shadows import Shadowing
from vestige.release.subject import NORM_SUFFIX, Subject
from vestige.scheduler import Scheduler
from vestige.seeds import stream
from vestige.store import Entry
from vestige_analysis import outside
from vestige_analysis.errors import Failure
from vestige_analysis.exposure import exposure_table
from vestige_analysis.signals import Scores, Shadow

Results = dict[str, Any]
EXPORT_CHECKS = 50  # records on which an export must act the same


def run_audit(plan: Plan, scheduler: Scheduler | None) -> tuple[Results, Results]:
    """The results that are safe to pass on, and the private ones."""
    order, roster, subject = plan.order, plan.roster, plan.subject
    target = signals_in(Entry(probe(plan.world, subject, roster.candidates, plan.rollouts, plan.probe_seed), {}))
    aimless = play(plan.world, _aimless(subject, plan.probe_seed), roster.candidates, 1, plan.probe_seed)
    entries = scheduler.complete("Training shadows", plan.shadows) if scheduler else {}
    shadows = [Shadow(signals_in(entries[job.key]), job.member) for job in plan.shadows]

    features = np.zeros((len(roster.unit), max(len(one.features) for one in roster.candidates)), np.float32)
    for row, one in zip(features, roster.candidates, strict=True):
        row[: len(one.features)] = one.features
    sample = outside.Sample(roster.member, roster.unit, np.hstack([features, aimless["returns"], aimless["lengths"]]))
    scores = outside.attack(target, shadows, sample, stream(order.seed, Stream.ATTACKS))
    public = outside.judge(scores, sample, target, shadows, aimless["returns"], order.max_auc)
    drawable = roster.candidates[0].record.grid is not None
    public |= {
        # A path, or the name of a user's module or task, may name a customer.
        "config": order.model_dump(include={"step_limit", "expected_return", "max_auc"})
        | {"rollouts": plan.rollouts, "shadows": len(shadows)},
        "versions": {package: version(package) for package in PACKAGES},
        "agents": scheduler.counts(Shadowing) if scheduler else {"trained": 0, "cached": 0},
        "noun": "owner" if roster.owners else "map" if drawable else "record",
        "simulator": "compiled" if plan.world.simulated() else "gymnasium",
        "lists": roster.counts,
        "subject": {
            "format": subject.format,
            "contents": subject.contents,
            "exportable": bool(subject.export),
            "exported": bool(order.export_policy),
        },
    }
    if order.export_policy:
        _export(plan, order.export_policy)
    private = public | _secrets(plan, scores, sample.inside, public["strongest"])
    return public, private | {"config": order.model_dump(mode="json") | public["config"]}


def _aimless(subject: Subject, seed: int) -> Subject:
    """Random actions: the yardstick for whether the agent has learned, and a view of each record without it."""
    rng, space = np.random.default_rng(seed), subject.does

    def act(seen: Any) -> np.ndarray:
        count = len(next(iter(seen.values())) if isinstance(seen, dict) else seen)
        if isinstance(space, spaces.Discrete):
            return int(space.start) + rng.integers(int(space.n), size=count)
        low, high = (np.nan_to_num(end, posinf=1, neginf=-1) for end in (space.low, space.high))
        return rng.uniform(low, high, (count, *space.shape))

    return Subject("random", SimpleNamespace(act=act), subject.sees, space)


def _export(plan: Plan, path: Path) -> None:
    """The files appear only once a copy that was loaded from them has played the very same episodes."""
    subject, candidates = plan.subject, plan.roster.candidates[:EXPORT_CHECKS]
    before = play(plan.world, subject, candidates, 1, plan.probe_seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        assert subject.export
        subject.export(draft := Path(scratch, path.name))
        copy = open_agent(str(draft), next(Path(scratch).glob(f"*{NORM_SUFFIX}"), None), trust_pickle=True)
        copy.fit(subject.sees, subject.does)
        after = play(plan.world, copy, candidates, 1, plan.probe_seed)
        if not np.array_equal(before["probabilities"], after["probabilities"]) or np.ptp(after.get("values", 0)):
            raise Failure("the exported policy does not act the same, or still has a critic, so it was not written")
        for file in Path(scratch).iterdir():
            shutil.move(file, path.parent)


def _secrets(plan: Plan, scores: dict[str, Scores], member: np.ndarray, strongest: str) -> Results:
    roster = plan.roster
    if roster.owners:
        names: list[dict[str, Any]] = [{"id": owner} for owner in roster.owners]
    elif plan.world.takes_files:
        names = [{"id": one.name} for one in roster.candidates]
    else:
        names = [{"id": one.record.id, "seed": one.name} for one in roster.candidates]
    table = exposure_table(names, scores, member[None], strongest)
    return {"private": True, "records": table, "pictures": pictures(table, [one.record for one in roster.candidates])}
