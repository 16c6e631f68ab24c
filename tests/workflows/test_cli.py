"""The installed command, in processes of its own."""

import ipaddress
import json
import os
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

import psutil
import pytest
import ray

from processes import ROOT, SMOKE, VESTIGE, call, findings, is_alive, wait_until, without_ray

# Loaded by every Python process of a run. It notes each address looked up or reached, and blocks all but loopback.
WATCHER = """
import os, sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event == "socket.getaddrinfo":
        host = arguments[0]
    else:
        return
    with open(os.environ["HOSTS_LOG"], "a") as log:
        print(host, file=log)
    if host not in ("127.0.0.1", "::1", "localhost", None):
        raise OSError("blocked by the test")

sys.addaudithook(watch)
open(os.environ["HOSTS_LOG"], "a").close()
"""


def test_help_imports_nothing_heavy():
    lines = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "vestige", "run", "--help"], capture_output=True, text=True
    )
    assert "--dry-run" in lines.stdout
    imported = {line.split("|")[-1].strip() for line in lines.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"ray", "torch", "numpy", "gymnasium"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "smoek"], "neither a file nor a preset"),
        (["run", "smoke", "--set", "shadow=1"], "did you mean shadows?"),
        (["run", "demo", "--set", "task=MiniGrid-DoorKey-5x5-v0"], "only 48 distinct maps"),
        (["dataset", "info", "nothing.hdf5"], "no such file"),
        (["dataset", "collect", "Ant-v5", "--episodes", "1", "--out", "ants"], "no behaviour policy for Ant-v5"),
        (["report", "nowhere"], "cannot read nowhere/results.json"),
    ],
)
def test_a_mistake_is_one_line_and_exit_code_two(arguments, cause, tmp_path):
    result = call(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert cause in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_collected_dataset_is_described_as_json(tmp_path):
    call("dataset", "collect", "Walker2d-v5", "--episodes", "2", "--step-limit", "9", "--out", "walks", cwd=tmp_path)
    about = json.loads(call("dataset", "info", "walks", "--json", cwd=tmp_path).stdout)
    assert [about[key] for key in ("episodes", "steps", "terminated")] == [2, 18, 0]
    assert [path.name for path in tmp_path.iterdir()] == ["walks"]


def test_a_dry_run_lists_the_agents(smoke, tmp_path):
    result = call(*SMOKE, "--set", "shadows=3", "--store", str(smoke / "store"), "--dry-run", cwd=tmp_path)
    assert [line.split()[-1] for line in result.stdout.splitlines()[1:5]] == ["stored", "stored", "stored", "train"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.long
def test_a_killed_run_stayed_on_loopback_leaves_nothing_running_and_resumes(smoke, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "sitecustomize.py").write_text(WATCHER)
    environment = without_ray()
    environment |= {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(tmp_path), "HOSTS_LOG": str(tmp_path / "hosts")}
    driver = psutil.Popen(
        [*VESTIGE, *SMOKE, "--set", "workers=1"], cwd=tmp_path, env=environment, stderr=subprocess.DEVNULL
    )
    try:
        wait_until(lambda: any(path.stat().st_size for path in tmp_path.glob("vestige-store/agents/*/manifest.json")))
        family = driver.children(recursive=True)
        sockets = [
            socket for socket in psutil.net_connections() if socket.pid in {driver.pid, *(one.pid for one in family)}
        ]
    finally:
        driver.kill()
        driver.wait()
    addresses = {
        ipaddress.ip_address(end.ip.removeprefix("::ffff:")) for one in sockets for end in (one.laddr, one.raddr) if end
    }
    assert addresses
    assert all(address.is_loopback for address in addresses)

    resumed = call(*SMOKE, cwd=tmp_path, env=environment)
    wait_until(lambda: not any(map(is_alive, family)))  # two of Ray's spend a minute on reporting their node's death
    counts = json.loads((tmp_path / "runs/smoke/results.json").read_text())["agents"]
    assert counts["cached"] >= 1
    assert counts["cached"] + counts["trained"] == 3
    assert findings(tmp_path / "runs/smoke") == findings(smoke / "run")
    assert all(
        line.startswith(("Whoever guesses", "MiniGrid-", "  target", "  shadow"))
        for line in resumed.stderr.splitlines()
    )
    assert set((tmp_path / "hosts").read_text().split()) <= {"127.0.0.1", "::1", "localhost", "None"}
    assert {path.name for path in (tmp_path / "home").iterdir()} <= {".cache", ".config"}  # matplotlib's


@pytest.mark.long
def test_the_wheel_is_whole_and_runs_from_any_folder_on_a_given_cluster(smoke, free_cpus, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "runs", "vestige-store", "build", "*.egg-info")
    )
    subprocess.run([sys.executable, "-m", "build", "--no-isolation"], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
    for folder, package in ("platform", ""), ("analysis", ""), ("tune_configs", "vestige/presets"):
        for file in filter(Path.is_file, (source / folder).rglob("*")):
            assert (site / package / file.relative_to(source / folder)).is_file()

    environment = os.environ | {"PYTHONPATH": str(site)}
    where = subprocess.check_output(
        [sys.executable, "-c", "import vestige; print(vestige)"], env=environment, cwd=tmp_path
    )
    assert str(site).encode() in where
    shutil.copytree(smoke / "store", tmp_path / "vestige-store")
    shutil.rmtree(tmp_path / "vestige-store/probes")
    result = call(*SMOKE, "--address", ray.get_runtime_context().gcs_address, cwd=tmp_path, env=environment)
    assert result.returncode == 0, result.stderr
    assert findings(tmp_path / "runs/smoke") == findings(smoke / "run")


def test_a_ray_that_does_not_start_in_time_is_one_line(tmp_path):
    impatient = without_ray() | {"RAY_gcs_server_port_wait_time_s": "0"}
    result = call("run", "smoke", "--set", f"seed={10**29}", cwd=tmp_path, env=impatient)
    _, error = result.stderr.splitlines()
    assert (result.returncode, error.startswith("error: Ray did not start")) == (1, True)


def test_the_version_is_the_packages(tmp_path):
    assert call("--version", cwd=tmp_path).stdout.split() == ["vestige", version("vestige")]
