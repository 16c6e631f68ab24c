"""The figures of an unlearning study, each drawn from results.json alone."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vestige_analysis.figures import GREY, INK, SERIES, WIDTH, Results

MARKERS = "osD^vP*X"


def forgetting_against_return(results: Results) -> Figure:
    figure, retrained = Figure((WIDTH, 4)), results["methods"]["retrain"]
    axes, config = figure.subplots(), results["config"]
    axes.axvspan(retrained["auc"] - config["margin"], retrained["auc"] + config["margin"], color=GREY, alpha=0.12, lw=0)
    axes.axvline(0.5, color=GREY, linestyle=":", linewidth=1)
    floor = retrained["return"] - config["tolerated_loss"] * abs(retrained["return"])
    axes.axhline(floor, color=INK, linestyle="--", linewidth=0.8, label="the least return that holds")
    for number, (name, method) in enumerate(results["methods"].items()):
        x, y = (np.abs(np.subtract(method[f"{key}_interval"], method[key]))[:, None] for key in ("auc", "return"))
        style: dict[str, Any] = {
            "color": SERIES[number % len(SERIES)],
            "marker": MARKERS[number % len(MARKERS)],
            "linestyle": "",
        }
        axes.errorbar(method["auc"], method["return"], y, x, label=name, elinewidth=1, markersize=7, **style)
    axes.set(xlabel="calibrated AUC, forgotten against never seen (0.5 leaves no trace)", ylabel="return")
    figure.legend(loc="outside right center", fontsize=9)
    return figure
