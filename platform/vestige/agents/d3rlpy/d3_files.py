"""d3rlpy's .d3 files. Its own loader unpickles them, which can run any code. This one runs none."""

import io
import json
import pickle
import zipfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from vestige.agents.d3rlpy import algos, encoders
from vestige.agents.torch_weights import load_weights
from vestige_analysis.errors import UserError, check_format

MAX_BYTES = 2_000_000_000
MARK, FORMAT = "vestige", 1  # a key that d3rlpy ignores
LEGACY_TORCH = 0x1950A86A20F9469CFC6C
WEIGHTS_ONLY = "it holds weights alone, as `save_model` writes them. Load them in d3rlpy, and write it with `save`"


@dataclass(frozen=True, eq=False)
class D3File:
    agent: algos.Algo
    optimiser_steps: int  # 0 if the file does not tell
    mark: dict[str, Any]  # empty unless Vestige wrote it


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise UserError(f"it is not a plain .d3: it calls {module}.{name}, and Vestige runs no code from a file")


def read(path: Path) -> D3File:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"it is over {MAX_BYTES:,} bytes, the limit for an agent")
        with path.open("rb") as file:
            if file.read(2) == b"PK" and zipfile.is_zipfile(file):
                raise UserError(WEIGHTS_ONLY)
            file.seek(0)
            content = _DataOnly(file).load()
        if content == LEGACY_TORCH:
            raise UserError(WEIGHTS_ONLY)
        mark = content.get(MARK, {})
        check_format(mark.get("format", FORMAT), FORMAT)
        states = load_weights(io.BytesIO(content["torch"]))
        return _built(json.loads(content["config"]), states, mark)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # a damaged file can make these libraries raise anything
        cause = " ".join(str(error).split())[:200]
        raise UserError(
            f"{path} is damaged, or is not a .d3 file that d3rlpy 2 saved with `agent.save`: "
            f"{type(error).__name__}: {cause}"
        ) from None


def _built(blueprint: dict[str, Any], states: dict[str, Any], mark: dict[str, Any]) -> D3File:
    name, params = blueprint["config"]["type"], blueprint["config"]["params"]
    if unknown := {*encoders.own_types(blueprint)} - encoders.registry().keys():
        raise UserError(
            f"it uses the encoder {min(unknown)!r}, which d3rlpy does not ship: pass --encoder module:Factory"
        )
    blueprint = blueprint | {"n_steps": mark.get("n_steps", 1)}
    try:
        agent = algos.create(blueprint | {"config": {"type": name, "params": params | {"compile_graph": False}}}, 0)
    except (StopIteration, KeyError) as error:
        raise UserError(f"it uses an algorithm or scaler that d3rlpy does not ship: {error or name}") from None
    for key, net in algos.networks(agent).items():
        net.load_state_dict(states[key])
    taken = {}
    for key, wrapper in algos.optimisers(agent).items():
        state = states[key].get("optim", states[key])  # before 2.7, an optimiser's state stood there bare
        wrapper.optim.load_state_dict(wrapper.optim.state_dict() | {"state": _renumbered(state)})
        taken[key] = max((int(moments.get("step", 0)) for moments in state["state"].values()), default=0)
    # PLAS trains its VAE first and the rest after.
    steps = taken["vae_optim"] + taken["critic_optim"] if name.startswith("plas") else max(taken.values())
    return D3File(agent, steps, mark)


def _renumbered(state: dict[str, Any]) -> dict[int, Any]:
    places = [place for group in state["param_groups"] for place in group["params"]]
    return {number: state["state"][place] for number, place in enumerate(places) if place in state["state"]}


def write(path: Path, agent: algos.Algo, **mark: Any) -> None:
    agent.impl.save_model(weights := io.BytesIO())
    if "n_steps" in (blueprint := algos.blueprint_of(agent)):
        mark["n_steps"] = blueprint.pop("n_steps")
    content = {"torch": weights.getvalue(), "config": json.dumps(blueprint), "version": version("d3rlpy")}
    path.write_bytes(pickle.dumps(content | {MARK: {"format": FORMAT, **mark}}))
