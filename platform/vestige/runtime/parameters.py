"""The parameters of a user's own part: the arguments that it takes beyond those that Vestige passes."""

import inspect
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import pydantic

from vestige_analysis.errors import UserError


def checked_arguments(part: Callable[..., Any], passed: int, given: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """The given values in their annotated types. Those at their default are left out, so they change no store key."""
    every = list(inspect.signature(part).parameters.values())[passed:]
    declared = {one.name: one for one in every if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)}
    for name in given.keys() - declared.keys():
        known = f"Its parameters are {', '.join(declared)}" if declared else "It declares none"
        raise UserError(f"{prefix}.{name} is set, but this part has no such parameter. {known}")
    for name, one in declared.items():
        if one.default is one.empty and name not in given:
            raise UserError(f"{prefix}.{name} must be set, since this parameter has no default")
    values = {name: _typed(part, declared[name], value, f"{prefix}.{name}") for name, value in given.items()}
    return {name: value for name, value in values.items() if repr(value) != repr(declared[name].default)}


def _typed(part: Callable[..., Any], parameter: inspect.Parameter, value: Any, key: str) -> Any:
    kind = parameter.annotation
    if isinstance(kind, str):
        with suppress(NameError):
            hints = typing.get_type_hints(part.__init__ if inspect.isclass(part) else part, include_extras=True)
            kind = hints[parameter.name]
    if kind is parameter.empty or isinstance(kind, str):
        kind = {int: int | float, float: float}.get(type(parameter.default), Any)
    if isinstance(value, bool) and kind in (int, float):
        raise UserError(f"{key}: should be a number, not {str(value).lower()}")
    try:
        return pydantic.TypeAdapter(kind, config={"allow_inf_nan": False}).validate_python(value)
    except pydantic.ValidationError as error:
        raise UserError(f"{key}: {error.errors()[0]['msg'].removeprefix('Input ')}, not {value!r}") from None
    except pydantic.PydanticUserError:
        raise UserError(f"{key} cannot be set: only numbers, text, switches and lists of those can") from None
