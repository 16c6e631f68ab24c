"""When two spellings are one owner's name, and when that is for the user to say."""

import re
import string
import unicodedata
from collections.abc import Collection, Iterable

from vestige_analysis.errors import UserError


def cased_name(name: str) -> str:
    """Equal for any spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).split())


def same_name(name: str) -> str:
    """Equal for any letter case too."""
    return cased_name(unicodedata.normalize("NFKC", name).casefold())


def plain_name(name: str) -> str:
    """By which episodes are grouped. 7.0 is how a spreadsheet may save 7."""
    return re.sub(r"^(\d+)\.0+$", r"\1", same_name(name))


def loose_name(name: str) -> str:
    """Equal for names that may or may not be one person's: leading zeros, accents and punctuation are dropped."""
    letters = unicodedata.normalize("NFKD", re.sub(r"(?<!\d)0+(?=\d)", "", plain_name(name)))
    return "".join(filter(str.isalnum, letters)) or name


def in_usual_case(name: str) -> bool:
    """ANN LEE, ann lee and Ann Lee are ways to type one name. In an id such as aB3x, the case may matter."""
    return cased_name(name) in map(cased_name, (name.upper(), name.lower(), string.capwords(name)))


def is_surname_first(text: str) -> bool:
    """Whether it looks like `Lee, Ann`, which must not be taken for two people."""
    return bool(re.fullmatch(r"[^\d,]+, +[^\d,]+", text))


def letter_cases(names: Iterable[str]) -> dict[str, set[str]]:
    """For each name that comes in several letter cases, all of them."""
    found: dict[str, set[str]] = {}
    for name in {*names}:
        found.setdefault(same_name(name), set()).add(cased_name(name))
    return {name: cases for name, cases in found.items() if len(cases) > 1}


def check_letter_case(named: Collection[str], present: Iterable[str], removed: Collection[str]) -> None:
    """aB3x and Ab3X may be two people, so a request for one must say whether it means the other too."""
    several, settled = letter_cases([*present, *removed]), {*map(cased_name, [*named, *removed])}
    for name in named:
        if (cases := several.get(same_name(name), set())) - settled:
            raise UserError(
                f"the owners {' and '.join(map(repr, sorted(cases)))} differ only in letter case, and may be "
                "different people. Name each of them to remove all, or pass --exact to remove only what you typed"
            )
