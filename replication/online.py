"""The tables of attacks and defences."""

from functools import partial
from operator import itemgetter

from replication.cells import NOT_RUN, Table, Tables, along, auc, percent, ranged
from replication.runs import Results, results

CRITIC_ATTACKS = ("critic-lr", "critic-dnn")
DEFENCES = {
    "dp-lsl": "DP-LSL, ε = 1",
    "dp-transition": "DP-SGD by transition, σ = C = 0.2",
    "distill": "distillation, 20 targets",
    "more-maps": "120 maps",
    "regularised": "32 units, L2 and more entropy",
}


def accuracy(run: Results, attack: str) -> str:
    return percent(run["attacks"][attack]["accuracy"], run["attacks"][attack]["accuracy_interval"])


def attack_auc(run: Results, attack: str | None = None) -> str:
    """By default, the highest."""
    return auc(run["attacks"][attack] if attack else max(run["attacks"].values(), key=itemgetter("auc")))


def auc_and_rate(run: Results, attack: str) -> str:
    return f"{attack_auc(run, attack)}, {run['attacks'][attack]['tpr_at_1_percent']['tpr']:.0%}"


def returns(run: Results) -> str:
    return "{member_return:.2f}, {non_member_return:.2f}".format(**run["utility"])


def pendulum() -> Table:
    def cells(run: Results) -> list[str]:
        attacks = (auc_and_rate(run, attack) for attack in ("white-box", "calibrated", "critic-lr"))
        return [*attacks, returns(run).replace("-", "−"), f"`{run['verdict']}`"]

    yield ["`white-box`", "`calibrated`", "`critic-lr`", "return", "verdict"]
    yield along("pendulum", cells)


def reconstruction() -> Table:
    def cells(run: Results) -> list[str]:
        found = run["reconstruction"]
        sides = (f"{found[side]['cells']:.0%}, {found[side]['exact']} exact" for side in ("targets", "controls"))
        gain = percent(found["gain"], found["gain_interval"])
        return [*sides, gain, str(found["never_learned"]), f"`{found['verdict']}`"]

    yield ["task", "maps", "from the targets", "from the controls", "gain", "agents that never learned", "verdict"]
    for task in "LavaCrossingS9N2", "DoorKey-8x8":
        for maps in 1, 5, 40:
            yield [task, str(maps), *along(f"reconstruction-{task}-{maps}", cells)]


def canaries() -> Table:
    def cells(run: Results) -> list[str]:
        bounds = (f"{run['canaries']['epsilon'][name][0]:.2f}" for name in ("any_training", "gaussian"))
        return [attack_auc(run["canaries"]), *bounds]

    yield ["AUC on the canaries", "lower bound on ε", "if the privacy curve is Gaussian"]
    yield along("canaries", cells)


def controls() -> Table:
    def cells(run: Results) -> list[str]:
        aucs = (attack_auc(run, attack) for attack in ("calibrated", "critic-lr"))
        return [f"`{run['verdict']}`", *aucs, f"{run['epsilon_lower_bound']['epsilon']:.2f}"]

    yield ["preset", "seed", "verdict", "`calibrated`", "`critic-lr`", "lower bound on ε"]
    for preset, seeds in ("demo", "034"), ("null-control", "012"):
        for seed in seeds:
            yield [f"`{preset}`", seed, *along(f"{preset}-{seed}", cells)]


def sweep(name: str, key: str) -> Table:
    yield [key, "loss of return", "`critic-lr`", "`critic-dnn`", "top AUC", "by"]
    if not (run := results(name)):
        yield [NOT_RUN]
        return
    for setting in run["settings"]:
        shares = setting["loss"], *(setting["panels"]["attack accuracy"][attack] for attack in CRITIC_ATTACKS)
        yield [
            *map(str, setting["parameters"].values()),
            *(percent(share["mean"], share["interval"]) for share in shares),
            ranged(setting["auc"]["mean"], setting["auc"]["interval"]),
            f"`{setting['strongest']}`",
        ]


def defences() -> Table:
    def cells(run: Results) -> list[str]:
        return [returns(run), attack_auc(run), f"`{run['verdict']}`"]

    yield ["defence", "return", "top AUC", "verdict"]
    yield ["none", *along("dp-lsl", lambda run: cells(run["twin"]))]
    for name, label in DEFENCES.items():
        yield [label, *along(name, cells)]


def dp_map() -> Table:
    def cells(run: Results) -> list[str]:
        own, twin = run["utility"]["member_returns"], run["twin"]
        return [
            f"{run['privacy']['sigma']:.1f}",
            f"{run['utility']['member_return']:.2f} ({min(own):.2f}, {max(own):.2f})",
            attack_auc(run),
            f"{twin['utility']['member_return']:.2f}",
            attack_auc(twin),
        ]

    yield ["maps", "noise multiplier", "return (worst, best target)", "top AUC", "the twin's return", "its top AUC"]
    for maps in 40, 125, 250, 500, 1000:
        yield [f"{maps:,}", *along(f"dp-map-{maps}", cells)]


TABLES: Tables = {
    **{table.__name__: table for table in (controls, defences, dp_map, pendulum, reconstruction, canaries)},
    "sweep_maps": partial(sweep, "sweep-maps", "maps"),
}
