"""Reach Ray: join the cluster that the user names, or start a private one on loopback."""

import logging
import secrets
import signal
import site
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import ray
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.exceptions import AuthenticationError

from vestige.runtime.patches import environment, ray_agent_on_any_port, ray_on_loopback
from vestige_analysis.errors import Failure, UserError

QUIET = {"logging_level": logging.CRITICAL, "log_to_driver": False}
# One thread, whatever the user's shell says: with more, sums would round differently from run to run.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
PRIVATE = "vestige-private-cluster"  # the namespace by which one that was started here is known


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


def worker_environment() -> dict[str, Any]:
    """Ray's `runtime_env`. A private cluster needs none, so the processes that Ray has started ahead can serve."""
    return {} if ray.get_runtime_context().namespace == PRIVATE else {"env_vars": ONE_THREAD}


@contextmanager
def _join(address: str) -> Iterator[None]:
    try:
        ray.init(address, **QUIET)
    except (OSError, RuntimeError, ValueError, AuthenticationError) as error:
        raise UserError(f"cannot join the Ray cluster at {address}: {_first_line(error)}") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _start(cpus: int | None) -> Iterator[None]:
    private = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    private["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # or Ray would swap 127.0.0.1 for the host's address
    private["REPORTER_UPDATE_INTERVAL_MS"] = "3600000"  # statistics for a dashboard, at 5% of a core
    with tempfile.TemporaryDirectory(prefix="vestige-") as home, environment(**private), ray_on_loopback():
        # A head node that finds no such file asks the cloud metadata services where it runs,
        # even with usage statistics and the dashboard off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        AuthenticationTokenLoader.instance().reset_cache()
        try:
            # Ray's processes keep the scratch home. The caller gets its own back at once.
            with environment(HOME=home, PYTHONUSERBASE=site.getuserbase(), **ONE_THREAD), ray_agent_on_any_port():
                try:
                    ray.init("local", num_cpus=cpus, include_dashboard=False, namespace=PRIVATE, **QUIET)
                except Exception as error:
                    raise Failure(f"Ray did not start, perhaps for a busy machine: {_first_line(error)}") from None
            yield
        finally:
            ray.shutdown()
            AuthenticationTokenLoader.instance().reset_cache()


def _first_line(error: Exception) -> str:
    """Ray puts whole logs into some of its errors."""
    return str(error).strip().partition("\n")[0][:300]
