"""`remix`: train on many maps that are made from the members, in place of the members."""

import hashlib
import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from vestige.agents.ppo.recipes import Recipe
from vestige.records.grids import remixed
from vestige.records.starts import Start, Starts, read_start
from vestige.runtime import plugins
from vestige.runtime.parts import Defence
from vestige.training.ppo.loop import PPOLoop
from vestige_analysis.errors import UserError


class Remix(Defence, PPOLoop):
    """The agent trains on many maps that were made from its members, and on no member as such.

    The made maps hold pieces of the members, so this is no guarantee.
    """

    protects = ("maps",)
    defaults: ClassVar = {"maps": 2000, "generator": None}

    def prepare(self, recipe: Recipe, public: Starts, members: int, pool: int) -> None:
        self._generator = plugins.pack(name) if (name := self.settings.generator) else None
        if not (name or public.task.family):
            raise UserError(
                "remix splices the grids of MultiRoom, DoorKey, LavaCrossing and FourRooms. For another task, name "
                "a function that makes records as defense.generator, or choose cross-fit"
            )

    def training_facts(self) -> dict[str, Any]:
        code = {"generator": hashlib.sha256(self._generator).hexdigest()} if self._generator else {}
        return super().training_facts() | code

    def training_records(self, members: Starts, seed: int) -> Starts:
        count, rng = self.settings.maps or 0, np.random.default_rng([seed, 2])
        made = self._generated(members, count, seed % 2**32) if self._generator else remixed(members, count, rng)
        if not made:
            raise UserError("remix could make no map from these members: choose cross-fit")
        return replace(members, records=made, owners={})

    def _generated(self, members: Starts, count: int, seed: int) -> list[Start]:
        """The user's function is given seeds or files, and answers in kind."""
        assert self._generator
        given = [str(one.file) if one.file else one.seed for one in members]
        try:
            made = list(pickle.loads(self._generator)(given, count, seed))[:count]  # packed by this run's driver
            if not made:
                raise ValueError("it made no record, and must return a list of at least one seed or file")
            if members[0].file:
                return [Start(str(file), 0, file=Path(file).resolve(strict=True)) for file in made]
            with members.task.make() as env:
                return [read_start(env, int(one)) for one in made]
        except Exception as error:
            raise UserError(f"defense.generator failed: {plugins.describe(error)}") from None
