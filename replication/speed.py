"""The tables of what benchmarks/ measured."""

import json
from statistics import mean

from scipy.stats import sem

from replication.cells import Table, Tables
from replication.runs import RESULTS, Results, file_of

TRAINERS = {"vestige": "Vestige", "rllib": "stock RLlib", "sb3": "Stable-Baselines3"}
PEERS = {"rejax": "rejax on XLand-MiniGrid", "rejax, 8 agents": "the same, 8 agents under `vmap`"}
PEERS |= {"puffer": "PufferLib on MiniGrid", "puffer, free env": "PufferLib on an environment that does no work"}
FORMATS = {"d4rl": "D4RL", "minari": "Minari", "d3rlpy": "d3rlpy"}


def _measured(name: str) -> Results:
    return json.loads(file_of(name).read_text())


def _over_seeds(values: list[float], digits: int) -> str:
    return f"{mean(values):.{digits}f} ± {sem(values):.{digits}f}"


def training() -> Table:
    measured = _measured("training")
    yield ["trainer", "frames a second", "times RLlib", "return over the run", "in the last round"]
    for name, label in (TRAINERS | PEERS).items():
        rates, curves = measured["frames_per_second"], measured["return_by_round"].get(name, [])
        learned = [[mean(curve) for curve in curves], [curve[-1] for curve in curves]] * bool(curves)
        speed = f"{round(rates[name], -1):,}", f"{rates[name] / rates['rllib']:.1f}"
        yield [label, *speed, *(_over_seeds(returns, 2) for returns in learned)]


def audit() -> Table:
    def cell(turn: Results, command: str) -> str:
        seconds, ratio = turn[command]["seconds"], turn[command]["seconds"] / turn["fit"]["seconds"]
        return f"{seconds:.0f} s, {ratio:.1f} fits, {turn[command]['peak_gigabytes']} GB"

    yield ["patients", "one `fit`", "`audit`", "its AUC", "`protect`"]
    for turn in _measured("audit")["turns"]:
        sizes = f"{turn['patients']:,}", f"{turn['fit']['seconds']:.0f} s"
        yield [*sizes, cell(turn, "audit"), f"{turn['audit']['auc']:.2f}", cell(turn, "protect")]


def updates() -> Table:
    measured = _measured("offline")
    yield ["algorithm", "`fit`, updates a second", "Vestige", "ratio", "return under `fit`", "under Vestige"]
    for name, row in measured["updates_per_second"].items():
        rates = f"{row['fit']:,.0f}", f"{row['vestige']:,.0f}", f"{row['vestige'] / row['fit']:.1f}"
        yield [f"`{name}`", *rates, *(_over_seeds(own, 0) for own in measured["returns"].get(name, {}).values())]


def loading() -> Table:
    yield ["steps", *FORMATS.values()]
    for size in _measured("offline")["loading"]:
        costs = ("{seconds} s, {gigabytes} GB".format(**size[name]) for name in FORMATS)
        yield [f"{round(size['d4rl']['steps'], -6):,}", *costs]


def timings() -> Table:
    yield ["`vestige run`", "seconds", "peak GB"]
    for row in map(json.loads, (RESULTS / "timings.jsonl").read_text().splitlines()):
        yield [f"`{row['run'].split(' --store')[0]}`", str(row["seconds"]), str(row["peak_gigabytes"])]


TABLES: Tables = {table.__name__: table for table in (audit, training, updates, loading, timings)}
