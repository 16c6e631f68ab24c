"""The tables of the fast methods, of sharding and of requests for one person."""

import json
from statistics import mean

from replication.cells import Table, Tables, across, along, auc, ranged
from replication.offline import ALGORITHMS, MARKS, outcome
from replication.runs import Results, file_of

TASKS = ("Hopper", "HalfCheetah", "Walker2d")
MAIN = {f"{task}, {ALGORITHMS[one]}": f"relearn-{task}-{one}" for task in TASKS for one in ("td3+bc", "iql")}
MAIN["Hopper, TD3+BC"] = "leaderboard-methods"
SMALL = {f"Hopper, {ALGORITHMS[one]}": f"relearn-Hopper-{one}" for one in ("cql", "bcq", "bear", "plas-p")}
FULL_LENGTH = {f"full length, {share}%": f"relearn-full-length-{share}" for share in (50, 10, 1)}
FAKES = {"fine-tune": "fine-tuned only", "tiny_noise": "tiny noise", "rescaled": "outputs rescaled"}
FAKES["others_removed"] = "other people removed"


def fast_methods() -> Table:
    yield ["method", *MAIN]
    for method in "none", "retrain", "relearn", "shrink-perturb", "neggrad+", "kurmanji-scrub":
        yield [f"`{method}`", *across(MAIN.values(), outcome, method)]


def relearn() -> Table:
    def cells(run: Results) -> list[str]:
        own, retrained = run["methods"]["relearn"], run["methods"]["retrain"]
        views, mark = (own["views"][name] for name in ("calibrated", "u-lira")), MARKS[own["verdict"]]
        return [
            f"{run['methods']['none']['auc']:.2f}",
            f"{mark}{own['verdict']}{mark}",
            *(ranged(view["excess"], view["excess_interval"]) for view in views),
            f"{own['return'] / retrained['return']:.0%}",
            " / ".join(f"{row['with_original']['auc']:.2f}" for row in (own, retrained)),
        ]

    yield ["setting", "AUC before", "verdict", "calibrated", "U-LiRA", "return", "both agents"]
    for title, name in (MAIN | SMALL | FULL_LENGTH).items():
        yield [title, *along(name, cells)]


def sharding() -> Table:
    columns = {"whole": "one agent", "ensemble": "four shards", "mean_shard": "a shard alone"}
    columns |= {"fewer_updates": "all data, a quarter of the updates", "less_data": "a shard's data, all updates"}
    yield ["task", "episodes", "updates", *columns.values()]
    for name in "HalfCheetah", "large", "Walker2d":
        found = json.loads(file_of(f"sharding-{name}").read_text())
        for row in found["sizes"]:
            figures = (f"{row[key]:,.0f}" if key in row else "" for key in ("episodes", "updates", *columns))
            yield [found["task"].removesuffix("-v5"), *figures]


def one_person() -> Table:
    verdicts = "not-detectable", "inconclusive", "still-detectable"
    yield ["deletion", "stand-ins' AUC after it", "mean place among strangers", *(f"`{one}`" for one in verdicts)]
    for method, row in json.loads(file_of("one-person").read_text())["methods"].items():
        counts = (str(row["verdicts"].get(one, 0)) for one in verdicts)
        yield [FAKES.get(method, method), auc(row["trial"]["after"]), f"{mean(row['after']):.0%}", *counts]


TABLES: Tables = {one.__name__: one for one in (fast_methods, relearn, sharding, one_person)}
