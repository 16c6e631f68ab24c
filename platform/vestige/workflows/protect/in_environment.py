"""Protect an agent that plays its records: Vestige's PPO trains a new one on them, with the defence."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gymnasium import spaces

from vestige.agents.formats import open_agent, stored
from vestige.defences import check_offered
from vestige.runtime.run import GUESSABLE
from vestige.runtime.seeds import derived
from vestige.runtime.store import Entry
from vestige.training.ppo.trainer import PPOTrainer
from vestige.training.trainer import Spec
from vestige.workflows import defended
from vestige.workflows.audit.in_environment import InEnvironment
from vestige.workflows.audit.options import Stream
from vestige.workflows.audit.plan import Plan
from vestige.workflows.protect import files
from vestige.workflows.protect.options import ProtectOptions
from vestige.workflows.protect.plan import Protecting, halfway
from vestige_analysis.errors import UserError
from vestige_analysis.results import Fields, Results


class ProtectingInEnvironment(Protecting):
    trainer: PPOTrainer

    def __init__(self, before: InEnvironment, options: ProtectOptions, seed: int) -> None:
        if before.agent.masked or isinstance(before.agent.action_space, spaces.MultiDiscrete):
            raise UserError("protect trains agents with Discrete or Box actions, and without action masks")
        self._before, self._seed, self._pool, self.notes = before, seed, defended.for_ppo(before.records), []
        remixes = self._pool.task.family or "defense.generator" in options.other_settings
        method = options.method or ("dp-sgd" if options.epsilon is not None else "remix" if remixes else "cross-fit")
        check_offered(method, "maps")
        settings, members = options.defence_settings(method, ("defense", "recipe")), self._pool.where(before.member)
        if method == "dp-sgd" and members.units.max() + 1 < len(members):
            self.notes.append("The guarantee is for one record. An owner of several has a weaker one.")
        self.protection = defended.protection_on_maps(settings, options.parameters, self._pool.task)
        self.trainer = defended.on_maps(self.protection, members, len(self._pool))
        own = derived(seed, Stream.PROTECTED_AGENT)  # whole if it is a secret: 32 bits could all be tried
        self.spec = Spec("the new agent", members, own if seed >= GUESSABLE else own % 2**32)
        lists, trainer = replace(before.lists, starts=self._pool), replace(self.trainer, keeps_agents=False)
        self.shadows = replace(before, lists=lists, trainer=trainer, origin="protected", just_protected=True)

    def after(self, agent: Entry) -> Plan:
        return replace(self.shadows, agent=self.trainer.open(agent, self._pool))  # type: ignore[arg-type]

    def cost(self, agent: Entry, before: Results, after: Results) -> tuple[Fields, bool]:
        names, nothing = ("member_return", "non_member_return"), before["utility"]["random_return"]
        cost = {name: {"before": before["utility"][name], "after": after["utility"][name]} for name in names}
        return cost, halfway(nothing, **cost["non_member_return"])

    def write(self, agent: Entry, folder: Path, mark: Mapping[str, Any]) -> tuple[Fields, Plan | None]:
        original = self._before.agent
        outputs, note = files.write_ppo(self.trainer, agent, self.spec, original, folder, self._seed)
        self.notes += filter(None, [note])
        if not outputs["agent"] or original.format == stored.FORMAT:
            return outputs, None
        copy = open_agent(str(folder / outputs["agent"]), None, trust_pickle=True)
        return outputs, replace(self.shadows, agent=copy.fit(self._pool.task, file=self._pool[0].file))

    def for_the_ledger(self) -> tuple[Fields, dict[str, str]]:
        step = {"inputs": [str(Path(self._before.options.members).absolute())]}
        return step, {str(start.file or start.seed): start.id for start in self.spec.records}
