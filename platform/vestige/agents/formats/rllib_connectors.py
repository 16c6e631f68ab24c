"""The connectors that stand between an RLlib checkpoint's environment and one of its modules."""

from pathlib import Path
from typing import Any

from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.connectors.env_to_module import AgentToModuleMapping, EnvToModulePipeline, MeanStdFilter
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES

from vestige_analysis.errors import UserError

OWN_WRAPPER = "load it yourself, and name it as module:object"
PLACES = "env_runner/env_to_module_connector", "env_to_module_connector"  # the second, if no runner was local
SHARED_POLICY = (
    "Several agents share this policy, each behind a filter of its own, and it is fed through the first one's. "
    "Pass --expected-return to show that it is fed rightly."
)


def pipeline_for(checkpoint: Path, config: dict[str, Any], module: Any, name: str) -> tuple[Any, str | None]:
    """A pipeline for the episodes of one agent, and any doubt about it. `name` is the module's id."""
    if not (found := [checkpoint / place for place in PLACES if (checkpoint / place).is_dir()]):
        raise UserError(f"it needs its connectors, and {PLACES[0]} is missing: name the algorithm's whole checkpoint")
    pipeline = EnvToModulePipeline.from_checkpoint(str(found[0]))
    if not pipeline[AgentToModuleMapping]:
        return pipeline, None
    filters = pipeline[MeanStdFilter]
    single = AlgorithmConfig().env_runners(env_to_module_connector=lambda *_, **__: [MeanStdFilter() for _ in filters])
    rebuilt = single.build_env_to_module_connector(
        spaces={INPUT_ENV_SINGLE_SPACES: (module.observation_space, module.action_space)}
    )
    if others := {*map(type, pipeline.connectors)} - {*map(type, rebuilt.connectors), AgentToModuleMapping}:
        kind = min(connector.__name__ for connector in others)
        raise UserError(f"it trained among several agents behind {kind}, which is not rebuilt for one: {OWN_WRAPPER}")
    doubt = None
    for old, new in zip(filters, rebuilt[MeanStdFilter], strict=True):
        states = old.get_state()
        if not (agents := [agent for agent in states if _module_of(agent, config) == name]):
            raise UserError(f"its policy_mapping_fn does not show whose filter is {name}'s: {OWN_WRAPPER}")
        new.set_state({None: states[agents[0]]})
        doubt = SHARED_POLICY if len(agents) > 1 else doubt
    return rebuilt, doubt


def _module_of(agent: Any, config: dict[str, Any]) -> str | None:
    try:
        return str(config["policy_mapping_fn"](agent, None))
    except Exception:  # the user's function may read the episode
        return None
