"""A user's own code, named `module:object`. It travels to the workers by value, so they need no copy of it."""

import importlib
import inspect
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from vestige.runtime.patches import repeatable_pickles
from vestige_analysis.errors import UserError

OURS = ("vestige", "vestige_analysis")
SHIPPED = (*OURS, "gymnasium", "minigrid")  # every worker has these, and copies of their classes would be other classes


def load(name: str) -> Any:
    """The module may be installed, or lie in the current folder."""
    module, _, attribute = name.partition(":")
    if not all(part.isidentifier() for part in [*module.split("."), attribute]) or module.endswith(".py"):
        raise UserError(f"{name} should be module:object, such as my_attacks:steady for my_attacks.py")
    sys.path.insert(0, here := str(Path.cwd()))
    try:
        importlib.invalidate_caches()
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise UserError(f"cannot load {name}: {describe(error)}") from error
    finally:
        sys.path.remove(here)


def pack(name: str) -> bytes:
    return pack_object(load(name), name)


def pack_object(thing: Any, name: str) -> bytes:
    """The object with all that it uses from the modules beside `name`. An edit to any of that changes the bytes."""
    top = vars(sys.modules[package := name.partition(":")[0].partition(".")[0]])
    if package in SHIPPED:
        return cloudpickle.dumps(thing)
    # A notebook's `__main__` has no file.
    source = next(iter(top["__path__"])) if "__path__" in top else top.get("__file__", "notebook")
    project = Path(source).absolute().parent
    own = [
        module
        for known, module in list(sys.modules.items())
        if isinstance(module, ModuleType) and module.__name__ == known
        if known.partition(".")[0] == package or ((file := _users_file(vars(module))) and file.is_relative_to(project))
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        with repeatable_pickles():
            return cloudpickle.dumps(thing)
    except Exception as error:
        raise UserError(f"cannot send {name} to the workers: {describe(error)}") from error
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


def is_users(thing: Any) -> bool:
    return thing.__module__ == "__main__" or bool(_users_file(vars(sys.modules[thing.__module__])))


def needs_no_argument(named: Any) -> bool:
    try:
        inspect.signature(named).bind()
    except (TypeError, ValueError):
        return False
    return True


def describe(error: Exception) -> str:
    """One line, with the last place in the user's code that the error passed."""
    frames = [(_users_file(frame.f_globals), line) for frame, line in traceback.walk_tb(error.__traceback__)]
    places = [f" ({file.name}, line {line})" for file, line in frames if file]
    cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    return " ".join(cause.split()) + "".join(places[-1:])


def _users_file(namespace: dict[str, Any]) -> Path | None:
    """A module's source, unless it is Python's, ours or an installed package's."""
    file, package = Path(str(namespace.get("__file__"))), str(namespace.get("__name__")).partition(".")[0]
    installed = {"site-packages", "dist-packages"} & set(file.parts) or file.is_relative_to(Path(os.__file__).parent)
    return file if file.suffix == ".py" and package not in OURS and not installed else None
