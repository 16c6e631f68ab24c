"""Train with the user's own function, and keep the agent that it gives as a file."""

import hashlib
import pickle
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import torch

from vestige.agents.formats import as_agent
from vestige.agents.onnx_weights import self_contained
from vestige.records.starts import Starts
from vestige.runtime import plugins
from vestige.runtime.store import Entry, content_key
from vestige.training.d3rlpy.trainer import provenance
from vestige.training.own_function import as_episodes
from vestige.training.trainer import Spec, Trainer
from vestige_analysis.errors import UserError

SAVES_ITSELF = {"d3rlpy": ".d3", "stable_baselines3": ".zip"}


@dataclass(frozen=True, eq=False)
class FileTrainer(Trainer):
    code: bytes
    nonce: str  # in the key, so that a pickle which another run left in the store is never opened without the flag
    marks: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    steps: int = 0

    def key(self, spec: Spec) -> str:
        how = {"function": hashlib.sha256(self.code).hexdigest(), "seed": spec.seed, "nonce": self.nonce}
        return content_key("agents", 1, trajectories=spec.records.identity, **how)

    def fit(self, spec: Spec) -> Iterator[Entry]:
        start = time.perf_counter()
        try:
            torch.default_generator.manual_seed(spec.seed)
            given = (
                [one.seed for one in spec.records] if isinstance(spec.records, Starts) else as_episodes(spec.records)
            )
            made = pickle.loads(self.code)(given, spec.seed % 2**31)  # packed by this run's driver
            as_agent(made)
            suffix, content = _as_file(made)
        except Exception as error:
            raise UserError(f"--trainer failed on {spec.label}: {plugins.describe(error)}") from None
        facts = {"suffix": suffix, "diverged": False, **self.marks.get(spec.label, {})}
        facts["source"] = str(Path(made).absolute()) if isinstance(made, str | Path) else None
        yield Entry({"file": np.frombuffer(content, np.uint8)}, facts | provenance(start, spec.records.ids))


def write_file(entry: Entry, folder: Path, stem: str) -> Path:
    (path := folder / Path(stem + entry.facts["suffix"]).name).write_bytes(entry.arrays["file"].tobytes())
    return path


def _as_file(made: Any) -> tuple[str, bytes]:
    if isinstance(made, str | Path):
        if not Path(made).is_file():
            raise UserError(f"it gave {made}, and only an agent in a single file can be kept")
        return Path(made).suffix or ".bin", self_contained(Path(made))
    for package in SAVES_ITSELF.keys() & {kind.__module__.partition(".")[0] for kind in type(made).__mro__}:
        if hasattr(made, "save") and not callable(made):
            with tempfile.TemporaryDirectory() as scratch:
                made.save(str(path := Path(scratch, "agent" + SAVES_ITSELF[package])))
                return path.suffix, path.read_bytes()
    return ".pkl", cloudpickle.dumps(made)
