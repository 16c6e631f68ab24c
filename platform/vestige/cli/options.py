"""Turn the parameters of a public function into a command's arguments and options."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from vestige.workflows.options import COLUMNS

Names = list[str] | None


def argument(kind: Any, metavar: str, text: str | None = None) -> Any:
    return Annotated[kind, typer.Argument(metavar=metavar, help=text)]


def option(kind: Any, metavar: str | None, text: str, *names: str, **more: Any) -> Any:
    return Annotated[kind, typer.Option(*names, metavar=metavar, help=text, **more)]


def switch(name: str, text: str) -> Any:
    return option(bool, None, text, name)


ENVIRONMENT = {"store": "VESTIGE_STORE", "address": "RAY_ADDRESS"}
# For the commands whose function has so few parameters that it needs no model.
OPTIONS = {
    "store": option(str, "DIR|URI", "Where agents are kept for reuse.", envvar=ENVIRONMENT["store"]),
    "address": option(
        str | None, "RAY", "A Ray cluster. Without it, one starts on loopback.", envvar=ENVIRONMENT["address"]
    ),
    "dry_run": switch("--dry-run", "List what would be trained, and stop."),
    "seed": option(int, "N", "The seed of all that is drawn at random."),
    "source": argument(str, "PRESET|FILE", "A preset's name, or a YAML file."),
    **dict.fromkeys(("overrides", "settings"), option(Names, "KEY=VALUE", "Change one setting. Repeatable.", "--set")),
    "wandb": option(str | None, "[ENTITY/]PROJECT", "Mirror the public results in W&B."),
    "wandb_offline": switch("--wandb-offline", "Write W&B's files, and upload nothing."),
    "step_limit": option(int | None, "N", "The most steps in an episode.  [default: the task's]"),
    "columns": option(Names, "ROLE=NAME,...|FILE", COLUMNS, "--column", "--columns"),
    "task": argument(str, "ENV", "Hopper-v5, HalfCheetah-v5 or Walker2d-v5."),
    "noise": option(float, None, "The standard deviation of the noise on actions."),
}


def of_field(name: str, field: FieldInfo) -> Any:
    """The argument or option for a field of a command's model."""
    extra: Any = field.json_schema_extra
    if extra.get("positional"):
        return argument(str, extra["metavar"], field.description)
    kind = next((own for own in get_args(field.annotation) or [field.annotation] if own is not NoneType), str)
    kind = get_args(kind)[0] if get_origin(kind) is Annotated else kind
    kind = (
        list[str] if get_origin(field.annotation) in (list, dict) else kind if kind in (bool, int, float, Path) else str
    )
    return option(kind | None, extra["metavar"], str(field.description), *extra["flags"], envvar=ENVIRONMENT.get(name))


def options_of(function: Callable[..., Any], defaults: Mapping[str, Any] | None = None, **own: Any) -> Callable:
    """Give a command the function's parameters and defaults. `own` holds the options that it words differently."""
    found = {name: own.default for name, own in inspect.signature(function).parameters.items() if name != "quiet"}
    found = {name: None if default == () else default for name, default in found.items()} | dict(defaults or {})
    fields = function.options.model_fields if hasattr(function, "options") else {}
    kind, known = (
        inspect.Parameter.KEYWORD_ONLY,
        OPTIONS | own | {name: of_field(name, fields[name]) for name in found if name in fields},
    )

    def decorate(command: Any) -> Any:
        parameters = [inspect.Parameter(name, kind, default=found[name], annotation=known[name]) for name in found]
        command.__signature__ = inspect.Signature(parameters)
        command.__annotations__ = {name: known[name] for name in found}
        return command

    return decorate
