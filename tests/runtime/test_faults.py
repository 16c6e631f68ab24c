"""Whatever goes wrong, the result is an undisturbed run's. SIGKILL is in test_cli, and a lost node in test_nodes."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import psutil
import pytest
import ray
from ray import cloudpickle
from rich.console import Console

import vestige
from processes import SEED, SMOKE, VESTIGE, busy_workers, findings, is_alive, running, wait_until, without_ray
from vestige.runtime.checkpoints import Checkpoints
from vestige.runtime.jobs import Progress
from vestige.runtime.pool import Pool
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.settings import Study
from vestige.runtime.store import Entry, Store
from vestige_analysis.errors import Failure

cloudpickle.register_pickle_by_value(sys.modules[__name__])


def run(folder, **overrides):
    return vestige.run("smoke", SEED | overrides, out=folder / "run", store=folder / "vestige-store", quiet=True)


def lacking_an_agent(smoke, folder):
    """A copy of the finished store, and the place of the one agent that it lacks."""
    shutil.copytree(smoke / "store", folder / "vestige-store")
    shutil.rmtree(place := min(folder.glob("vestige-store/agents/*")))
    return place


def checkpointed(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("vestige-store/checkpoints/*/manifest.json")}


def test_a_killed_actor_is_replaced(smoke, tmp_path):
    lacking_an_agent(smoke, tmp_path)
    with ThreadPoolExecutor(1) as thread:
        study = thread.submit(run, tmp_path, checkpoint_seconds=0)
        wait_until(lambda: checkpointed(tmp_path))
        wait_until(lambda: busy_workers(psutil.Process()))[0].kill()
        assert study.result()["agents"] == {"trained": 1, "cached": 2}
    assert findings(tmp_path / "run") == findings(smoke / "run")
    assert not checkpointed(tmp_path)


@pytest.mark.parametrize("sent", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.long)])
def test_a_signal_leaves_no_process_and_a_checkpoint_to_go_on_from(smoke, tmp_path, sent):
    place = lacking_an_agent(smoke, tmp_path)
    options = {
        "cwd": tmp_path,
        "env": without_ray(),
        "stderr": subprocess.PIPE,
        "text": True,
        "start_new_session": True,
    }
    with running([*VESTIGE, *SMOKE, "--set", "checkpoint_seconds=0"], **options) as driver:
        wait_until(lambda: len(checkpointed(tmp_path)) == 2)
        family = driver.children(recursive=True)
        (os.killpg if sent == signal.SIGINT else os.kill)(driver.pid, sent)  # a terminal signals the whole group
        said = driver.communicate(timeout=120)[1]
    assert (driver.returncode, "Traceback" in said, "run the command again" in said) == (128 + sent, False, True), said
    wait_until(lambda: not any(map(is_alive, family)))
    assert Checkpoints(Store(tmp_path / "vestige-store"), place.name).latest.facts["frames"] > 0
    run(tmp_path)
    assert findings(tmp_path / "run") == findings(smoke / "run")


def test_a_full_disk_is_one_message_and_loses_nothing_that_was_stored(smoke, tmp_path):
    (place := lacking_an_agent(smoke, tmp_path)).mkdir()
    (place / "arrays.safetensors").symlink_to("/dev/full")
    with pytest.raises(Failure, match="No space left on device"):
        run(tmp_path)
    assert not (place / "manifest.json").exists()
    (place / "arrays.safetensors").unlink()
    assert run(tmp_path)["agents"] == {"trained": 1, "cached": 2}
    assert findings(tmp_path / "run") == findings(smoke / "run")


@dataclass(frozen=True)
class Counting:
    """Counts to 3, and dies after each of the given counts once its checkpoint is in the store."""

    store: Path
    deaths: tuple[int, ...]
    key: str = "agents/counting"
    label: str = "the count"
    stack = None
    facts: ClassVar = {}

    def run(self, checkpoint=None):
        lives = checkpoint.facts["lives"] if checkpoint else []
        for count in range(len(lives) + 1, 4):
            lives = [*lives, os.getpid()]
            yield Progress(count / 3, snapshot=lambda lives=lives: Entry({}, {"lives": lives}))
            if count in self.deaths:
                while not (saved := Checkpoints(Store(self.store), self.key).latest) or saved.facts["lives"] != lives:
                    pass
                os._exit(1)
        yield Entry({}, {"lives": lives})


def counted(store, *deaths):
    Store(store).prepare()
    with Pool(Store(store), None, Study(workers=1, checkpoint_seconds=0)) as pool:
        (entry,) = Scheduler(pool, Console(quiet=True)).complete("", [Counting(store, deaths)]).values()
    return entry.facts["lives"]


def test_a_job_goes_on_from_its_checkpoint_until_it_has_killed_three_workers(cluster, tmp_path):
    with pytest.raises(Failure, match="3 workers died on the count"):
        counted(tmp_path, 1, 2, 3)
    assert len(set(counted(tmp_path))) == 3  # each count was made once, by the worker that then died


def test_a_half_written_checkpoint_falls_back_on_the_one_before(tmp_path):
    (store := Store(tmp_path)).prepare()
    for step in range(3):
        Checkpoints(store, "agents/a").save(Entry({}, {"step": step}))
    latest = next(
        path for path in tmp_path.rglob("manifest.json") if json.loads(path.read_text())["facts"]["step"] == 2
    )
    latest.write_text("{")
    assert Checkpoints(store, "agents/a").latest.facts["step"] == 1


def test_a_finished_run_gives_its_workers_back(free_cpus, tmp_path):
    assert len(set(counted(tmp_path))) == 1
    wait_until(lambda: ray.available_resources().get("CPU") == 2)


@pytest.mark.long
def test_two_runs_share_one_store(smoke, free_cpus, tmp_path):
    lacking_an_agent(smoke, tmp_path)
    command = [*VESTIGE, *SMOKE, "--set", "workers=1", "--set", "checkpoint_seconds=0"]
    command += ["--address", ray.get_runtime_context().gcs_address, "--out"]
    with running([*command, "one"], cwd=tmp_path) as one, running([*command, "other"], cwd=tmp_path) as other:
        assert (one.wait(300), other.wait(300)) == (0, 0)
    assert findings(tmp_path / "one") == findings(tmp_path / "other") == findings(smoke / "run")
    assert all(agent.stored for agent in vestige.dry_run("smoke", SEED, store=tmp_path / "vestige-store"))
