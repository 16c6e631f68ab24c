"""Read settings from a preset or a YAML file, apply `KEY=VALUE` overrides, and word the mistakes."""

import difflib
import re
from collections.abc import Iterable, Mapping
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic
import yaml
from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from vestige_analysis.errors import UserError
from vestige_analysis.results import flattened

MAX_FILE_BYTES = 100_000
# The seed would give away the records and who trained on them. The others change no result.
UNPUBLISHED = ("seed", "workers", "checkpoint_seconds")


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):  # pydantic would read `yes` as 1
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def _whole(value: Any) -> Any:
    """YAML reads 2e6 as text."""
    return float(value) if isinstance(value, str) and "e" in value.lower() and value[0].isdigit() else value


def _listed(names: Any) -> Any:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


Names = Annotated[list[str], BeforeValidator(_listed), AfterValidator(lambda names: list(dict.fromkeys(names)))]
Number = Annotated[float, BeforeValidator(_not_a_switch)]
Whole = Annotated[int, Field(ge=0), BeforeValidator(_not_a_switch), BeforeValidator(_whole)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_not_a_switch), BeforeValidator(_whole)]


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _heading_alone(cls, keys: Any) -> Any:
        return {} if keys is None else keys


class Study(Section):
    """The keys that every study has."""

    seed: Whole = Field(0, lt=2**128)
    """The seed of the records, the memberships and all training. Whoever knows it can work out the members, so choose
    30 random digits if they are secret."""
    device: str = "cpu"
    """Where agents train: `cpu`, `gpu`, or a share of a GPU for each worker, such as `gpu:0.25`."""
    workers: Count | None = Field(None, le=10_000)
    """How many agents train at a time. Without it, every core is used. It changes no result."""
    parameters: dict[str, dict[str, Any]] = Field({})
    """The parameters of your own parts, set as `parameters.NAME.KEY`."""
    checkpoint_seconds: Number = Field(60, ge=0)
    """The time between the checkpoints from which an interrupted training resumes. It changes no result."""

    @property
    def gpus(self) -> float:
        return 0 if self.device == "cpu" else float(self.device.partition(":")[2] or 1)

    @field_validator("device")
    @classmethod
    def _known_device(cls, device: str) -> str:
        device = device.lower().replace("cuda", "gpu")
        share = re.fullmatch(r"gpu:(\d*\.?\d+)", device)
        if device not in ("cpu", "gpu") and not (share and 0.01 <= float(share[1]) <= 1):
            raise ValueError("should be cpu, gpu, or gpu:SHARE with a share from 0.01 to 1, such as gpu:0.25")
        return device


S = TypeVar("S", bound=Section)


def presets() -> dict[str, Path]:
    folder = Path(str(resources.files("vestige.presets")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_settings(source: str | Path) -> dict[str, Any]:
    """The mapping in a preset, or else in a file."""
    path = presets().get(str(source), Path(source))
    if not path.is_file():
        raise UserError(f"{source} is neither a file nor a preset ({', '.join(presets())})")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{source} is over {MAX_FILE_BYTES:,} bytes, too large for a config file")
    try:
        settings = _parse(path.read_bytes(), str(source))
    except OSError as error:
        raise UserError(f"cannot read {source}: {error.strerror}") from None
    if not isinstance(settings, dict):
        raise UserError(f"{source} should hold lines of `key: value`, such as `seed: 1`")
    return settings


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    overrides = {}
    for assignment in assignments:
        key, _, value = assignment.partition("=")
        if not key.strip() or not value.strip():
            raise UserError(f"--set {assignment}: expected KEY=VALUE, such as recipe.gamma=0.98")
        overrides[key.strip()] = _parse(value, f"--set {assignment}")
    return overrides


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, key by key. In any of them, `a.b: 1` means `a: {b: 1}`."""
    result: dict[str, Any] = {}
    for layer in layers:
        for dotted, value in layer.items():
            key, _, rest = str(dotted).partition(".")
            if rest:
                value = {rest: value}
            if isinstance(value, Mapping):
                earlier = result.get(key)
                value = merged(earlier if isinstance(earlier, dict) else {}, value)
            result[key] = value
    return result


class _WithParameters(Section):
    parameters: dict[str, dict[str, Any]] = Field({})


def split_parameters(settings: Mapping[str, Any] | None) -> tuple[dict[str, dict[str, Any]], dict[str, Any]]:
    """The parameters of the user's own parts, and the other settings by dotted key."""
    rest = merged(settings or {})
    return validated(_WithParameters, {"parameters": rest.pop("parameters", {})}).parameters, flattened(rest)


def validated(model: type[S], settings: Mapping[str, Any]) -> S:
    try:
        return model.model_validate(settings)
    except pydantic.ValidationError as error:
        # A mistyped key comes first: it often explains the rest.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise UserError(_describe(model, first)) from None


def all_keys(model: type[Section], prefix: str = "") -> list[str]:
    keys = []
    for name, field in model.model_fields.items():
        keys.append(prefix + name)
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            keys += all_keys(field.annotation, f"{prefix}{name}.")
    return keys


def _describe(model: type[Section], problem: Mapping[str, Any]) -> str:
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    match problem["type"]:
        case "extra_forbidden":
            known = all_keys(model)
            misplaced = [other for other in known if other.endswith("." + key.split(".")[-1].lower())]
            close = misplaced or difflib.get_close_matches(key.lower(), known, n=1)
            own = ". A part of your own takes its settings as parameters.NAME.KEY" * key.startswith(
                ("defense.", "unlearning.")
            )
            return f"unknown key {key}" + (f"; did you mean {close[0]}?" + own[1:] if close else own)
        case "missing":
            return f"{key} must be set"
        case "model_type":
            return f"{key} is a section of keys, and cannot be {_shown(problem['input'])}"
        case "value_error":
            return f"{key}: {problem['ctx']['error']}".removeprefix(": ")
    return f"{key}: {problem['msg'].removeprefix('Input ')}, not {_shown(problem['input'])}"


def _shown(value: Any) -> str:
    return "empty" if value is None else repr(value)[:80]


class _Loader(yaml.SafeLoader):
    """Refuses what YAML would misread in silence, such as a repeated key, and aliases, which can explode."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        value = super().construct_object(node, deep)
        octal = type(value) is int and re.fullmatch(r"[-+]?0[\d_]+", node.value) and abs(value) > 7
        if octal or (type(value) in (int, float) and ":" in node.value):
            problem = f"YAML reads {node.value} as {value}. Write the number without a leading zero or a colon"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        return value

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(problem="aliases are not supported", problem_mark=self.get_mark())
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{origin}{line}: malformed YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"{origin}: malformed YAML: {str(error).splitlines()[0]}") from None
