"""Write docs/reference/ from the commands, the settings, the presets and the docstrings of the public interface."""

import inspect
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any, Literal, get_args, get_origin

import typer
import yaml

import vestige
import vestige.rllib
import vestige_analysis
from manual import DOCS
from vestige.agents.ppo.base_recipes import recipe_defaults
from vestige.agents.ppo.recipes import Recipe
from vestige.cli import app
from vestige.runtime.parts import HOOKS
from vestige.runtime.settings import Section, Study, presets
from vestige.workflows.offline.config import Config as OfflineConfig
from vestige.workflows.study.config import Config, configure
from vestige.workflows.sweep.space import Sweep
from vestige.workflows.unlearning.config import Config as UnlearningConfig

NOTICE = "<!-- `make reference` writes this page from the code. -->"


def table(*rows: Iterable[str]) -> str:
    header, *lines = ([cell.replace("|", r"\|") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *lines))


def shown(value: Any) -> str:
    if value is None or value in ([], {}):
        return ""
    if isinstance(value, list):
        return ", ".join(map(shown, value))
    return f"`{yaml.safe_dump(value).splitlines()[0]}`"


def commands(command: Any, name: str = "vestige") -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, one in command.commands.items():
            yield from commands(one, f"{name} {word}")
        return
    rows, arguments = [], [one.metavar for one in command.params if one.param_type_name == "argument"]
    for one in command.params:
        text, _, stated = (one.help or "").partition("  [default: ")
        flags = [] if one.param_type_name == "argument" else [", ".join(one.opts + one.secondary_opts)]
        default = "" if isinstance(one.default, bool) or one.default is None else f"`{one.default}`"
        written = " ".join(filter(None, [*flags, one.metavar]))
        rows.append([f"`{written}`", "required" if one.required else stated[:-1] or default, text])
    yield from (f"## {name}", f"    {' '.join([name, *arguments])} [OPTIONS]", command.help)
    yield table(["argument or option", "default", "meaning"], *rows)


def keys(model: type[Section], prefix: str = "") -> Iterator[tuple[str, str, str]]:
    for name, field in model.model_fields.items():
        if inspect.isclass(field.annotation) and issubclass(field.annotation, Section):
            yield from keys(field.annotation, f"{prefix}{name}.")
            continue
        kinds = field.annotation, *get_args(field.annotation)
        choices = [one for kind in kinds if get_origin(kind) is Literal for one in get_args(kind)]
        text = " ".join(field.description.split()) + f" One of {shown(choices)}." * (len(choices) > 1)
        yield f"`{prefix}{name}`", "required" if field.is_required() else shown(field.default), text


def settings() -> Iterator[str]:
    header, common = ("key", "default", "meaning"), [*keys(Study)]
    online = [row for row in keys(Config) if row not in common]
    yield "[Commands and settings](../configuration.md) explains how to set these keys."
    yield from ("## Presets", table(["preset", "what it is for"], *_presets()))
    yield from ("## Every study", table(header, *common))
    yield from ("## Online studies", "These keys apply unless `study` is set.")
    yield table(header, *(row for row in online if not row[0].startswith(("`recipe.", "`defense."))))
    yield "## Recipe"
    yield "The PPO of an online study and of `protect`. [Training](../training.md) explains it, and the other tasks."
    yield table(["key", "`default` on LavaCrossing", "`paper`", "meaning"], *_recipe())
    yield from ("## Defense", "[Defences](../defences.md) explains each kind.")
    yield table(header, *(defense := [row for row in online if row[0].startswith("`defense.")]))
    for title, model, about in (
        ("Offline studies", OfflineConfig, "They also take the keys of [`defense`](#defense). A record is an owner."),
        ("Unlearning studies", UnlearningConfig, "[Unlearning studies](../unlearning.md) explains them."),
        ("Sweeps", Sweep, "These keys go beside those of any study. [Sweeps](../sweeps.md) explains them."),
    ):
        yield from (f"## {title}", about, table(header, *(row for row in keys(model) if row not in common + defense)))


def _presets() -> Iterator[list[str]]:
    for name, path in presets().items():
        comment = takewhile(lambda line: line.startswith("#"), path.read_text().splitlines())
        yield [f"`{name}`", " ".join(line.lstrip("# ") for line in comment)]


def _recipe() -> Iterator[list[str]]:
    recipes = [Recipe(**recipe_defaults(configure({})[1], base)) for base in ("default", "paper")]
    for name, (key, _, text) in zip(Recipe.model_fields, keys(Recipe, "recipe."), strict=True):
        yield [key, *(shown(getattr(recipe, name)) for recipe in recipes), text]


def interface() -> Iterator[str]:
    for package in vestige, vestige.rllib, vestige_analysis:
        yield from (f"## {package.__name__}", inspect.getdoc(package).split("\n\n")[0])
        for name in sorted(package.__all__, key=str.lower):
            yield from (f"### {name}", *_documented(name, thing := getattr(package, name)))
            for member, one in vars(thing).items() if inspect.isclass(thing) else ():
                public = member in HOOKS if thing is vestige.Defence else not member.startswith("_")
                if inspect.isfunction(one) and one.__doc__ and public:
                    yield from _documented(f"{name}.{member}", one)


def _documented(name: str, thing: Any) -> Iterator[str]:
    if inspect.isfunction(thing):
        given = [one.replace(annotation=one.empty) for one in inspect.signature(thing).parameters.values()]
        yield f"```python\n{name}{inspect.Signature([one for one in given if one.name != 'self'])}\n```"
    for paragraph in inspect.getdoc(thing).split("\n\n"):
        title, _, body = paragraph.partition(":\n")
        if title == "Example":
            yield f"For example:\n\n```python\n{inspect.cleandoc(chr(10) + body)}\n```"
        elif title in ("Args", "Attributes"):
            items = (" ".join(item.split()).split(": ", 1) for item in re.split(r"\n(?= {4}\S)", body))
            yield "\n".join(f"- `{names}`: {text}" for names, text in items)
        else:
            yield f"**Returns.** {' '.join(body.split())}" if title == "Returns" else paragraph


def pages() -> dict[str, str]:
    parts = {
        "commands": ["# Commands", *commands(typer.main.get_command(app))],
        "settings": ["# Presets and settings", *settings()],
        "python": ["# Python interface", *interface()],
    }
    return {name: "\n\n".join([title, NOTICE, *rest]) + "\n" for name, (title, *rest) in parts.items()}


if __name__ == "__main__":
    for name, page in pages().items():
        (DOCS / "reference" / f"{name}.md").write_text(page)
