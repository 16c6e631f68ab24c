"""The public interface as JSON: signatures, command-line options and config keys."""

import dataclasses
import inspect

import typer

import vestige
import vestige_analysis
from vestige.cli import app


def _parameters(thing):
    return [
        [one.name, one.kind.name, None if one.default is one.empty else repr(one.default)]
        for one in inspect.signature(thing).parameters.values()
    ]


def signatures():
    things = {
        f"{package.__name__}.{name}": getattr(package, name)
        for package in (vestige, vestige_analysis)
        for name in package.__all__
    }
    return {
        name: _parameters(thing)
        for name, thing in things.items()
        if inspect.isfunction(thing) or dataclasses.is_dataclass(thing)
    }


def options(command=None, prefix="vestige"):
    command = command or typer.main.get_command(app)
    found = {
        f"{prefix} {name if name.startswith('-') else place}": [
            one.required,
            one.multiple,
            str(one.default),
            one.envvar,
        ]
        for place, one in enumerate(command.params)
        for name in one.opts + one.secondary_opts
    }
    for name, inner in getattr(command, "commands", {}).items():
        found |= options(inner, f"{prefix} {name}")
    return found
