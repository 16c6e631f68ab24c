"""The figures of a sweep, each drawn from results.json alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from matplotlib.transforms import Bbox

from vestige_analysis.reports.figures import GREY, INK, MEMBER, SERIES, WIDTH, series_style
from vestige_analysis.results import Fields, Results
from vestige_analysis.verdicts.sweep import front, shown

SHARES = ("AUC", "accuracy", "called members", "correlation")  # an interval may reach past what they can be


def drawings(results: Results) -> dict[str, Callable[[Results], Figure]]:
    keys = results["swept"]
    each = {f"panels_{number}": partial(panels, key=key) for number, key in enumerate(keys, 1)}
    return each | {"frontier": frontier}


def panels(results: Results, key: str) -> Figure:
    settings, figure = results["settings"], Figure((WIDTH, 6))
    values = [setting["parameters"][key] for setting in settings]
    numeric = all(type(value) in (int, float) for value in values)
    names = list(dict.fromkeys(map(shown, values)))
    places = np.array(values if numeric else [names.index(shown(value)) for value in values], float)
    joined = numeric and len(set(places)) == len(places)  # else other keys vary too
    for axes, title in zip(figure.subplots(2, 2).flat, settings[0]["panels"], strict=True):
        lines = dict.fromkeys(line for setting in settings for line in setting["panels"][title])
        for number, line in enumerate(lines):
            having = [n for n in np.argsort(places, kind="stable") if line in settings[n]["panels"][title]]
            points = [settings[n]["panels"][title][line] for n in having]
            style = series_style(number) | {"markersize": 5}
            style |= {"linestyle": "-" if joined else "", "linewidth": 1.2, "elinewidth": 0.8, "capsize": 2}
            axes.errorbar(places[having], _means(points), _errors(points), label=line, **style)
        axes.set(title=title, xlabel=key)
        _scale(axes, title, places, None if numeric else names)
        if results["method"] is None:
            axes.legend(fontsize=8)
    if results["method"]:
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def frontier(results: Results) -> Figure:
    figure, settings = Figure((WIDTH, 4)), results["settings"]
    axes, chosen = figure.subplots(), results["best"] and results["best"]["parameters"]
    returns, aucs = ([setting[key] for setting in settings] for key in ("return", "auc"))
    x, y = _means(returns), _means(aucs)
    axes.errorbar(x, y, _errors(aucs), _errors(returns), "o", color=SERIES[0], elinewidth=0.6, label="a setting")
    order = sorted(np.flatnonzero(front(settings)), key=x.__getitem__)
    axes.plot(x[order], y[order], color=INK, linewidth=1, label="the frontier")
    names = []
    for setting, point in zip(settings, zip(x, y, strict=True), strict=True):
        if len(settings) <= 20 or setting["parameters"] == chosen:
            names.append((point, ", ".join(map(shown, setting["parameters"].values()))))
        if setting["parameters"] == chosen:
            axes.plot(*point, "o", color=MEMBER, markersize=13, fillstyle="none", label="the best")
    axes.axhline(0.5, color=GREY, linestyle=":", linewidth=1, label="chance")
    low, high = axes.get_ylim()
    axes.set(xlabel="return", ylabel="AUC of the strongest attack", ylim=(max(low, 0), min(high, 1.02)))
    figure.legend(loc="outside upper center", ncols=4)
    _name_points(axes, names)
    return figure


def _name_points(axes: Axes, names: list[tuple[tuple[float, float], str]]) -> None:
    """A name that would cover another moves down, and is tied to its point by a line."""
    taken: list[Bbox] = []
    for point, name in sorted(names, key=lambda named: -named[0][1]):
        label = axes.annotate(name, point, xytext=(5, 5), textcoords="offset points", fontsize=8)
        for drop in range(0, 250, 5):
            label.xyann = (5, 5 - drop)
            if not label.get_window_extent().count_overlaps(taken):
                break
        taken.append(label.get_window_extent())
        if drop > 10:
            tie = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5}
            axes.annotate("", point, xytext=(5, 8 - drop), textcoords="offset points", arrowprops=tie)


def _scale(axes: Axes, title: str, places: np.ndarray, names: list[str] | None) -> None:
    if names:
        axes.set_xticks(range(len(names)), names, rotation=20 if max(map(len, names)) > 10 else 0)
    elif places.min() > 0 and places.max() / places.min() >= 30:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    low, high = axes.get_ylim()
    if title.endswith(SHARES):
        axes.set_ylim(max(low, -1 if title == "correlation" else -0.02), min(high, 1.02))
    if title.startswith("frames"):
        axes.yaxis.set_major_formatter(EngFormatter())
        axes.set_ylim(0, 1.05 * high)


def _means(points: list[Fields]) -> Any:
    return np.array([point["mean"] for point in points])


def _errors(points: list[Fields]) -> np.ndarray:
    return np.abs(np.array([point["interval"] or [point["mean"]] * 2 for point in points]).T - _means(points))
