"""One self-contained page from a run's results. It loads nothing and runs no script."""

import json
from collections.abc import Mapping
from typing import Any

import jinja2

from vestige_analysis import deletion_figures, figures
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
        "amount": _amount,
        "as_typed": _as_typed,
    }
    page, drawings = ("unlearning.html", deletion_figures) if "methods" in results else ("report.html", figures)
    return pages.get_template(page).render(
        results, headlines=HEADLINES, figure=lambda name: figures.svg(getattr(drawings, name), results)
    )


def _amount(value: float) -> str:
    """A return may be in the thousands or below 1."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _as_typed(settings: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(key, value if isinstance(value, str) else json.dumps(value)) for key, value in flattened(settings).items()]
