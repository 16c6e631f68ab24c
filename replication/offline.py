"""The tables of unlearning."""

import json
from statistics import mean

from replication.cells import NOT_RUN, Table, Tables, across, along, auc, ranged
from replication.runs import Results, file_of

ALGORITHMS = {"td3+bc": "TD3+BC", "iql": "IQL", "cql": "CQL", "bcq": "BCQ", "bear": "BEAR", "plas-p": "PLAS-P"}
MARKS = {"exact": "**", "not-detectable": "**", "inconclusive": "*", "still-detectable": ""}
SETTINGS = [("Hopper", algorithm) for algorithm in ALGORITHMS]
SETTINGS += [(task, algorithm) for task in ("HalfCheetah", "Walker2d") for algorithm in ("td3+bc", "iql")]
METHODS = "none", "retrain", "trajdeleter", "kurmanji-scrub", "neggrad+", "shrink-perturb", "relearn", "sharded"
AGAINST_POISON = "none", "retrain", "fine-tune", "random-reward", "trajdeleter", "trajdeleter-released"
FAKES = {"fine-tune": "fine-tuned only", "tiny_noise": "tiny noise", "rescaled": "outputs rescaled"}
FAKES["others_removed"] = "other people removed"


def methods() -> Table:
    def cell(row: Results) -> str:
        return f"{MARKS[row['verdict']]}{row['auc']:.2f}{MARKS[row['verdict']]}, {row['return']:,.0f}"

    def cells(run: Results) -> list[str]:
        rows = run["methods"]
        return [
            *(cell(rows[name]) if name in rows else NOT_RUN for name in METHODS),
            f"{rows['retrain']['with_original']['auc']:.2f}",
        ]

    yield ["", *(f"`{method}`" for method in METHODS), "with both agents"]
    for task, algorithm in SETTINGS:
        name = "leaderboard-methods" if (task, algorithm) == SETTINGS[0] else f"relearn-{task}-{algorithm}"
        yield [f"{task}, {ALGORITHMS[algorithm]}", *along(name, cells)]


def poisoning() -> Table:
    def cell(run: Results, method: str) -> str:
        return ranged(run["methods"][method]["return"], run["methods"][method]["return_interval"], digits=0)

    def harm(run: Results) -> str:
        return ranged(run["poisoning"]["harm"], run["poisoning"]["harm_interval"], digits=0)

    runs = "poisoning-mean-action", "poisoning"
    yield ["return after", "the paper's poison, in 5%", "reversed actions, in 30%"]
    for method in AGAINST_POISON:
        yield [f"`{method}`", *across(runs, cell, method)]
    yield ["the harm", *across(runs, harm)]


def one_person() -> Table:
    verdicts = "not-detectable", "inconclusive", "still-detectable"
    yield ["deletion", "stand-ins' AUC after it", "mean place among strangers", *(f"`{name}`" for name in verdicts)]
    for method, row in json.loads(file_of("one-person").read_text())["methods"].items():
        counts = (str(row["verdicts"].get(verdict, 0)) for verdict in verdicts)
        yield [FAKES.get(method, method), auc(row["trial"]["after"]), f"{mean(row['after']):.0%}", *counts]


def forget_maps() -> Table:
    yield ["seed", "AUC before", "after `relearn`", "verdict", "return, of retraining's", "frames, of retraining's"]
    for seed, both in enumerate(json.loads(file_of("own-maps").read_text())["forget"]):
        fast, exact = both["relearn"], both["retrain"]
        aucs = (auc(fast["audit"][who]["views"][fast["audit"]["view"]]) for who in ("original", "unlearned"))
        kept = " of ".join(f"{record['returns']['unlearned']:.2f}" for record in (fast, exact))
        yield [str(seed), *aucs, f"`{fast['verdict']}`", kept, f"{fast['frames'] / exact['frames']:.0%}"]


TABLES: Tables = {table.__name__: table for table in (methods, poisoning, one_person, forget_maps)}
