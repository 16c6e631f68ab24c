"""Hand public results to W&B in another process, so that nothing it does can fail or stall a run.

Results are written offline first, and going online is `wandb sync` on those files, under a time limit. One more run
shows the agents while they train, and is online from its start.
"""

import hmac
import json
import os
import secrets
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from subprocess import DEVNULL, PIPE
from typing import Any, Self

from rich.console import Console

from vestige_analysis.errors import UserError
from vestige_analysis.reports.run_folder import PRIVATE

SECONDS_TO_WRITE, SECONDS_TO_SYNC, SECONDS_BETWEEN_TRIES = 120, 30, 600
FOLDER = "wandb"
PYTHON = sys.executable, "-P", "-m"  # without -P, the folder `wandb` would hide the package
# By default W&B records the code, the terminal, and the names of the host and the user. It also records the command
# line, which may hold the seed, but the process that writes has none of the user's.
RETICENT: dict[str, Any] = {"disable_git": True, "disable_code": True, "save_code": False, "console": "off"}
RETICENT |= {"host": "vestige", "program": "vestige", "username": "vestige", "silent": True}
RETICENT |= {"disable_job_creation": True, "ignore_globs": ("wandb-metadata.json", "requirements.txt")}
# Its public settings cannot leave out the hardware and the paths. A version that does not know these ignores them.
NO_METADATA = {f"WANDB_X_DISABLE_{name}": "true" for name in ("META", "STATS", "MACHINE_INFO")}
NO_METADATA |= {"WANDB_X_SAVE_REQUIREMENTS": "false", "WANDB_ERROR_REPORTING": "false"}


def split_project(name: str) -> tuple[str | None, str]:
    entity, _, project = name.rpartition("/")
    if not project or set(name) & set("\\#?%:") or "/" in entity:
        raise UserError(f"{name!r} should be a W&B project, as PROJECT or ENTITY/PROJECT, without \\ # ? % or :")
    return entity or None, project


def find_login() -> dict[str, str]:
    """The variables that give another process the user's server and key. There are none if W&B is set to offline.

    W&B's own code looks for them from the user's folder, and does not ask its server.
    """
    try:
        found = subprocess.run(
            [*PYTHON, "vestige.runtime.tracking.login"],
            env=os.environ | NO_METADATA | {"WANDB_SILENT": "true"},
            stdin=DEVNULL,
            capture_output=True,
            text=True,
            timeout=SECONDS_TO_WRITE,
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"W&B did not read its settings in {SECONDS_TO_WRITE} s") from None
    if found.returncode:
        raise UserError(found.stderr.strip().rpartition("\n")[2])
    return json.loads(found.stdout)


def check_key() -> None:
    if not find_login():
        raise UserError("W&B is set to offline: run `wandb online`, or unset WANDB_MODE")


class Mirror:
    """Without a project it does nothing."""

    def __init__(self, project: str | None, offline: bool, out: Path, console: Console) -> None:
        if offline and not project:
            project = "vestige"
        self._project = split_project(project) if project else None
        self._login = find_login() if project and not offline else {}
        self._online = bool(self._login)
        self._out, self._console = out.resolve(), console
        self._background, self._next_try, self._behind = ThreadPoolExecutor(1), 0.0, False
        self._reports, self._following = SimpleQueue[str | None](), threading.Thread(target=self._follow, daemon=True)
        self._live: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        if self._live:
            self._reports.put(None)
            with suppress(OSError, subprocess.TimeoutExpired), self._live, _ended(self._live):
                self._live.wait(1 if error else 2 * SECONDS_TO_SYNC)
            self._background.submit(self._sync)
        self._background.shutdown(cancel_futures=bool(error))
        if self._behind:
            self._console.print(f"W&B could not be reached. To upload later: wandb sync {self._out / FOLDER}")

    def watch(self, agent: str, metrics: dict[str, float]) -> None:
        """Show an agent's losses and return. The run starts with the first report, so a stored study leaves none."""
        if not self._project:
            return
        with self._lock:
            if not self._live:
                run = self._run("training", secrets.token_hex())
                self._reports.put(json.dumps({"run": run, "online": self._online}))
                self._live = self._process(["vestige.runtime.tracking.live"], DEVNULL)
                self._following.start()
        self._reports.put(json.dumps([agent, metrics]))

    def _follow(self) -> None:
        assert self._live and self._live.stdin
        with suppress(OSError, ValueError), self._live.stdin as lines:
            for line in iter(self._reports.get, None):
                print(line, file=lines, flush=True)

    def publish(self, name: str, public: Mapping[str, Any], secret: str, whole: bool = False) -> None:
        """`secret` tells this run from others in the folder. With `whole`, the folder's report goes along."""
        if self._project:
            order = {"run": self._run(name, secret), "results": public, "whole": whole}
            self._background.submit(self._send, json.dumps(order))

    def _run(self, name: str, secret: str) -> dict[str, Any]:
        assert self._project
        salt = self._out / PRIVATE / "wandb-salt"  # a plain hash of the settings would let the seed be guessed
        if not salt.exists():
            salt.touch(mode=0o600)
            salt.write_text(secrets.token_hex(16))
        group, run = (hmac.new(salt.read_bytes(), text.encode(), "sha256").hexdigest() for text in ("", secret))
        order = {"entity": self._project[0], "project": self._project[1], "id": run[:16], "name": name}
        return order | {"group": f"{self._out.name}-{group[:6]}"}

    def _send(self, order: str) -> None:
        if problem := self._call(["vestige.runtime.tracking.writer"], SECONDS_TO_WRITE, order):
            self._console.print(f"The W&B run could not be written: {problem}")
        else:
            self._sync()

    def _sync(self) -> None:
        if self._online and time.monotonic() >= self._next_try:
            self._call(["wandb", "sync", FOLDER], SECONDS_TO_SYNC)
            files = (self._out / FOLDER).glob("offline-run-*/*.wandb")
            self._behind = not all(file.with_suffix(".wandb.synced").exists() for file in files)
            self._next_try = time.monotonic() + SECONDS_BETWEEN_TRIES * self._behind

    def _call(self, module: list[str], seconds: float, text: str = "") -> str | None:
        with self._process(module, PIPE) as process, _ended(process):
            try:
                said = process.communicate(text, seconds)[1]
                return said.strip().rpartition("\n")[2] or "no reason given" if process.returncode else None
            except subprocess.TimeoutExpired:
                return f"no answer in {seconds} s"

    def _process(self, module: list[str], errors: int) -> subprocess.Popen[str]:
        variables = os.environ | NO_METADATA | self._login
        variables["WANDB_DATA_DIR"] = str(self._out / FOLDER)  # artifacts wait there
        pipes: dict[str, Any] = {"stdin": PIPE, "stdout": DEVNULL, "stderr": errors, "text": True}
        return subprocess.Popen([*PYTHON, *module], cwd=self._out, env=variables, start_new_session=True, **pipes)


@contextmanager
def _ended(process: subprocess.Popen[str]) -> Iterator[None]:
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # with W&B's own service
