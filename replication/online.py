"""The tables of attacks and defences."""

from functools import partial
from operator import itemgetter
from statistics import median

from replication import papers
from replication.cells import NOT_RUN, Table, Tables, across, along, auc, beside, percent, ranged
from replication.papers import ESTIMATORS, TASKS
from replication.runs import Results, results

CRITIC_ATTACKS = ("critic-lr", "critic-dnn")
OTHER_ATTACKS = (
    *("white-box", "chosen-queries"),
    *("pan", "yang", "calibrated", "calibrated-out"),
    *("calibrated-policy", "rmia", "calibrated-behaviour", "return-only"),
)
# Each recipe's label, its estimator, and how the names of its runs start.
RECIPES = (
    ("TD", "td", "attack-td"),
    ("TD, tuned", "td", "attack-td-tuned"),
    ("N-step", "n-step", "attack-n-step"),
    ("GAE", "gae", "attack-benchmark"),
    ("GAE, the paper's recipe", "gae", "paper-attack"),
)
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


def _accuracies(prefix: str, estimator: str, attack: str) -> list[str]:
    ours = across((f"{prefix}-{task}" for task in TASKS), accuracy, attack)
    return list(map(beside, papers.ACCURACY.get((estimator, attack), [None] * len(TASKS)), ours))


def table_1() -> Table:
    yield ["estimator", "attack", *TASKS]
    for label, estimator, prefix in RECIPES:
        for attack in CRITIC_ATTACKS:
            yield [label, f"`{attack}`", *_accuracies(prefix, estimator, attack)]


def agents() -> Table:
    def cells(run: Results) -> list[str]:
        converged = [frames for frames in run["training"]["frames_to_converge"] if frames]
        return [
            f"{len(converged)} of {run['config']['targets']}",
            f"{round(median(converged), -3):,.0f}" if converged else "",
            returns(run),
            "{member_correlation:.2f}, {non_member_correlation:.2f}".format(**run["critic"]),
            attack_auc(run),
            f"`{run['verdict']}`",
        ]

    yield ["estimator", "task", "targets that learned", "median frames", "return", "correlation", "top AUC", "verdict"]
    for label, _, prefix in RECIPES:
        for task in TASKS:
            yield [label, task, *along(f"{prefix}-{task}", cells)]


def table_2() -> Table:
    yield ["attack", *TASKS]
    for attack in OTHER_ATTACKS:
        yield [f"`{attack}`", *_accuracies("attack-benchmark", "gae", attack)]


def attack_aucs() -> Table:
    yield ["attack", *TASKS]
    for attack in *CRITIC_ATTACKS, *OTHER_ATTACKS:
        yield [f"`{attack}`", *across((f"attack-benchmark-{task}" for task in TASKS), auc_and_rate, attack)]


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


def table_3() -> Table:
    def cells(run: Results, published: tuple[float, ...]) -> list[str]:
        ours = [*(accuracy(run, attack) for attack in CRITIC_ATTACKS), f"{run['utility']['member_return']:.2f}"]
        return [*map(beside, published, ours), attack_auc(run)]

    yield ["ε", "`critic-lr`", "`critic-dnn`", "return on members", "top AUC"]
    for epsilon, published in papers.DP_LSL.items():
        yield [str(epsilon), *along("dp-lsl" if epsilon == 1 else f"dp-lsl-{epsilon}", cells, published)]


def table_4() -> Table:
    def cells(run: Results, published: tuple[float, ...]) -> list[str]:
        loss = run["defense"]["performance_loss"]
        ours = [*(accuracy(run, attack) for attack in CRITIC_ATTACKS), percent(loss["mean"], loss["interval"])]
        twin = accuracy(run["twin"], "critic-lr")
        return [*map(beside, published, ours), twin, attack_auc(run), returns(run), f"`{run['verdict']}`"]

    beside_the_papers = "`critic-lr`", "`critic-dnn`", "loss"
    yield ["estimator", "task", *beside_the_papers, "the twin's `critic-lr`", "top AUC", "return", "verdict"]
    for (estimator, task), published in papers.CRITIC_DEFENSE.items():
        suffix = f"-{estimator}" if estimator != "gae" else f"-{task}" * (task != "LavaCrossingS9N2")
        yield [ESTIMATORS[estimator], task, *along(f"critic-noise{suffix}", cells, published)]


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
    **{
        one.__name__: one
        for one in (table_1, table_2, table_3, table_4, agents, attack_aucs, controls, defences, dp_map)
    },
    **{one.__name__: one for one in (pendulum, reconstruction, canaries)},
    "sweep_noise": partial(sweep, "sweep-noise", "R"),
    "sweep_sigma": partial(sweep, "sweep-dp-sigma", "σ"),
    "sweep_clip": partial(sweep, "sweep-dp-clip", "C"),
    "sweep_maps": partial(sweep, "sweep-maps", "maps"),
}
