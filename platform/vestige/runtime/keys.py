"""The keys of the store. Users' stored agents are found by them, so whatever went into one must stay as it was."""

import hashlib
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import BaseModel

# Before the key of an agent that carries a guarantee. Its folder is named with the store's secret, since whoever
# receives the folder could otherwise test a guess at its members against the hash.
UNGUESSABLE = "unguessable "
# Raise one when a change makes the same agent and records give other signals.
PROBE_VERSION = SHADOW_VERSION = 1
# A pickle holds its module's path, so Vestige's own wrapper goes into a key by a fixed hash.
ARRAY_OBSERVATIONS = "1529751c6f926558e8170fca00a52a862a61064d5ddf0b1ca8ea3ff906ae2c05"
NOTES_RECORDS = {"notes_records": True}  # in the key of each PPO agent that a deletion trains
NAMES_IN_KEYS = {"shrink-perturb": "scrub", "shrink_perturb:shrink_perturb": "scrub:scrub"}


def content_key(kind: str, version: int, **fields: Any) -> str:
    """Users' stores rest on these keys: name each field, and never hash a module's path or a whole config section.

    `version` counts the changes that made the same fields give another entry. A version of 0 is not hashed.
    """
    text = json.dumps(fields | ({"version": version} if version else {}), sort_keys=True, allow_nan=False)
    return f"{kind}/{hashlib.sha256(text.encode()).hexdigest()}"


def keyed(section: "BaseModel", released: Sequence[str]) -> dict[str, Any]:
    """A section's part in a key: the released fields, and a later one only where it is not at its default."""
    return section.model_dump(include=set(released)) | section.model_dump(exclude_defaults=True)


def method_key(function: str) -> str:
    """A shipped unlearning method's `module:function`, as keys have it."""
    return f"vestige.offline.methods.{NAMES_IN_KEYS.get(function, function)}"


def seed_name(method: str) -> str:
    """The name from which the seeds of a method's agents follow."""
    return NAMES_IN_KEYS.get(method, method)


def without_repeatable(defense: dict[str, Any]) -> dict[str, Any]:
    """The key of a repeatable `dp-lsl` does not name that setting."""
    return {name: value for name, value in defense.items() if (name, value) != ("repeatable", True)}
