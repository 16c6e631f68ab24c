"""Hand public results to W&B in another process, so that nothing it does can fail or stall a run.

Runs are always written offline first. Going online is `wandb sync` on those files, under a time limit.
"""

import hmac
import json
import os
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any, Self

from rich.console import Console

from vestige_analysis.errors import UserError
from vestige_analysis.reports.run_folder import PRIVATE

SECONDS_TO_WRITE, SECONDS_TO_SYNC, SECONDS_BETWEEN_TRIES = 120, 30, 600
FOLDER = "wandb"


def split_project(name: str) -> tuple[str | None, str]:
    entity, _, project = name.rpartition("/")
    if not project or set(name) & set("\\#?%:") or "/" in entity:
        raise UserError(f"{name!r} should be a W&B project, as PROJECT or ENTITY/PROJECT, without \\ # ? % or :")
    return entity or None, project


def check_key() -> None:
    from wandb.sdk.lib.wbauth import read_netrc_auth

    host = os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")
    if not (any(map(os.environ.get, ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE"))) or read_netrc_auth(host=host)):
        raise UserError("W&B has no key: run `wandb login`, set WANDB_API_KEY, or pass --wandb-offline")


class Mirror:
    """Without a project it does nothing."""

    def __init__(self, project: str | None, offline: bool, out: Path, console: Console) -> None:
        if offline and not project:
            project = "vestige"
        self._project = split_project(project) if project else None
        self._online = not offline and os.environ.get("WANDB_MODE") not in ("offline", "dryrun", "disabled")
        self._out, self._console = out.resolve(), console
        self._background, self._next_try, self._behind = ThreadPoolExecutor(1), 0.0, False
        if self._project and self._online:
            check_key()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        self._background.shutdown(cancel_futures=bool(error))
        if self._behind:
            self._console.print(f"W&B could not be reached. To upload later: wandb sync {self._out / FOLDER}")

    def publish(self, name: str, public: Mapping[str, Any], secret: str, whole: bool = False) -> None:
        """`secret` tells this run from others in the folder. With `whole`, the folder's report goes along."""
        if not self._project:
            return
        salt = self._out / PRIVATE / "wandb-salt"  # a plain hash of the settings would let the seed be guessed
        if not salt.exists():
            salt.touch(mode=0o600)
            salt.write_text(secrets.token_hex(16))
        group, run = (hmac.new(salt.read_bytes(), text.encode(), "sha256").hexdigest() for text in ("", secret))
        order = {"entity": self._project[0], "project": self._project[1], "id": run[:16], "name": name}
        order["group"] = f"{self._out.name}-{group[:6]}"
        self._background.submit(self._send, json.dumps({"run": order, "results": public, "whole": whole}))

    def _send(self, order: str) -> None:
        if problem := self._call(["vestige.runtime.tracking.writer"], SECONDS_TO_WRITE, order):
            self._console.print(f"The W&B run could not be written: {problem}")
        elif self._online and time.monotonic() >= self._next_try:
            self._call(["wandb", "sync", FOLDER], SECONDS_TO_SYNC)
            files = (self._out / FOLDER).glob("offline-run-*/*.wandb")
            self._behind = not all(file.with_suffix(".wandb.synced").exists() for file in files)
            self._next_try = time.monotonic() + SECONDS_BETWEEN_TRIES * self._behind

    def _call(self, module: list[str], seconds: float, text: str = "") -> str | None:
        own = {"WANDB_ERROR_REPORTING": "false", "WANDB_DATA_DIR": str(self._out / FOLDER)}  # artifacts wait there
        pipes: dict[str, Any] = {"stdin": PIPE, "stdout": DEVNULL, "stderr": PIPE, "text": True}
        command = [sys.executable, "-P", "-m", *module]  # without -P, the folder `wandb` would hide the package
        with subprocess.Popen(command, cwd=self._out, env=os.environ | own, start_new_session=True, **pipes) as process:
            try:
                said = process.communicate(text, seconds)[1]
                return said.strip().rpartition("\n")[2] or "no reason given" if process.returncode else None
            except subprocess.TimeoutExpired:
                return f"no answer in {seconds} s"
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # with W&B's own service
