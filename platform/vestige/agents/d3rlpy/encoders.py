"""A user's own encoders. A .d3 holds only the name under which each was registered with d3rlpy."""

import pickle
from collections.abc import Iterable
from typing import Any

from vestige.agents.d3rlpy import Blueprint
from vestige.runtime import plugins
from vestige_analysis.errors import UserError

SHIPPED = ("default", "vector", "pixel", "simba")


def own_types(blueprint: Blueprint) -> list[str]:
    parts = [part for name, part in blueprint["config"]["params"].items() if name.endswith("encoder_factory")]
    return sorted({part["type"] for part in parts} - {*SHIPPED})


def register(names: Iterable[str]) -> None:
    """Each is the `module:Class` of a factory."""
    from d3rlpy.models import EncoderFactory

    for name in names:
        if EncoderFactory not in getattr(factory := plugins.load(name), "__mro__", ()):
            raise UserError(f"--encoder {name} should be a subclass of d3rlpy's EncoderFactory")
        registry()[factory.get_type()] = factory


def packed(blueprint: Blueprint) -> tuple[bytes, ...]:
    """For the workers, which cannot import the user's module."""
    factories = [registry()[name] for name in own_types(blueprint)]
    return tuple(plugins.pack_object(factory, factory.__module__) for factory in factories)


def unpack(codes: Iterable[bytes]) -> None:
    for factory in map(pickle.loads, codes):  # packed by this run's driver
        registry()[factory.get_type()] = factory


def registry() -> dict[str, Any]:
    """d3rlpy's own `register_encoder_factory` refuses a name twice, and a worker may serve several runs."""
    from d3rlpy.models import EncoderFactory  # d3rlpy takes seconds to import
    from d3rlpy.serializable_config import CONFIG_STORAGE

    return CONFIG_STORAGE[EncoderFactory].config_list
