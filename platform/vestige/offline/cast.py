"""Which agents a study needs, and the job that makes each."""

import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from vestige.offline import shards
from vestige.offline.methods import METHODS
from vestige.offline.plan import Plan, Stream
from vestige.offline.split import Split
from vestige.offline.training import Change, Training
from vestige.offline.trajectories import Trajectory
from vestige.store import Entry
from vestige_analysis.deletion import Role

Place = tuple[str, int]  # a method, control, shadow or "reference"; and the target's or the reference's number
REFERENCE, SHARDED = "reference", "sharded"


@dataclass(frozen=True, eq=False)
class Cast:
    plan: Plan
    split: Split

    @property
    def suspects(self) -> list[str]:
        return self.plan.config.methods + self.plan.config.controls

    @property
    def shadows(self) -> list[str]:
        return [f"TrajAuditor's shadow {number + 1}" for number in range(self.plan.config.trajauditor.shadows)]

    def label(self, place: Place) -> str:
        name, number = place
        name = "original" if name == "none" else name
        return (
            f"{name} {number + 1}"
            if name == REFERENCE
            else name + f", target {number + 1}" * (self.plan.config.targets > 1)
        )

    @cached_property
    def trainings(self) -> dict[Place, Training]:
        split, data = self.split, {}
        for target in range(self.plan.config.targets):
            data["none", target] = split.having(target, Role.RETAINED, Role.FORGOTTEN)
            data["retrain", target] = split.having(target, Role.RETAINED)
            if "reseeded" in self.suspects:
                data["reseeded", target] = data["none", target]
        data |= {(REFERENCE, number): split.chosen(member) for number, member in enumerate(split.member)}
        steps = self.plan.config.agent.steps
        return {place: self._training(place, split.rest + own, steps) for place, own in data.items()}

    @cached_property
    def shard_trainings(self) -> dict[Place, Training]:
        """The ensemble after the request. An untouched shard is the same before it, and the others are discarded."""
        config, data = self.plan.config, defaultdict(list)
        for target in range(config.targets) if SHARDED in config.methods else ():
            for one in self.split.rest + self.split.having(target, Role.RETAINED):
                data[self._shard(one), target].append(one)
        steps = max(1, config.agent.steps // config.unlearning.shards)
        return {place: self._training(place, data[place], steps) for place in sorted(data)}

    def ensembles(self, trained: Mapping[Place, Entry]) -> dict[Place, Entry]:
        """The request costs the time of the shards that it touches."""
        found = {}
        for target in range(self.plan.config.targets) if self.shard_trainings else ():
            own = {name: trained[name, target] for name, number in self.shard_trainings if number == target}
            touched = own.keys() & map(self._shard, self.split.having(target, Role.FORGOTTEN))
            seconds = sum(own[name].facts["seconds"] for name in sorted(touched))
            found[SHARDED, target] = shards.joined(list(own.values()), seconds)
        return found

    def changes(self, trained: Mapping[Place, Entry]) -> dict[Place, Change]:
        return {
            (name, target): self._change((name, target), trained["none", target])
            for target in range(self.plan.config.targets)
            for name in self.suspects + self.shadows
            if (name, target) not in self.trainings and name != SHARDED
        }

    def _training(self, place: Place, data: list[Trajectory], steps: int) -> Training:
        return Training(self.label(place), self.plan.blueprint(steps), data, steps, self._seed(place), self._gpu)

    def _shard(self, one: Trajectory) -> str:
        return f"shard {shards.shard_of(one.id, self.plan.config.unlearning.shards) + 1}"

    def _change(self, place: Place, original: Entry) -> Change:
        (name, target), config, split = place, self.plan.config, self.split
        method = self.plan.methods.get(name, METHODS["fine-tune"])
        settings, steps = config.method_settings(), int(config.method_settings()["steps"])
        sample, forgotten = split.having(target, Role.RETAINED), split.having(target, Role.FORGOTTEN)
        request: tuple[list[Trajectory], list[Trajectory]] = split.rest + sample, forgotten
        if name == "other-set":
            request = split.rest + forgotten, sample
        elif name in self.shadows:  # tuned on the whole pool, so that they cannot tell the auditor who is who
            request, steps = (split.rest + split.pool, []), config.trajauditor.steps or config.steps_like(5000)
        return Change(self.label(place), method, original, *request, steps, self._seed(place), settings, self._gpu)

    def _seed(self, place: Place) -> int:
        """By name, so that adding a method leaves the others as they were."""
        name, number = place
        return self.plan.seed(Stream.AGENTS, zlib.crc32(name.encode()), number)

    @property
    def _gpu(self) -> bool:
        return self.plan.config.gpus > 0
