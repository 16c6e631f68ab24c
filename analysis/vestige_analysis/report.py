"""One self-contained page from a run's results. It loads nothing and runs no script."""

import base64
import json
from collections.abc import Callable, Mapping
from typing import Any

import jinja2
from matplotlib.figure import Figure

from vestige_analysis import deletion_figures, figures, sweep, sweep_figures
from vestige_analysis.dotted import flattened
from vestige_analysis.figures import Results

HEADLINES = {
    "leaks": "The agent reveals what it trained on",
    "no-leak-detected": "No leak was detected",
    "inconclusive": "This audit cannot say whether the agent leaks",
}
# A key that only one kind of results has, and that kind's page.
PAGES = {
    "trials": "sweep",
    "differences": "comparison",
    "methods": "unlearning",
    "subject": "audit",
    "request": "deletion",
}


def render_report(results: Results) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("vestige_analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters |= {
        "number": "{:.2f}".format,
        "percent": "{:z.0%}".format,
        "rate": lambda rate: f"{100 * rate:.2g}%",
        "signed": lambda gap: f"{gap:+,.0f}" if abs(gap) >= 100 else f"{gap:+.2f}",
        "count": "{:,}".format,
        "amount": _amount,
        "as_typed": _as_typed,
        "label": sweep.label,
    }

    def figure(name: str) -> str:
        return base64.b64encode(figures.drawn(drawings(results)[name], results, "svg")).decode()

    page = next((page for key, page in PAGES.items() if key in results), "report")
    return pages.get_template(f"{page}.html").render(results, headlines=HEADLINES, figure=figure)


def drawings(results: Results) -> dict[str, Callable[[Results], Figure]]:
    """The figures that these results allow, by name."""
    if "trials" in results:
        return sweep_figures.drawings(results)
    allowed = {
        figures.differences: "differences" in results,
        deletion_figures.forgetting_against_return: "methods" in results,
        figures.roc_curves: "attacks" in results,
        figures.histograms: "attacks" in results,
        figures.critic_traces: "example" in results and results["critic_released"],
        figures.learning_curves: "attacks" in results and "training" in results,
        figures.epsilon_curve: "curve" in (results.get("privacy") or ()),
    }
    return {draw.__name__: draw for draw, possible in allowed.items() if possible}


def _amount(value: float) -> str:
    """A return may be in the thousands or below 1."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _as_typed(settings: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(key, value if isinstance(value, str) else json.dumps(value)) for key, value in flattened(settings).items()]
