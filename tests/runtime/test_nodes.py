"""A head and two worker nodes, over loopback."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from processes import (
    ROOT,
    SMOKE,
    busy_workers,
    call,
    findings,
    free_port,
    kill_family,
    running,
    wait_until,
    without_ray,
)

# Loaded by every process of a worker node, which then cannot open the driver's files.
BLINDFOLD = """
import os, sys

def refuse(event, arguments):
    if event == "open" and str(arguments[0]).startswith(os.environ["HIDDEN"]):
        raise FileNotFoundError(arguments[0])

sys.addaudithook(refuse)
"""
# The variable that keeps Ray on loopback also makes `ray start` decline worker nodes. Only the first effect is wanted.
RAY = """
import types
from ray.scripts import scripts
scripts.ray_constants = types.SimpleNamespace(**vars(scripts.ray_constants) | {"ENABLE_RAY_CLUSTER": True})
scripts.main()
"""
pytestmark = pytest.mark.long
OWN_PORTS = ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    work, port, dashboard = tmp_path_factory.mktemp("driver"), free_port(), free_port()
    with tempfile.TemporaryDirectory() as home, ExitStack() as stack:  # short enough for Ray's sockets
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # or the head would ask the metadata services
        Path(home, "sitecustomize.py").write_text(BLINDFOLD)
        environment = without_ray() | {
            "HOME": home,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{dashboard}",
        }

        def start(*options, **more):
            program = ["ray"] if "--head" in options else [sys.executable, "-c", RAY]
            command = [*program, "start", "--block", "--node-ip-address=127.0.0.1", *OWN_PORTS, *options]
            log = Path(tempfile.mkstemp(dir=home)[1])
            output = {"stdout": stack.enter_context(log.open("w")), "stderr": subprocess.STDOUT}
            more |= environment | {"PYTHONUNBUFFERED": "1"}
            node = stack.enter_context(running([*command, "--object-store-memory=200000000"], env=more, **output))
            wait_until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
            assert node.poll() is None, log.read_text()
            return node

        start("--head", "--num-cpus=0", f"--port={port}", f"--dashboard-port={dashboard}", f"--temp-dir={home}/ray")
        address = f"127.0.0.1:{port}"
        on_the_head_alone = call(*SMOKE, "--address", address, cwd=tmp_path_factory.mktemp("head"), env=environment)
        workers = [start(f"--address={address}", "--num-cpus=1", PYTHONPATH=home, HIDDEN=str(work)) for _ in range(2)]
        yield SimpleNamespace(**locals())


def test_a_cluster_that_offers_no_cpu_is_an_error_not_a_hang(nodes):
    assert nodes.on_the_head_alone.returncode == 2
    assert "no node of the Ray cluster offers a whole CPU" in nodes.on_the_head_alone.stderr


def test_the_dashboard_wants_the_token(nodes):
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{nodes.dashboard}/api/jobs/"
        )


def test_a_sweep_needs_no_shared_disk(nodes, smoke):
    shutil.copytree(smoke / "store", nodes.work / "swept", ignore=shutil.ignore_patterns("attacks"))
    options = ["--set", "sweep.space.attacks=[pan, rmia]", "--store", str(nodes.work / "swept")]
    result = call("sweep", *SMOKE[1:], *options, "--address", nodes.address, cwd=nodes.work, env=nodes.environment)
    assert result.returncode == 0, result.stderr
    assert [trial["error"] for trial in findings(nodes.work / "runs/smoke")["trials"]] == [None, None]


def test_a_run_through_ray_jobs_uses_both_nodes_and_survives_the_loss_of_one(nodes, smoke):
    places = ["--store", nodes.work / "store", "--out", nodes.work / "run", "--set", "checkpoint_seconds=0"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with running([ROOT / "launch/submit.sh", *SMOKE, *places], env=nodes.environment, **output) as job:
        wait_until(
            lambda: (
                job.poll() is not None
                or (all(map(busy_workers, nodes.workers)) and any(nodes.work.glob("store/checkpoints/*")))
            )
        )
        assert job.poll() is None, job.stdout.read()
        kill_family(nodes.workers[0])
        said = job.communicate(timeout=300)[0]
    assert job.returncode == 0, said
    assert findings(nodes.work / "run") == findings(smoke / "run")
