"""Ray's `GPU` need not be one that PyTorch can use."""

import json
import subprocess
import sys

import pytest
import torch

from processes import without_ray
from vestige import UserError
from vestige.runtime import workers
from vestige.runtime.jobs import Job
from vestige.runtime.store import Entry

# For each device: where a job ran and how many workers had room, or the error.
ASK = """
import json, pathlib
from rich.console import Console
from vestige import UserError
from vestige.api.context import run_in
from vestige.runtime.cluster import connect
from vestige.runtime.jobs import Job
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.store import Entry

class Trainer:
    stack_size = 1

    def fit(self):
        yield Entry({}, {"device": "cpu"})

    def fit_stack(self, specs, checkpoints, device):
        yield 0, Entry({}, {"device": device})

found = {}
with connect(cpus=5):
    for device in "auto", "cuda":
        job = Job("agent", "agents/" + device, Trainer().fit, stack=(Trainer(), None))
        try:
            with run_in("run", "store", None, True, device=device).pool() as pool:
                entry = Scheduler(pool, Console(quiet=True)).complete("", [job])[job.key]
                found[device] = [entry.facts["device"], pool.workers.room()]
        except UserError as error:
            found[device] = str(error)
pathlib.Path("found.json").write_text(json.dumps(found))
"""


def devices_under(folder, **variables):
    """On a cluster of five cores that declares one GPU."""
    environment = without_ray() | {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}'} | variables
    subprocess.run([sys.executable, "-c", ASK], cwd=folder, env=environment, check=True, timeout=300)
    return json.loads((folder / "found.json").read_text())


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a PyTorch without CUDA")
def test_a_gpu_without_cuda_leaves_auto_every_core_and_is_refused_by_name(tmp_path):
    found = devices_under(tmp_path)
    assert found["auto"] == ["cpu", 5]
    assert f"PyTorch {torch.__version__} cannot use CUDA on the worker" in found["cuda"]


@pytest.mark.slow
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_a_gpu_with_cuda_is_used(tmp_path):
    assert devices_under(tmp_path) == {"auto": ["cuda", 4], "cuda": ["cuda", 1]}


def test_a_worker_on_a_node_without_cuda_trains_on_its_cpu_unless_a_gpu_was_asked_for(monkeypatch):
    class Trainer:
        def fit_stack(self, specs, checkpoints, device):
            yield 0, Entry({}, {"device": device})

    monkeypatch.setattr(workers, "cuda_fault", lambda: "there is no driver")
    jobs = [Job("agent", "key", None, stack=(Trainer(), None))]
    ((_, entry),) = workers.Worker.run(None, jobs, [None], "auto", 60)
    assert entry.facts["device"] == "cpu"
    with pytest.raises(UserError, match="there is no driver"):
        next(workers.Worker.run(None, jobs, [None], "gpu", 60))
