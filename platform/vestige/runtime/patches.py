"""Every place where Vestige changes another library from outside, each with the reason why no argument will do."""

import os
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from gym_notices.notices import notices


def before_imports() -> None:
    """These libraries act as they are imported, which a user's own code may do too, in any process."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime would send events to its maker
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # MiniGrid imports pygame, which would print a greeting
    notices.clear()  # d3rlpy brings the old gym along, which would print that it is unmaintained


def environment(**variables: str) -> AbstractContextManager[Any]:
    """Ray and Tune take these settings from the environment alone, and their processes inherit them."""
    return _patch().dict("os.environ", variables)


def ray_on_loopback() -> AbstractContextManager[Any]:
    """Ray reads the variable that keeps it on loopback when it is imported, which a caller may have done already."""
    return _patch()("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)


def ray_agent_on_any_port() -> AbstractContextManager[Any]:
    """`ray.init` gives its dashboard agent a fixed port, and waits 3 seconds for it if another cluster has that."""
    from ray._private.parameter import RayParams

    return _patch()("ray._private.parameter.RayParams", partial(RayParams, dashboard_agent_listen_port=0))


def repeatable_pickles() -> AbstractContextManager[Any]:
    """cloudpickle gives each class a random tag, so the same code would have another store key in every process."""
    return _patch()("cloudpickle.cloudpickle._get_or_create_tracker_id", return_value=None)


def overriding(part: Any, **members: Any) -> AbstractContextManager[Any]:
    """Replace members of one d3rlpy object for a while.

    d3rlpy's own way is a subclass of each algorithm, but it could not load the file that such an agent saves.
    """
    return _patch().dict(vars(part), members)


def unchecked_distributions() -> AbstractContextManager[Any]:
    """d3rlpy lets PyTorch check each distribution's numbers, which a traced step could only do once."""
    return _patch()("torch.distributions.Distribution._validate_args", False)


def _patch() -> Any:
    from unittest import mock  # which `vestige --help` need not wait for

    return mock.patch
