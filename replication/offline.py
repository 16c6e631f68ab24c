"""The tables of unlearning."""

from functools import partial

from replication.cells import Table, Tables, across, auc, ranged
from replication.runs import Results

METHODS = (
    *("none", "retrain", "fine-tune", "random-reward"),
    *("trajdeleter", "trajdeleter-released", "shrink-perturb", "sharded"),
)
ALGORITHMS = {"td3+bc": "TD3+BC", "iql": "IQL", "cql": "CQL", "bcq": "BCQ", "bear": "BEAR", "plas-p": "PLAS-P"}
HOPPER = {("Hopper", "td3+bc"): "unlearning-benchmark", ("Hopper", "iql"): "unlearning-benchmark-iql"} | {
    ("Hopper", algorithm): f"unlearning-Hopper-{algorithm}" for algorithm in list(ALGORITHMS)[2:]
}
OTHERS = {
    (task, algorithm): f"unlearning-{task}-{algorithm}"
    for task in ("HalfCheetah", "Walker2d")
    for algorithm in ("td3+bc", "iql")
}
MARKS = {"exact": "**", "not-detectable": "**", "inconclusive": "*", "still-detectable": ""}


def outcome(run: Results, method: str) -> str:
    row, mark = run["methods"][method], MARKS[run["methods"][method]["verdict"]]
    return f"{mark}{auc(row)}{mark}, {row['return']:,.0f}"


def methods(runs: dict[tuple[str, str], str]) -> Table:
    yield ["method", *(f"{task}, {ALGORITHMS[algorithm]}" for task, algorithm in runs)]
    for method in METHODS:
        yield [f"`{method}`", *across(runs.values(), outcome, method)]
    yield ["the data's return", *across(runs.values(), lambda run: f"{run['data']['return']:,.0f}")]


def longer() -> Table:
    runs = [f"longer-{task}-{algorithm}" for task, algorithm in OTHERS]
    yield ["with 3,000 steps", *(f"{task}, {ALGORITHMS[algorithm]}" for task, algorithm in OTHERS)]
    for method in "trajdeleter", "shrink-perturb":
        yield [f"`{method}`", *across(runs, outcome, method)]


def poisoning() -> Table:
    def cell(run: Results, method: str) -> str:
        return ranged(run["methods"][method]["return"], run["methods"][method]["return_interval"], digits=0)

    def harm(run: Results) -> str:
        return ranged(run["poisoning"]["harm"], run["poisoning"]["harm_interval"], digits=0)

    runs = "poisoning-mean-action", "poisoning"
    yield ["return after", "the paper's poison, in 5%", "reversed actions, in 30%"]
    for method in METHODS:
        yield [f"`{method}`", *across(runs, cell, method)]
    yield ["the harm", *across(runs, harm)]


TABLES: Tables = {
    **{one.__name__: one for one in (longer, poisoning)},
    "hopper": partial(methods, HOPPER),
    "other_tasks": partial(methods, OTHERS),
}
