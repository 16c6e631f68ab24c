"""Which of a table's columns play which role: as the user maps them, or else by their usual names."""

import difflib
import re
import shlex
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from vestige.records.lists import OWNER_COLUMNS, column_name, is_file
from vestige.runtime.settings import read_settings
from vestige_analysis.errors import UserError

Columns = dict[str, list[str]]  # by role
ROLES = ("episode", "owner", "group", "step", "observation", "action", "reward", "terminal", "timeout")
REQUIRED, SEVERAL = ("episode", "observation", "action"), ("observation", "next observation", "action")
SEEN = r"(?:obs|observations?|states?)(?:_?(\d+)|_\w+)?"
USUAL_NAMES = {
    "episode": r"(?:episode|ep|trajectory|traj)(?:_?(?:id|index|idx|number|no))?",
    "owner": "|".join(name.replace("_", "_?") for name in OWNER_COLUMNS),
    "step": r"t|(?:time_?)?step(?:_?(?:id|index|idx))?",
    "reward": r"rewards?",
    "terminal": r"(?:is_)?(?:terminals?|terminateds?|terminations?)",
    "done": r"dones?",
    "timeout": r"truncateds?|truncations?|time_?outs?",
    "next observation": f"next_?{SEEN}",
    "observation": SEEN,
    "action": r"(?:act|actions?)(?:_?(\d+)|_\w+)?",
}
# Words that hint at a role. They only ever fill in a suggestion.
HINTS = {
    "owner": "patient|subject|person|driver|client|account|member|student|player",
    "episode": "stay|session|visit|trip|admission|encounter|run|game|case|id",
    "step": "(?:chart|date)?time(?:stamp)?|date|day|hour|frame|bloc",
    "reward": "^r|rew|reward|score",
    "action": "^a|act|action|dose|choice|treatment|decision",
}


def parse_mapping(given: Mapping[str, Any] | Sequence[str | Path] | str | Path | None) -> Columns:
    """From a dict, or from `ROLE=NAMES` and YAML files. An assignment replaces what a file says about its role."""
    if isinstance(given, Mapping):
        return {_role(role): _names(role, names) for role, names in given.items()}
    filed, typed = Columns(), Columns()
    for item in map(str, [given] if isinstance(given, str | Path) else given or ()):
        role, equals, names = item.partition("=")
        if is_file(Path(item)):
            filed |= parse_mapping(read_settings(Path(item).absolute()))
        elif equals:
            typed.setdefault(_role(role), []).extend(_names(role, names))
        else:
            raise UserError(f"--column {item}: this is neither a file nor ROLE=NAME, such as episode=stay_id")
    return filed | typed


def usual_role(header: str) -> str | None:
    return next((role for role, pattern in USUAL_NAMES.items() if re.fullmatch(pattern, column_name(header))), None)


def assign(headers: list[str], mapping: Columns) -> tuple[Columns, list[str]]:
    """The headers of each role in the order in which they are fed, and notes on how they were chosen."""
    columns = matched(headers, mapping)
    free = [header for header in headers if not any(header in names for names in columns.values())]
    for role in [role for role in USUAL_NAMES if role not in mapping]:
        columns[role] = _by_number([header for header in free if usual_role(header) == role])
    if "observation" in mapping:  # the final observation is read only where each input has its `next_` column
        following = {column_name(header): header for header in free}
        seen = map(column_name, columns["observation"])
        names = [following.get(f"next_{name}") or following.get(f"new_{name}", "") for name in seen]
        columns["next observation"] = names * all(names)
    if missing := [role for role in REQUIRED if not columns[role]]:
        raise UserError(f"it has no {missing[0]} column of a usual name. {_suggestion(headers, columns)}")
    for role, names in columns.items():
        distinct = {*names} if role in mapping else {*map(column_name, names)}
        if len(names) > (len(distinct) if role in SEVERAL else 1):
            advice = f"choose with --column {role.replace('done', 'terminal')}=NAME, or rename those that are not"
            raise UserError(f"the columns {', '.join(names)} cannot all be the {role}: {advice}")
    for name in sorted({*columns["observation"]} & {*columns["action"]}):
        raise UserError(f"the column {name} cannot be both an observation and an action")
    if len(columns["next observation"]) not in (0, len(columns["observation"])):
        raise UserError(
            "it has other columns for the next observation than for the observation. Give each observation "
            "column its next_ column, or give none"
        )
    return {role: names for role, names in columns.items() if names}, _notes(headers, columns, mapping)


