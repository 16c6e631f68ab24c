"""The `Agent` that one or more d3rlpy agents make up."""

from collections.abc import Sequence
from typing import Any

from vestige.agents.d3rlpy.ensemble import Ensemble


def acting(agents: Sequence[Any], actions_only: bool = False, target_return: float = 0) -> Any:
    """Only a decision transformer plays for a `target_return`."""
    from vestige.agents.d3rlpy import algos, transformer  # d3rlpy takes seconds to import

    if algos.is_transformer(agents[0]):
        return transformer.Transformers(agents, target_return)
    return Ensemble(agents, actions_only)
