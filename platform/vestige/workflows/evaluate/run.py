"""`evaluate`, on which every command rests."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vestige.agents.agent import Agent
from vestige.probes.logged import log_signals
from vestige.probes.played import signals_in
from vestige.records.starts import Starts
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.store import Entry
from vestige.training.trainer import Spec, Trainer, Training
from vestige.workflows.evaluate.attacks import NamedAttack
from vestige.workflows.evaluate.probing import (
    Probe,
    Probing,
    job_of_all,
    probe_here,
    probe_job,
    probes_for,
    returns_only,
    weights_in,
)
from vestige.workflows.evaluate.signals_only import SignalsOnly
from vestige_analysis.errors import UserError
from vestige_analysis.evidence import Evidence
from vestige_analysis.signals import Scores, Shadow, Signals, in_common, within

Target = Agent | Entry | Spec  # ready to be asked; made by the trainer; or still to be trained by it
Split = Callable[[Any], Sequence[Spec]]  # from the records to what each shadow trains on


@dataclass(frozen=True, eq=False)
class _Probed:
    """The signals of all the agents, the targets first, and the keys of the entries that hold them, if any do."""

    signals: list[Signals]
    keys: list[str]

    def __add__(self, more: "_Probed") -> "_Probed":
        return _Probed([*map(Signals.joined, self.signals, more.signals)], self.keys + more.keys)


def evaluate(
    targets: Mapping[str, Target],
    records: Any,
    trainer: Trainer | None,
    split: Split,
    attacks: Sequence[NamedAttack],
    probing: Probing,
    scheduler: Scheduler,
    beside: Sequence[Training] = (),
) -> Evidence:
    """The attacks are given the shadows' memberships. Nothing here is given the targets'.

    `beside` are trainings that the caller needs next. They run with the shadows', so that no core idles.
    """
    if trainer:
        attacks = [attack for attack in attacks if not attack.optional or within(attack.needs, trainer.defence.access)]
    probes, specs = _probes(records, trainer, attacks, probing), _specs(records, trainer, split)
    everyone: dict[str, Target] = {**targets, **{spec.label: spec for spec in specs}}
    # An agent that is ready is asked first, so that one which cannot answer costs no training.
    asked = {
        label: probe_here(agent, records, [*probes.values()], probing.seed)
        for label, agent in targets.items()
        if isinstance(agent, Agent)
    }
    trainings = _jobs(everyone, records, trainer, probes, probing)
    agents = _trained(everyone, trainings, beside, scheduler)
    if probing.stored:
        assert trainer
        by_way = _probed_on_workers(agents, records, trainer, probes, probing, scheduler)
    else:
        if trainer and trainer.opens_on_workers and probes.keys() == {"once", "hidden"}:  # long work, and a small entry
            jobs = {
                label: job_of_all(training, agents[label], trainer, records, [*probes.values()], probing)
                for label, training in trainings.items()
            }
            asked |= {label: dict(entry.arrays) for label, entry in scheduler.complete_each("Probing", jobs).items()}
        for label in agents.keys() - asked.keys():
            asked[label] = _probed_here(agents[label], records, trainer, probes, probing)
        signals = _with_the_log([signals_in(asked[label]) for label in everyone], records, probing)
        by_way = dict.fromkeys(("once", "repeated", "thorough"), _Probed(signals, []))
    member = [
        np.isin(records.ids, agents[spec.label].facts["saw"] if spec.stored else spec.records.ids) for spec in specs
    ]
    scores, shadow_scores = _attacked(by_way, member, attacks, probing, records, scheduler)
    signals = by_way["thorough"].signals
    shadows = dict(zip([spec.label for spec in specs], map(Shadow, signals[len(targets) :], member), strict=True))
    return Evidence(dict(zip(targets, signals, strict=False)), shadows, scores, shadow_scores)


def shadow_jobs(
    records: Any, trainer: Trainer | None, split: Split, attacks: Sequence[NamedAttack], probing: Probing
) -> list[Training]:
    """What `evaluate` would train, for a dry run or to train it beside other agents."""
    specs = {spec.label: spec for spec in _specs(records, trainer, split)}
    return [*_jobs(specs, records, trainer, _probes(records, trainer, attacks, probing), probing).values()]


def _specs(records: Any, trainer: Trainer | None, split: Split) -> Sequence[Spec]:
    return split(trainer.for_workers(records)) if trainer else []


def _probes(
    records: Any, trainer: Trainer | None, attacks: Sequence[NamedAttack], probing: Probing
) -> dict[str, Probe]:
    noisy = bool(probing.stored and trainer and trainer.defence.release_facts())
    return probes_for(records, attacks, probing, noisy)


def _jobs(
    agents: Mapping[str, Target], records: Any, trainer: Trainer | None, probes: Mapping[str, Probe], probing: Probing
) -> dict[str, Training]:
    specs = {label: spec for label, spec in agents.items() if isinstance(spec, Spec) and not spec.stored}
    if not trainer:
        return {}
    if not trainer.keeps_agents:
        trainer = SignalsOnly(trainer, trainer.for_workers(records), [*probes.values()], probing)
    return trainer.jobs(specs)


def _trained(
    agents: Mapping[str, Target], jobs: Mapping[str, Training], beside: Sequence[Training], scheduler: Scheduler
) -> dict[str, Entry]:
    """An entry for each agent that is not ready to be asked."""
    others = {job.key for job in beside} - {job.key for job in jobs.values()}

    def retry(job: Training, entry: Entry) -> Training | None:
        return None if job.key in others else job.replacement(entry)

    entries, found = scheduler.complete("Training", [*jobs.values(), *beside], retry), {}
    for label, agent in agents.items():
        if label in jobs:
            found[label] = jobs[label].attempts(entries.get)[0][-1][1]
        elif isinstance(agent, Entry):
            found[label] = agent
        elif isinstance(agent, Spec):
            found[label] = scheduler.stored(str(agent.stored), Training)
    return found


def _probed_here(agent: Entry, records: Any, trainer: Any, probes: Mapping[str, Probe], probing: Probing) -> Any:
    if not trainer.keeps_agents:
        return dict(agent.arrays)
    return probe_here(trainer.open(agent, records), records, [*probes.values()], probing.seed)


def _probed_on_workers(
    agents: Mapping[str, Entry],
    records: Any,
    trainer: Trainer,
    probes: Mapping[str, Probe],
    probing: Probing,
    scheduler: Scheduler,
) -> dict[str, _Probed]:
    """By how an attack asks."""
    found = {}
    for name, probe in probes.items():
        jobs = [probe_job(label, agent, trainer, records, probe, probing.seed) for label, agent in agents.items()]
        entries = scheduler.complete(probe.title, jobs)
        signals = [signals_in(entries[job.key].arrays) for job in jobs]
        signals = _with_the_log(signals, records, probing) if name == "once" else signals
        found[name] = _Probed(signals, [job.key for job in jobs])
    by_way = {"once": found["once"], "repeated": found.get("repeated", found["once"])}
    for name in found.keys() & {"own", "hidden"}:
        by_way = {way: probed + found[name] for way, probed in by_way.items()}
    by_way["thorough"] = by_way["once"]
    if "thorough" in found:
        weights = _Probed([Signals(weights=weights_in(agent)) for agent in agents.values()], [])
        by_way["thorough"] += found["thorough"] + weights
    return by_way


def _with_the_log(agents: list[Signals], records: Any, probing: Probing) -> list[Signals]:
    """With the fields that are the same for every agent."""
    if isinstance(records, Starts):
        return agents
    chosen = agents[0].chosen
    log = log_signals(records, chosen.dtype.kind in "iu" and chosen.shape[1] == 1, probing.gamma)
    return [Signals(**vars(log) | vars(signals)) for signals in agents]


def _attacked(
    by_way: Mapping[str, _Probed],
    member: list[np.ndarray],
    attacks: Sequence[NamedAttack],
    probing: Probing,
    records: Any,
    scheduler: Scheduler,
) -> tuple[dict[str, Scores], dict[str, Scores]]:
    """The targets' scores, and if they are asked for the shadows'."""
    count, seed = len(by_way["once"].signals) - len(member), probing.attack_seed
    shared = {way: in_common(by_way[way].signals) for way in {attack.asks for attack in attacks}}
    jobs, scores, shadow_scores = {}, {}, {}
    for attack in attacks:
        targets, shadows = shared[attack.asks][:count], [*map(Shadow, shared[attack.asks][count:], member)]
        if attack.optional and not (shadows and targets[0].shows(attack.needs)):
            continue
        if by_way[attack.asks].signals[0].shows(attack.needs) and not targets[0].shows(attack.needs):
            raise UserError(f"the attack {attack.name} needs shadows that show their {attack.needs}: pass --trainer")
        if probing.stored:
            job = attack.job(shadows, targets, seed, by_way[attack.asks].keys)
            jobs[attack.name] = replace(job, facts=records.traces)
            continue
        scores[attack.name] = attack(shadows, targets, seed)
        if probing.attacks_shadows and len(shadows) > 1:
            others = [shadows[:row] + shadows[row + 1 :] for row in range(len(shadows))]
            rows = [attack(rest, [shadow.signals], seed).values for shadow, rest in zip(shadows, others, strict=True)]
            shadow_scores[attack.name] = replace(scores[attack.name], values=np.vstack(rows))
    entries = scheduler.complete_each("Attacking", jobs)
    return scores | {name: _stored_scores(entry) for name, entry in entries.items()}, shadow_scores


def _stored_scores(entry: Entry) -> Scores:
    return Scores(entry.arrays["values"], *(entry.facts[name] for name in ("threshold", "needs", "description")))


def returns_on(
    agents: Mapping[str, Entry], starts: Starts, trainer: Trainer, rollouts: int, scheduler: Scheduler
) -> Any:
    """Each agent's returns alone, as (agents, records, rollouts)."""
    jobs = {
        label: probe_job(label, agent, trainer, starts, returns_only(rollouts), 0) for label, agent in agents.items()
    }
    return np.array([entry.arrays["returns"] for entry in scheduler.complete_each("Playing", jobs).values()])
