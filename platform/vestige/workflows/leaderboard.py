"""`vestige run leaderboard`: a study under a fixed protocol, set beside the results that are published with Vestige."""

import json
from collections.abc import Mapping
from typing import Any

from vestige.runtime.settings import Names, Section, merged, presets, read_settings, validated
from vestige_analysis.errors import UserError
from vestige_analysis.results import Fields, Results, flattened
from vestige_analysis.verdicts.matrix import defence_row, method_rows

DEFENCES, METHODS = "leaderboard", "leaderboard-unlearning"  # the presets
ADDED = ("attacks", "methods")  # the user's join the protocol's
FREE = ("defense", "attacks", "signals", "methods", "auditors", "unlearning", "parameters", "sweep")
FREE_TOO = ("workers", "device", "checkpoint_seconds", "recipe.network")


class _Listed(Section):
    names: Names


def protocol(preset: str, user: Mapping[str, Any]) -> tuple[Fields, Fields]:
    """The protocol's settings and the user's. Naming a method or an auditor selects the protocol for unlearning."""
    fixed = merged(read_settings(METHODS if user.keys() & {"methods", "auditors", "unlearning"} else preset))
    for key in flattened(user):
        if key.partition(".")[0] not in FREE and key not in FREE_TOO:
            raise UserError(
                f"the leaderboard's protocol fixes {key}, so that all rows can be compared. You can set "
                f"{', '.join(FREE[:-1] + FREE_TOO)}. For other settings, run defense-benchmark or unlearning-benchmark"
            )
    lists = {
        key: fixed[key] + validated(_Listed, {"names": user[key]}).names
        for key in ADDED
        if key in user and key in fixed
    }
    return fixed, {**user, **lists}


def beside_published(results: Results) -> Fields:
    published = json.loads(presets()[DEFENCES].with_suffix(".json").read_text())
    if results["kind"] == "unlearning":
        kind, rows = "methods", method_rows(results)
    else:
        kind, rows = "defences", [defence_row(results["twin"], "none")] if "twin" in results else []
        rows.append(defence_row(results))
    every = [row | {"run": run} for run, own in (("published", published[kind]), ("this run", rows)) for row in own]
    return {"of": kind, "rows": sorted(every, key=lambda row: row["cells"][row["strongest"]]["auc"])}
