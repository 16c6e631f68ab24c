"""Reach Ray: join the cluster that the user names, or start a private one on loopback."""

import logging
import os
import secrets
import signal
import site
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import ray
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.exceptions import AuthenticationError

from vestige_analysis.errors import UserError

QUIET = {"logging_level": logging.CRITICAL, "log_to_driver": False}


@contextmanager
def connect(address: str | None = None, cpus: int | None = None) -> Iterator[None]:
    """Hold a connection to Ray. One that the caller made already is used and left open."""
    with ExitStack() as stack:
        if not ray.is_initialized():
            on_sigterm = signal.getsignal(signal.SIGTERM)
            stack.enter_context(_join(address) if address else _start(cpus))
            if callable(on_sigterm) and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_sigterm)  # Ray has put its own in its place
        yield


@contextmanager
def _join(address: str) -> Iterator[None]:
    try:
        ray.init(address, **QUIET)
    except (ConnectionError, ValueError, AuthenticationError) as error:
        raise UserError(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _start(cpus: int | None) -> Iterator[None]:
    private = {
        # Without this Ray swaps 127.0.0.1 for the host's address, and listens there.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    with (
        tempfile.TemporaryDirectory(prefix="vestige-") as home,
        mock.patch.dict(os.environ, private),
        # Ray read the first variable when it was imported.
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
    ):
        # A head node that finds no such file asks the cloud metadata services where it runs,
        # even with usage statistics and the dashboard off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        AuthenticationTokenLoader.instance().reset_cache()
        try:
            # Ray's processes keep the scratch home. The caller gets its own back at once.
            with mock.patch.dict(os.environ, HOME=home, PYTHONUSERBASE=site.getuserbase()):
                ray.init("local", num_cpus=cpus, include_dashboard=False, **QUIET)
            yield
        finally:
            ray.shutdown()
            AuthenticationTokenLoader.instance().reset_cache()
