"""One self-contained page from a run's results. It loads nothing and runs no script."""

import json
from collections.abc import Mapping
from typing import Any

import jinja2

from vestige_analysis import figures
from vestige_analysis.dotted import flattened

HEADLINES = {
    "leaks": "The agent reveals what it trained on",
    "no-leak-detected": "No leak was detected",
    "inconclusive": "This audit cannot say whether the agent leaks",
}


def render_report(results: Mapping[str, Any]) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("vestige_analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "number": "{:.2f}".format,
        "percent": "{:.0%}".format,
        "rate": lambda rate: f"{100 * rate:.2g}%",
        "count": "{:,}".format,
        "as_typed": _as_typed,
    }
    return pages.get_template("report.html").render(
        results,
        headline=HEADLINES[results["verdict"]],
        figure=lambda name: figures.svg(getattr(figures, name), results),
    )


def _as_typed(settings: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(key, value if isinstance(value, str) else json.dumps(value)) for key, value in flattened(settings).items()]
