"""A user's own code, named `module:object`. It travels to the workers by value, so they need no copy of it."""

import hashlib
import importlib
import inspect
import json
import os
import pickle
import sys
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib.metadata import EntryPoints, distributions
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import cloudpickle

from vestige.runtime.parameters import checked_arguments
from vestige.runtime.patches import repeatable_pickles
from vestige_analysis.errors import UserError

OURS = ("vestige", "vestige_analysis")
SHIPPED = (*OURS, "gymnasium", "minigrid")  # every worker has these, and copies of their classes would be other classes


# For each kind of part, how many arguments Vestige itself passes to it.
KINDS = {"attack": 3, "signal": 2, "defence": 0, "method": 1, "auditor": 4, "network": 1, "task": 0}
Parameters = Mapping[str, Mapping[str, Any]]  # by the part's short name, and then by the parameter's


@dataclass(frozen=True)
class Plugin:
    """A user's own part with the values of its parameters, packed for the workers."""

    kind: str
    name: str
    code: bytes
    arguments: dict[str, Any]
    description: str

    @classmethod
    def find(cls, kind: str, name: str, parameters: Parameters | None = None) -> Self:
        thing = load(path := installed(kind).get(name, name))
        if not callable(thing):
            raise UserError(f"the {kind} {name} should be a function or a class, and is {type(thing).__name__}")
        function, given = getattr(thing, "function", thing), (parameters or {}).get(short_name(name), {})
        arguments = checked_arguments(function, KINDS[kind], given, f"parameters.{short_name(name)}")
        return cls(kind, name, pack(path), arguments, (inspect.getdoc(function) or "").partition("\n")[0])

    @property
    def content(self) -> bytes:
        return self.code + (
            json.dumps(self.arguments, sort_keys=True, default=repr).encode() if self.arguments else b""
        )

    @property
    def identity(self) -> str:
        """Its part in a store key."""
        return hashlib.sha256(self.content).hexdigest()

    @property
    def unbound(self) -> Any:
        return pickle.loads(self.code)  # packed by this run's driver, never read from a file

    def load(self) -> Callable[..., Any]:
        return partial(self.unbound, **self.arguments)

    @contextmanager
    def blamed(self, hint: str = "") -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise UserError(f"the {self.kind} {self.name} failed: {describe(error)}{hint}") from None


def installed(kind: str) -> dict[str, str]:
    """The parts that installed packages offer as entry points, each as module:object."""
    return {point.name: f"{point.module}:{point.attr}" for point in _points(*sys.path).select(group=f"vestige.{kind}s")}


@lru_cache(maxsize=1)
def _points(*path: str) -> Any:
    """Reading them takes a tenth of a second, and a sweep asks for every trial."""
    return EntryPoints(point for one in distributions() for point in one.entry_points)


def is_own(kind: str, name: str) -> bool:
    return ":" in name or name in installed(kind)


def short_name(name: str) -> str:
    return name.rpartition(":")[2]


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


def pack(given: Any) -> bytes:
    """Of `module:object`, or of the object itself."""
    if isinstance(given, str):
        return pack_object(load(given), given)
    defined = getattr(given, "func", given)  # as of functools.partial
    module = defined.__module__ if is_users(defined) else "vestige"  # which leaves an installed package where it is
    return pack_object(given, f"{module}:{getattr(defined, '__name__', 'trainer')}")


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


def check_named(parameters: Parameters, names: Iterable[str]) -> None:
    """Every key under `parameters` must belong to one of the parts with these names."""
    own = sorted({short_name(name) for name in names})
    for name in parameters.keys() - {*own}:
        hint = f"Your own parts here are {', '.join(own)}" if own else "None of the parts here is your own"
        raise UserError(f"parameters.{name} is set, but no part of that name is in use. {hint}")


def known_or_own(kind: str, name: str, known: Collection[str]) -> str:
    """Validate a setting that names one of Vestige's parts or one of the user's."""
    if name not in known and not is_own(kind, name):
        raise ValueError(f"there is no {kind} {name!r}; choose from {', '.join(known)}, or module:object")
    return name
