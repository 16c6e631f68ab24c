"""Train with the user's own function of the records and a seed."""

import hashlib
import pickle
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from vestige.records.logs.dataset import Dataset
from vestige.records.starts import Starts
from vestige.records.tasks import open_task
from vestige.records.trajectories import Trajectories
from vestige.runtime import plugins
from vestige.runtime.keys import content_key
from vestige.runtime.store import Entry
from vestige.training.d3rlpy.trainer import provenance
from vestige.training.trainer import Opened, Spec, Trainer
from vestige_analysis.errors import UserError

if TYPE_CHECKING:  # these import PyTorch, which only workers pay for
    from vestige.agents.model import Hints
    from vestige.agents.outside import OutsideAgent


@dataclass(frozen=True, eq=False)
class FunctionTrainer(Trainer):
    code: bytes
    hints: "Hints"
    keeps_agents: bool = False  # as files, which not every agent can be
    nonce: str = ""  # in the key, so that a pickle which another run left in the store is never opened without the flag
    files: Mapping[str, bytes] = field(default_factory=dict)  # by record: a worker may share no disk with the driver
    gae_lambda: float | None = None  # the audited agent's, and so most likely that of the function's agents
    steps: int = 0
    _sources: dict[str, str] = field(default_factory=dict)  # the files that the function wrote, and whose each was

    @property
    def code_hash(self) -> str:
        return hashlib.sha256(self.code).hexdigest()

    def key(self, spec: Spec) -> str:
        how = {"function": self.code_hash, "seed": spec.seed, "nonce": self.nonce}
        return content_key("agents", 1, trajectories=spec.records.identity, **how)

    def fit(self, spec: Spec) -> Iterator[Entry]:
        from vestige.agents.formats import as_agent, as_file

        start = time.perf_counter()
        with self._blamed(spec):
            as_agent(made := self._call(spec.records, spec.seed))
            suffix, content = as_file(made)
        source = str(Path(made).absolute()) if isinstance(made, str | Path) else None
        facts = {"suffix": suffix, "diverged": False, "source": source} | provenance(start, spec.records.ids)
        yield Entry({"file": np.frombuffer(content, np.uint8)}, facts)

    def for_workers(self, records: Any) -> Any:
        """A space may refer to the user's own module, which a worker cannot import. It opens the task itself."""
        if not isinstance(records, Starts):
            return records
        return replace(records, task=replace(records.task, observation_space=None, action_space=None))

    def fit_and_open(self, spec: Spec, records: Any, *checkpoint: Entry) -> Iterator[Opened]:
        from vestige.agents.formats import as_agent

        with tempfile.TemporaryDirectory() as scratch:
            members = spec.records
            if isinstance(records, Starts):
                records = self._on_this_machine(records, Path(scratch))
                members = records.where(np.isin(records.ids, members.ids))
            with self._blamed(spec):
                agent = self._ready(as_agent(self._call(members, spec.seed)), records)
            yield Opened(agent, records, "done")

    def open(self, agent: Entry, records: Any, seed: int = 0) -> "OutsideAgent":
        from vestige.agents.formats import as_agent

        with tempfile.TemporaryDirectory() as scratch:
            return self._ready(as_agent(_write(agent, Path(scratch), "agent")), records)

    def save(self, agent: Entry, folder: Path, stem: str, mark: Mapping[str, Any]) -> Path:
        if (source := agent.facts["source"]) and self._sources.setdefault(source, stem) != stem:
            raise UserError(
                f"--trainer wrote two agents to {source}, which may have mixed them up: give each its own file"
            )
        if (path := _write(agent, folder, stem)).suffix == ".d3" and "requests" in mark:
            from vestige.agents.d3rlpy import d3_files

            d3_files.write(path, d3_files.read(path).agent, requests=mark["requests"])
        return path

    def _call(self, records: Any, seed: int) -> Any:
        import torch

        if isinstance(records, Starts):
            given: list[Any] = [str(start.file) if start.file else start.seed for start in records]
        else:
            given = as_episodes(records)
        torch.default_generator.manual_seed(seed)
        return pickle.loads(self.code)(given, seed % 2**31)  # packed by this run's driver

    def _ready(self, agent: "OutsideAgent", records: Any) -> "OutsideAgent":
        from vestige.agents.formats.network import Network

        hints = self.hints
        if not isinstance(agent.model, Network):
            hints = replace(hints, outputs={}, rescale_actions=None)
        if isinstance(records, Starts):
            return agent.fit(records.task, hints, records[0].file)
        return agent.fit_log(Dataset("log", [*records]), hints)

    def _on_this_machine(self, starts: Starts, scratch: Path) -> Starts:
        copies = list(starts)
        for number, start in enumerate(starts if self.files else ()):
            (file := scratch / str(number) / Path(str(start.file)).name).parent.mkdir()
            file.write_bytes(self.files[start.id])
            copies[number] = replace(start, file=file)
        task = starts.task
        return Starts(copies, task=open_task(task.source, task.imposed_limit, task.wrappers, copies[0].file))

    @contextmanager
    def _blamed(self, spec: Spec) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise UserError(f"--trainer failed on {spec.label}: {plugins.describe(error)}") from None


def as_episodes(trajectories: Trajectories) -> list[SimpleNamespace]:
    """What a user's function is given of a log."""
    return [
        SimpleNamespace(
            observations=episode.observations[: len(episode)].copy(),
            actions=episode.actions.copy(),
            rewards=episode.rewards[:, None].copy(),
            terminated=episode.terminated,
        )
        for episode in trajectories
    ]


def _write(agent: Entry, folder: Path, stem: str) -> Path:
    (path := folder / Path(stem + agent.facts["suffix"]).name).write_bytes(agent.arrays["file"].tobytes())
    return path
