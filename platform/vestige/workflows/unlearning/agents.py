"""Which agents a study needs, and the job that makes each."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from vestige.agents.d3rlpy.ensemble import join_members
from vestige.records.trajectories import Trajectories
from vestige.runtime.keys import seed_name
from vestige.runtime.store import Entry
from vestige.training.d3rlpy.replay import checkpoints_in, replay_job
from vestige.training.d3rlpy.trainer import OfflineTrainer
from vestige.training.trainer import Spec, Training
from vestige.unlearning import METHODS
from vestige.unlearning.sisa import sharded
from vestige.unlearning.trainer import Unlearner
from vestige.workflows.evaluate.auditors import released
from vestige.workflows.unlearning.plan import Plan, Stream
from vestige.workflows.unlearning.split import Split
from vestige_analysis.signals import Shadow, Signals
from vestige_analysis.verdicts.unlearning import Role

AgentId = tuple[str, int]  # a method, control, shadow or "reference"; and the target's or the reference's number
REFERENCE, SHARDED = "reference", "sharded"


@dataclass(frozen=True, eq=False)
class StudyAgents:
    plan: Plan
    split: Split

    @property
    def suspects(self) -> list[str]:
        return self.plan.config.methods + self.plan.config.controls

    @property
    def shadows(self) -> list[str]:
        count = self.plan.config.trajauditor.shadows * self.plan.has_critic  # it reads a critic
        return [f"TrajAuditor's shadow {number + 1}" for number in range(count)]

    @property
    def released_shadows(self) -> list[str]:
        count = released.SHADOWS if self.plan.config.trajauditor.released else 0
        return [f"the released TrajAuditor's shadow {number + 1}" for number in range(count)]

    @property
    def unlearned_references(self) -> dict[str, str]:
        """U-LiRA's shadows. For each method that changes an agent, the name of the references that it has changed."""
        config = self.plan.config
        changing = [name for name in config.methods if self.plan.methods[name].function] if config.u_lira else []
        return {name: f"{name} of {REFERENCE}" for name in changing}

    def as_shadows(self, signals: Mapping[AgentId, Signals], name: str) -> list[Shadow]:
        """The references, or what a method has made of them."""
        return [Shadow(signals[name, number], member) for number, member in enumerate(self.split.member)]

    def label(self, agent: AgentId) -> str:
        name, number = agent
        if name.endswith(REFERENCE):
            return f"{name} {number + 1}"
        label = "original" if name == "none" else name
        return f"{label}, target {number + 1}" if self.plan.config.targets > 1 else label

    @cached_property
    def trainings(self) -> dict[AgentId, Training]:
        return self.trainer(self.plan.config.agent.steps).jobs(self.specs)

    @cached_property
    def specs(self) -> dict[AgentId, Spec]:
        """Of the agents that train from scratch."""
        split, data = self.split, {}
        for target in range(self.plan.config.targets):
            data["none", target] = split.having(target, Role.RETAINED, Role.FORGOTTEN)
            data["retrain", target] = split.having(target, Role.RETAINED)
            if "reseeded" in self.suspects:
                data["reseeded", target] = data["none", target]
        data |= {(REFERENCE, number): split.pool.where(member) for number, member in enumerate(split.member)}
        return self._specs({agent: split.rest + own for agent, own in data.items()})

    def trainer(self, steps: int) -> OfflineTrainer:
        return OfflineTrainer(self.plan.blueprint(steps), steps, self.plan.config.gpus > 0)

    @cached_property
    def shard_trainings(self) -> dict[AgentId, Training]:
        """The ensemble after the request. An untouched shard is the same before it, and the others are discarded."""
        config, data = self.plan.config, dict[AgentId, Trajectories]()
        for target in range(config.targets) if SHARDED in config.methods else ():
            data |= {(name, target): own for name, own in self._shards(self.split.retained(target)).items()}
        return self.trainer(max(1, config.agent.steps // config.unlearning.shards)).jobs(self._specs(data))

    @cached_property
    def replays(self) -> dict[AgentId, Training]:
        """For the methods that read checkpoints, those of each agent that they start from."""
        counts = {method.checkpoints for method in self.plan.methods.values()} - {0}
        parents = [
            one for one in self.trainings if one[0] == "none" or (one[0] == REFERENCE and self.plan.config.u_lira)
        ]
        return {
            _replay_of(agent, count): replay_job(self.trainings[agent], count) for agent in parents for count in counts
        }

    def ensembles(self, trained: Mapping[AgentId, Entry]) -> dict[AgentId, Entry]:
        """The request costs the time of the shards that it touches."""
        found = {}
        for target in range(self.plan.config.targets) if self.shard_trainings else ():
            own = {name: trained[name, target] for name, number in self.shard_trainings if number == target}
            touched = own.keys() & self._shards(self.split.having(target, Role.FORGOTTEN))
            seconds = sum(own[name].facts["seconds"] for name in sorted(touched))
            found[SHARDED, target] = join_members(list(own.values()), seconds)
        return found

    def changes(self, trained: Mapping[AgentId, Entry]) -> dict[AgentId, Training]:
        names = self.suspects + self.shadows + self.released_shadows
        every = [(name, target) for target in range(self.plan.config.targets) for name in names]
        changed = [agent for agent in every if agent not in self.trainings and agent[0] != SHARDED]
        jobs = {agent: self._change(agent, trained) for agent in changed}
        for method, name in self.unlearned_references.items():
            for number, member in enumerate(self.split.member):
                pool, contested, agent = self.split.pool, self.split.contested, (name, number)
                kept, forgotten = self.split.rest + pool.where(member & ~contested), pool.where(member & contested)
                jobs[agent] = self._unlearning(agent, method, (REFERENCE, number), trained, kept, forgotten)
        return jobs

    def _specs(self, data: Mapping[AgentId, Trajectories]) -> dict[AgentId, Spec]:
        return {agent: Spec(self.label(agent), own, self._seed(agent)) for agent, own in data.items()}

    def _shards(self, trajectories: Trajectories) -> dict[str, Trajectories]:
        parts = sharded(trajectories, self.plan.config.unlearning.shards)
        return dict(sorted((f"shard {number}", own) for number, own in parts.items()))

    def _change(self, agent: AgentId, trained: Mapping[AgentId, Entry]) -> Training:
        (name, target), config, split = agent, self.plan.config, self.split
        retained, forgotten, steps = split.retained(target), split.having(target, Role.FORGOTTEN), None
        if name == "other-set":
            retained, forgotten = split.rest + forgotten, split.having(target, Role.RETAINED)
        elif name in self.shadows:  # tuned on the whole pool, so that they cannot tell the auditor who is who
            retained, forgotten, steps = split.rest + split.pool, Trajectories([]), config.shadow_steps
        elif name in self.released_shadows:
            forgotten, steps = Trajectories([]), config.shadow_steps
        return self._unlearning(agent, name, ("none", target), trained, retained, forgotten, steps)

    def _unlearning(
        self,
        agent: AgentId,
        name: str,
        parent: AgentId,
        trained: Mapping[AgentId, Entry],
        kept: Trajectories,
        gone: Trajectories,
        steps: int | None = None,
    ) -> Training:
        config, method = self.plan.config, self.plan.methods.get(name, METHODS["fine-tune"])
        earlier = checkpoints_in(trained[_replay_of(parent, method.checkpoints)]) if method.checkpoints else []
        spec = Spec(self.label(agent), kept, self._seed(agent), (), trained[parent], gone, earlier)
        settings = config.method_settings()
        return Unlearner(method, steps or int(settings["steps"]), settings, config.gpus > 0).jobs({agent: spec})[agent]

    def _seed(self, agent: AgentId) -> int:
        """By name, so that adding a method leaves the others as they were."""
        name, number = agent
        return self.plan.seed(Stream.AGENTS, zlib.crc32(seed_name(name).encode()), number)


def _replay_of(agent: AgentId, count: int) -> AgentId:
    return f"{count} checkpoints of {agent[0]}", agent[1]
