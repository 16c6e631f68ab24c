"""The tables of attacks and defences."""

from operator import itemgetter

from replication.cells import NOT_RUN, Table, Tables, along, auc, percent, ranged
from replication.runs import Results, results

CRITIC_ATTACKS = ("critic-lr", "critic-dnn")
REMIX = {"LavaCrossingS9N2": "leaderboard-remix", "DoorKey-8x8": "remix-DoorKey-8x8", "FourRooms": "remix-FourRooms"}
REMIX["LavaCrossingS9N2, 12 maps planted"] = "remix-canaries"


def accuracy(run: Results, attack: str) -> str:
    return percent(run["attacks"][attack]["accuracy"], run["attacks"][attack]["accuracy_interval"])


def attack_auc(run: Results, attack: str | None = None) -> str:
    """By default, the highest."""
    return auc(run["attacks"][attack] if attack else max(run["attacks"].values(), key=itemgetter("auc")))


def auc_and_rate(run: Results, attack: str) -> str:
    return f"{attack_auc(run, attack)}, {run['attacks'][attack]['tpr_at_1_percent']['tpr']:.0%}"


def returns(run: Results) -> str:
    return "{member_return:.2f}, {non_member_return:.2f}".format(**run["utility"])


def reconstruction() -> Table:
    def cells(run: Results) -> list[str]:
        found = run["reconstruction"]
        sides = (f"{found[side]['cells']:.0%}, {found[side]['exact']} exact" for side in ("targets", "controls"))
        gain = percent(found["gain"], found["gain_interval"])
        return [*sides, gain, str(found["never_learned"]), f"`{found['verdict']}`"]

    yield ["task", "maps", "from the targets", "from the controls", "gain", "agents that never learned", "verdict"]
    for task, maps in *(("LavaCrossingS9N2", maps) for maps in (1, 5, 40)), ("DoorKey-8x8", 5):
        yield [task, str(maps), *along(f"reconstruction-{task}-{maps}", cells)]


def sweep_maps() -> Table:
    yield ["maps", "return", "`critic-lr`", "`critic-dnn`", "top AUC", "by"]
    if not (run := results("sweep-maps")):
        yield [NOT_RUN]
        return
    for setting, trial in zip(run["settings"], run["trials"], strict=True):
        shares = (setting["panels"]["attack accuracy"][attack] for attack in CRITIC_ATTACKS)
        yield [
            *map(str, setting["parameters"].values()),
            returns(trial),
            *(percent(share["mean"], share["interval"]) for share in shares),
            ranged(setting["auc"]["mean"], setting["auc"]["interval"]),
            f"`{setting['strongest']}`",
        ]


def remix() -> Table:
    def cells(run: Results) -> list[str]:
        twin, planted = run["twin"], attack_auc(run["canaries"]) if "canaries" in run else ""
        return [returns(run), returns(twin), attack_auc(run), attack_auc(twin), planted, f"`{run['verdict']}`"]

    yield ["task", "return", "the twin's", "top AUC", "the twin's", "on planted maps", "verdict"]
    for task, name in REMIX.items():
        yield [task, *along(name, cells)]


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
    for maps in 250, 500, 1000:
        yield [f"{maps:,}", *along(f"dp-map-{maps}", cells)]


TABLES: Tables = {table.__name__: table for table in (sweep_maps, remix, dp_map, reconstruction)}
