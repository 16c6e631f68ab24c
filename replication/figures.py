"""The figures of docs/results/. Those of a sweep are its report's."""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.stats import sem

from replication.runs import file_of, results
from replication.speed import TRAINERS
from vestige_analysis.reports import sweep_figures
from vestige_analysis.reports.figures import INK, SERIES, WIDTH, drawn, forgetting_against_return
from vestige_analysis.results import Results


def drawings() -> Iterator[tuple[str, bytes]]:
    for name in "code-sweep-r", "code-sweep-sigma":
        if run := results(name):
            yield name, drawn(partial(sweep_figures.panels, key=run["swept"][0]), run, "svg")
    if run := results("leaderboard-methods"):
        yield "unlearning", drawn(forgetting_against_return, run, "svg")
    yield "learning", drawn(learning, json.loads(file_of("training").read_text()) | {"kind": "benchmark"}, "svg")
    if (plain := results("code-sweep-r")) and (noisy := results("code-sweep-sigma")):
        examples = {f"σ = {one['parameters']['defense.sigma']}": one["example"] for one in noisy["trials"][1:4]}
        yield "traces", drawn(lambda run: traces({"no defence": run["trials"][0]["example"]} | examples), plain, "svg")


def learning(measured: Results) -> Figure:
    """Each trainer's mean return over the seeds, with its standard error."""
    axes = (figure := Figure((WIDTH, 3))).subplots()
    for (name, label), colour in zip(TRAINERS.items(), SERIES, strict=False):
        curves = np.array(measured["return_by_round"][name])
        frames, means, errors = 2048 * np.arange(1, curves.shape[1] + 1), curves.mean(0), sem(curves)
        axes.plot(frames, means, color=colour, label=label)
        axes.fill_between(frames, means - errors, means + errors, color=colour, alpha=0.15, linewidth=0)
    axes.set(xlabel="frames", ylabel="training return")
    axes.legend()
    return figure


def traces(examples: Results) -> Figure:
    """CriticAttack's Figure 8."""
    figure = Figure((WIDTH, 4))
    for column, (title, example) in zip(figure.subplots(2, len(examples)).T, examples.items(), strict=True):
        for axes, side in zip(column, ("member", "non_member"), strict=True):
            trace = example[side]
            axes.plot(trace["values"], color=SERIES[2], label="the critic's value")
            axes.plot(trace["rewards_to_go"], "--", color=INK, linewidth=1.2, label="reward-to-go")
            axes.set(title=f"{title}: {trace['correlation']:.2f}")
            axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
            if title == "no defence":
                axes.set(ylabel=f"on a {side.replace('_', '-')}")
        axes.set(xlabel="step")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
