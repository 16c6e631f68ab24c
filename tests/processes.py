"""Running the command, and other programs, in processes of their own."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
VESTIGE = [sys.executable, "-m", "vestige"]
SEED = {"seed": 918273645}
SMOKE = ["run", "smoke", "--set", "seed=918273645"]


def call(*arguments, cwd, **options):
    return subprocess.run([*VESTIGE, *arguments], cwd=cwd, capture_output=True, text=True, timeout=300, **options)


def findings(folder):
    return json.loads((folder / "results.json").read_text()) | {"agents": None}


def without_ray():
    return {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}


def wait_until(condition):
    deadline = time.monotonic() + 240
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def busy_workers(parent):
    found = []
    for child in parent.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [child] * "".join(child.cmdline()).startswith("ray::Worker.run")
    return found


def kill_family(process):
    with suppress(psutil.NoSuchProcess):
        for one in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                one.kill()


@contextmanager
def running(command, **options):
    process = psutil.Popen(command, **options)
    try:
        yield process
    finally:
        kill_family(process)
        process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