def without_a_role(headers: list[str], mapping: Columns) -> list[str]:
    """All that may be an observation."""
    taken = {header for names in matched(headers, mapping).values() for header in names}
    by_name = {role for role in USUAL_NAMES if role != "observation" and role not in mapping}
    return [header for header in headers if header and header not in taken and usual_role(header) not in by_name]


def matched(headers: list[str], mapping: Columns) -> Columns:
    """A name with * stands for the columns that match it and are not named elsewhere, in the file's order."""
    split = {
        role: [part.strip() for name in names for part in ([name] if name in headers else name.split(","))]
        for role, names in mapping.items()
    }
    exact = {name: header_named(name, headers) for names in split.values() for name in names if "*" not in name}
    taken = set(exact.values())
    expanded = {name: [header] for name, header in exact.items()}
    # The longest pattern chooses first, so that a bare * gets only what is left.
    for name in sorted({name for names in split.values() for name in names} - {*exact}, key=lambda p: (-len(p), p)):
        pattern = re.sub(r"([\[?])", r"[\1]", name.lower())
        expanded[name] = [one for one in headers if one and one not in taken and fnmatchcase(one.lower(), pattern)]
        if not expanded[name]:
            raise UserError(f"no column is left that matches {name}. It has {_listed(headers)}")
        taken.update(expanded[name])
    return {role: [header for name in names for header in expanded[name]] for role, names in split.items()}


def observation_keys(keys: list[str], named: list[str]) -> list[str]:
    """For a format whose observations are dicts."""
    return matched(keys, {"observation": named})["observation"]


def _role(written: object) -> str:
    if (role := str(written).strip().lower().removesuffix("s")) not in ROLES:
        raise UserError(f"a column cannot have the role {str(written)!r}: choose from {', '.join(ROLES)}")
    return role


def _names(role: object, written: Any) -> list[str]:
    names = list(written) if isinstance(written, list | tuple) else [written]
    if not names or not all(type(name) in (str, int) and str(name).strip() for name in names):
        raise UserError(f"the {role} needs the name of a column, or several. Put a name such as `yes` in quotes")
    return [str(name).strip() for name in names]


def header_named(name: str, headers: list[str]) -> str:
    found = [one for one in headers if one == name] or [one for one in headers if column_name(one) == column_name(name)]
    if len(found) > 1:
        raise UserError(f"several columns are named like {name}, so it is unclear which is meant: rename all but one")
    if not found:
        close = difflib.get_close_matches(name, headers, n=1)
        advice = f"Did you mean {close[0]}?" if close else f"It has {_listed(headers)}"
        raise UserError(f"it has no column {name!r}. {advice}")
    return found[0]


def _by_number(names: list[str]) -> list[str]:
    """obs_10 comes after obs_2, however the export sorted them."""
    found = [re.search(r"^(?:next_?)?[a-z]+_?(\d+)$", column_name(name)) for name in names]
    places = {name: int(number[1]) for name, number in zip(names, found, strict=True) if number}
    return sorted(names, key=places.__getitem__) if all(found) else names


def _notes(headers: list[str], columns: Columns, mapping: Columns) -> list[str]:
    unread = [header for header in headers if header and not any(header in names for names in columns.values())]
    notes = [f"Columns that are not read: {_listed(unread)}."] * bool(unread)
    for role in "observation", "action":  # such as `state` beside obs_0, which may be an address and no input
        listed = ", ".join(columns[role])
        if role in mapping:
            notes.append(f"The {role} is read in this order: {listed}.")
        elif len({column_name(name).rstrip("0123456789") for name in columns[role]}) > 1:
            notes.append(f"These columns are all read as the {role}: {listed}. If not all are, pass --column.")
    return notes


def _suggestion(headers: list[str], known: Columns) -> str:
    guess = {role: list(known.get(role, ())) for role in ROLES}
    free = [header for header in headers if header and not any(header in names for names in known.values())]
    for role, words in HINTS.items():
        hinted = [name for name in free if re.search(f"(?:^|_)(?:{words})(?:_|$)", column_name(name))]
        guess[role] = guess[role] or hinted[: None if role in SEVERAL else 1]
        free = [name for name in free if name not in guess[role]]
    guess["observation"] = guess["observation"] or free
    shown = {role: ",".join(names) or "NAME" for role, names in guess.items() if names or role in REQUIRED}
    options = " \\\n    ".join(f"--column {role}={shlex.quote(names)}" for role, names in shown.items())
    return (
        f"Its columns are {_listed(headers)}.\nSay which is which. Here is a guess to start from. Check it, and list "
        f"the observations in the order in which the agent takes them:\n    {options}"
    )


def _listed(headers: list[str]) -> str:
    return ", ".join(filter(None, headers[:200])) + f" and {len(headers) - 200:,} more" * (len(headers) > 200)
