"""The tables of the defences that `protect` applies, and of removing maps."""

from replication.cells import NOT_RUN, Table, Tables, along, auc, ranged
from replication.online import attack_auc, returns
from replication.runs import Results, results

ON_MAPS = {"LavaCrossingS9N2": "leaderboard-remix", "DoorKey-8x8": "remix-DoorKey-8x8", "FourRooms": "remix-FourRooms"}
ON_MAPS["LavaCrossingS9N2, 12 planted"] = "remix-canaries"
ALGORITHMS = {"bc": "BC, HalfCheetah", "td3+bc": "TD3+BC, Hopper", "iql": "IQL, Hopper"}
ON_LOGS = [(kind, name) for name in ALGORITHMS for kind in ("dp-sgd", "cross-fit")][:-1]
ON_LOGS[2:2] = [(kind, "bc") for kind in ("early-stopping", "weight-decay", "actions-only")]
BY_OWNER = [("bc", "BC, HalfCheetah", owners, epsilon) for owners in (250, 700, 2000) for epsilon in (1, 8)]
BY_OWNER += [("td3+bc", "TD3+BC, Walker2d", 2000, 8), ("iql", "IQL, Hopper", 2000, 8)]


def planted(run: Results) -> str:
    return attack_auc(run["canaries"]) if "canaries" in run else ""


def found(run: Results) -> str:
    """The most members that any attack finds at a false-positive rate of 10%."""
    points = (point for attack in run["attacks"].values() for point in attack["tpr_at_fpr"] if point["fpr"] == 0.1)
    return f"{max(point['tpr'] for point in points):.0%}"


def kept(run: Results) -> str:
    own, twin = run["utility"]["return"], run["twin"]["utility"]["return"]
    return f"{own:,.0f} of {twin:,.0f} ({own / twin:.0%})".replace("-", "−")


def on_maps() -> Table:
    def cells(run: Results) -> list[str]:
        twin, both = run["twin"], " / ".join
        exposed = [both(filter(None, map(cell, (run, twin)))) for cell in (found, planted)]
        return [returns(run), returns(twin), attack_auc(run), attack_auc(twin), *exposed, f"`{run['verdict']}`"]

    yield [
        "task",
        "return",
        "the twin's",
        "top AUC",
        "the twin's",
        "found at 10% FPR",
        "planted maps' AUC",
        "verdict",
    ]
    for task, name in ON_MAPS.items():
        yield [task, *along(name, cells)]


def on_logs() -> Table:
    def cells(run: Results) -> list[str]:
        return [kept(run), attack_auc(run), attack_auc(run["twin"]), planted(run), f"`{run['verdict']}`"]

    yield ["agent", "defence", "return, of the twin's", "top AUC", "the twin's", "planted owners' AUC", "verdict"]
    for kind, name in ON_LOGS:
        yield [ALGORITHMS[name], f"`{kind}`" + ", ε = 16" * (kind == "dp-sgd"), *along(f"log-{kind}-{name}", cells)]


def dp_owner() -> Table:
    def cells(run: Results) -> list[str]:
        return [f"{run['epsilon_lower_bound']['epsilon']:.2f}", kept(run), attack_auc(run), attack_auc(run["twin"])]

    yield ["agent", "owners", "ε", "its lower bound", "return, of the twin's", "top AUC", "the twin's"]
    for name, label, owners, epsilon in BY_OWNER:
        yield [label, f"{owners:,}", str(epsilon), *along(f"dp-owner-{name}-{owners}-{epsilon}", cells)]


def forget_maps() -> Table:
    yield [
        "seed",
        "the original's AUC",
        "after `relearn`",
        "verdict",
        "return: original, `relearn`, `retrain`",
        "frames, of `retrain`'s",
    ]
    for seed, both in enumerate(run["forget"] if (run := results("own-maps")) else ()):
        fast, exact = both["relearn"], both["retrain"]
        aucs = (auc(fast["audit"][who]["views"][fast["audit"]["view"]]) for who in ("original", "unlearned"))
        each = fast["returns"]["original"], fast["returns"]["unlearned"], exact["returns"]["unlearned"]
        yield [
            str(seed),
            *aucs,
            f"`{fast['verdict']}`",
            ", ".join(ranged(one, None) for one in each),
            f"{fast['frames'] / exact['frames']:.0%}",
        ]
    yield from [[NOT_RUN]] * (not run)


TABLES: Tables = {one.__name__: one for one in (on_maps, on_logs, dp_owner, forget_maps)}
