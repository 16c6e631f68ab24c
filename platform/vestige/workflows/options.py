"""What the models of the commands' options are made of. A function and its command line share one model.

`vestige --help` imports these, so they import nothing slow.
"""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, field_validator

from vestige.runtime.settings import Count, Number, Section, Study, Whole, split_parameters, validated
from vestige_analysis.errors import UserError

DEFAULT_STORE = "vestige-store"
REQUIRED: Any = ...
FIRST = ("dataset", "held_out", "env", "members", "owners", "episodes", "seeds", "requests", "method")  # in the help


def option(default: Any, metavar: str | None, text: str, *flags: str, **limits: Any) -> Any:
    """`flags` take the place of the one that follows from the field's name."""
    return Field(default, description=text, json_schema_extra={"metavar": metavar, "flags": [*flags]}, **limits)


def argument(metavar: str, text: str) -> Any:
    return Field(description=text, json_schema_extra={"metavar": metavar, "positional": True})


def _several(given: Any) -> list[str]:
    return [str(name) for name in ([given] if isinstance(given, str | Path | int) else () if given is None else given)]


def _columns(given: Any) -> dict[str, list[str]]:
    from vestige.records.logs.columns import parse_mapping

    return parse_mapping(given)


def _outputs(given: Any) -> dict[str, str]:
    from vestige.agents.formats.network import parse_outputs

    return parse_outputs(given if isinstance(given, Mapping) else _several(given))


def _attacks(given: Any) -> list[str]:
    from vestige.workflows.evaluate.attacks import known_attacks

    return known_attacks([*dict.fromkeys(_several(given))])


def _path_as_text(given: Any) -> Any:
    return str(given) if isinstance(given, Path) else given


Several = Annotated[list[str], BeforeValidator(_several)]
Columns = Annotated[dict[str, list[str]], BeforeValidator(_columns)]
Outputs = Annotated[dict[str, str], BeforeValidator(_outputs)]
Attacks = Annotated[list[str], BeforeValidator(_attacks)]
Settings = Annotated[dict[str, Any], BeforeValidator(lambda given: given or {})]
Text = Annotated[str, BeforeValidator(_path_as_text)]
Given = Annotated[Any, BeforeValidator(_path_as_text)]  # a path or a name, or from Python the thing itself
COLUMNS = (
    "Say which columns of a table are the episode, owner, group, step, observation, action, reward, terminal or "
    "timeout. * matches any text. Repeatable, or name a YAML file of them."
)


class Options(Section):
    model_config = ConfigDict(use_attribute_docstrings=False, validate_default=True, defer_build=True)

    @classmethod
    def flag(cls, name: str) -> str:
        extra: Any = cls.model_fields[name].json_schema_extra
        return next(iter(extra.get("flags", ())), f"--{name.replace('_', '-')}")

    @classmethod
    def signature(cls) -> inspect.Signature:
        """Of the public function. Its arguments come first, and then what has no default."""
        parameters = []
        for name, field in cls.model_fields.items():
            positional = isinstance(field.json_schema_extra, dict) and field.json_schema_extra.get("positional")
            kind = inspect.Parameter.POSITIONAL_OR_KEYWORD if positional else inspect.Parameter.KEYWORD_ONLY
            default = inspect.Parameter.empty if field.is_required() else field.default
            parameters.append(inspect.Parameter(name, kind, default=default))
        return inspect.Signature(
            sorted(parameters, key=lambda own: (own.kind, own.default is not own.empty, own.name not in FIRST))
        )

    def is_given(self, name: str) -> bool:
        value = getattr(self, name, None)
        return bool(value) if isinstance(value, bool | list | dict) else value is not None

    def described(self) -> dict[str, Any]:
        """For a private record. Something that was passed in memory goes by its type."""
        plain = str, int, float, list, dict, Path, type(None)
        in_memory = {name: f"a {type(own).__name__} in memory" for name, own in self if not isinstance(own, plain)}
        return self.model_dump(mode="json", exclude={*in_memory}) | in_memory


class StoreOptions(Options):
    store: Text = option(DEFAULT_STORE, "DIR|URI", "Where agents and their histories are kept.")


class RunOptions(StoreOptions):
    """Of every command that trains."""

    seed: Whole = option(0, "N", "The seed of all that is drawn at random.", lt=2**128)
    address: str | None = option(None, "RAY", "A Ray cluster. Without it, one starts on loopback.")
    device: str = option(
        "auto", "NAME", "Where to train: cpu, gpu, a share such as gpu:0.25, or auto for any usable GPU."
    )
    dry_run: bool = option(False, None, "List what would be trained, and stop.", "--dry-run")
    quiet: bool = False

    @field_validator("device")
    @classmethod
    def _known_device(cls, device: str) -> str:
        return "auto" if device.lower() == "auto" else validated(Study, {"device": device}).device


class AgentOptions(Options):
    """How to open a user's agent, read its log, and train its like."""

    columns: Columns = option(None, "ROLE=NAME,...|FILE", COLUMNS, "--column", "--columns")
    train: Given = option(None, "module:function", "Your function that trains an agent like it.", "--trainer")
    preprocess: Given = option(
        None, "module:object", "The scikit-learn transformer from the table's rows to observations."
    )
    trust_pickle: bool = option(
        False, None, "Load a format that can run code. Use it only for a file that you trust.", "--trust-pickle"
    )
    outputs: Outputs = option(
        (), "ROLE=NAME", "Which output is the action, logits, value or q. Repeatable.", "--output"
    )
    frame_stack: Count | None = option(
        None, "N", "Give the agent its last N observations, as in its training.", le=1000
    )
    ledger: Path | None = option(None, "FILE", "The agent's ledger.  [default: beside it, or as the store knows it]")


class AttackOptions(Options):
    """The user's own attacks and signals, and what is needed to play an agent's records."""

    attacks: Attacks = option((), "NAME", "A further attack, such as rmia or module:object. Repeatable.", "--attack")
    signals: Several = option((), "module:object", "A signal of your own. Repeatable.", "--signal")
    settings: Settings = option(None, "KEY=VALUE", "Change one setting. Repeatable.", "--set")
    wrappers: Several = option(
        (), "module:Class", "A Gymnasium wrapper that it trained with, the innermost first. Repeatable.", "--wrapper"
    )
    step_limit: Count | None = option(None, "N", "The most steps in an episode.  [default: the task's]", le=100_000)
    expected_return: Number | None = option(None, "R", "The return that you measured on its members.")
    expected_error: Number | None = option(None, "X", "The action error that you measured on its training log.", ge=0)

    @property
    def parameters(self) -> dict[str, dict[str, Any]]:
        """Of the user's own parts."""
        return split_parameters(self.settings)[0]

    @property
    def other_settings(self) -> dict[str, Any]:
        return split_parameters(self.settings)[1]

    def check_settings(self, *parts: str | None, others: bool = False) -> None:
        """Each parameter must be that of one of the user's parts. Unless there are `others`, --set has nothing else."""
        from vestige.runtime.plugins import KINDS, check_named, is_own

        if self.other_settings and not others:
            key = min(self.other_settings)
            raise UserError(
                f"--set {key}: here --set only reaches the parameters of your own parts, as parameters.NAME.KEY"
            )
        named = [name for name in (*self.attacks, *self.signals, *parts) if name]
        check_named(self.parameters, [name for name in named if any(is_own(kind, name) for kind in KINDS)])
