"""What opens the results of earlier releases."""

from collections.abc import Mapping
from typing import Any

# The first results have no `kind`. Each kind then had a key that no earlier one in this list has.
KINDS = {"trials": "sweep", "differences": "comparison", "methods": "unlearning", "subject": "audit"}
KINDS |= {"request": "deletion", "training": "study", "attacks": "analysis"}


def upgraded(results: Mapping[str, Any]) -> dict[str, Any]:
    found = {"kind": next((kind for key, kind in KINDS.items() if key in results), None), **results}
    for stage in ("trials", "confirmations") if found["kind"] == "sweep" else ():
        found[stage] = [trial if trial["error"] else upgraded(trial) for trial in found[stage]]
    return _renamed(found) if found["kind"] in ("unlearning", "sweep", "comparison") else found


def method_name(stored: str) -> str:
    """`shrink-perturb` was stored as `scrub`, which is another method's name in the literature."""
    return "shrink-perturb" if stored == "scrub" else stored


def _renamed(part: Any) -> Any:
    if isinstance(part, Mapping):
        return {method_name(key): _renamed(value) for key, value in part.items()}
    if isinstance(part, list):
        return [*map(_renamed, part)]
    return method_name(part) if isinstance(part, str) else part
