"""The tables of the CriticAttack paper, in the setting of its authors' code and in the one that it states."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from replication import papers
from replication.cells import NOT_RUN, Table, Tables, across, along, beside, percent
from replication.online import accuracy, attack_auc, auc_and_rate, returns
from replication.papers import ESTIMATORS, TASKS
from replication.runs import Results, results

CRITIC_ATTACKS = ("critic-lr", "critic-dnn")
OTHER_ATTACKS = ("pan", "yang", "calibrated", "calibrated-policy", "calibrated-behaviour", "white-box")
STOCK_TASKS = ("MultiRoom-N2-S4", "DoorKey-8x8", "LavaCrossingS9N2", "FourRooms")
SETTINGS = {"code": "5 maps", "stated": "40 maps"}
CLOSE = 5  # percentage points


def table_1() -> Table:
    def cell(run: Results, attack: str, published: float) -> str:
        is_close = abs(100 * run["attacks"][attack]["accuracy"] - published) <= CLOSE
        return f"**{accuracy(run, attack)}**" if is_close else accuracy(run, attack)

    yield ["task", "estimator", *(title for a in CRITIC_ATTACKS for title in (f"`{a}`: paper", *SETTINGS.values()))]
    for (place, task), (estimator, label) in product(enumerate(TASKS), ESTIMATORS.items()):
        row, names = [task, label], [f"{setting}-{task}-{estimator}" for setting in SETTINGS]
        for attack in CRITIC_ATTACKS:
            published = papers.ACCURACY[estimator, attack][place]
            row += [f"*{published}*", *across(names, cell, attack, published)]
        yield row


def _learned(run: Results) -> str:
    agents = run["config"]["targets"] + run["config"]["shadows"]
    return f"{agents - run['training']['never_learned']} of {agents}"


def agents() -> Table:
    titles = "learned", "return", "`calibrated`"
    cells = _learned, returns, partial(accuracy, attack="calibrated")
    yield ["task", "estimator", *(f"{maps}: {title}" for maps in SETTINGS.values() for title in titles)]
    for task, (estimator, label) in product(TASKS, ESTIMATORS.items()):
        names = (f"{setting}-{task}-{estimator}" for setting in SETTINGS)
        yield [task, label, *(text for name in names for cell in cells for text in across([name], cell))]


def _variants(runs: dict[str, str]) -> Table:
    def cells(run: Results) -> list[str]:
        ours = (accuracy(run, attack) for attack in CRITIC_ATTACKS)
        return [_learned(run), returns(run), *ours, *(attack_auc(run, a) for a in ("critic-lr", "calibrated"))]

    yield ["", "learned", "return", "`critic-lr`", "`critic-dnn`", "AUC of `critic-lr`", "AUC of `calibrated`"]
    for label, name in runs.items():
        yield [label, *along(name, cells)]


def table_2() -> Table:
    def cell(run: Results, attack: str, published: float | None) -> str:
        return f"{beside(published, percent(run['attacks'][attack]['accuracy'], None))}; {auc_and_rate(run, attack)}"

    yield ["attack", *STOCK_TASKS]
    for attack in *CRITIC_ATTACKS, *OTHER_ATTACKS:
        figures = zip(STOCK_TASKS, papers.ACCURACY.get(("gae", attack), [None] * len(TASKS)), strict=True)
        yield [f"`{attack}`", *(across([f"attack-benchmark-{task}"], cell, attack, own)[0] for task, own in figures)]


def _trials(sweep: str) -> Iterator[tuple[str, str, Results | None]]:
    """Of one swept key, in both settings: the number of maps, the key's value, and the study."""
    for setting, maps in SETTINGS.items():
        if not (run := results(f"{setting}-sweep-{sweep}")):
            yield maps, "", None
            continue
        for trial in run["trials"]:
            yield maps, f"{trial['parameters'][run['swept'][0]]:g}", trial


def _defended(run: Results) -> list[str]:
    loss = run["defense"]["performance_loss"]
    return [*(accuracy(run, attack) for attack in CRITIC_ATTACKS), percent(loss["mean"], loss["interval"])]


def table_3() -> Table:
    yield ["", "ε", "`critic-lr`", "`critic-dnn`", "return on members", "top AUC"]
    for maps, epsilon, run in _trials("epsilon"):
        if not run:
            yield [maps, NOT_RUN]
            continue
        ours = [*_defended(run)[:2], f"{run['utility']['member_return']:.2f}"]
        yield [maps, epsilon, *map(beside, papers.DP_LSL[float(epsilon)], ours), attack_auc(run)]


def table_4() -> Table:
    def cells(run: Results, published: tuple[float, ...]) -> list[str]:
        compared = map(beside, published, _defended(run))
        return [_learned(run), *compared, accuracy(run["twin"], "critic-lr"), attack_auc(run)]

    yield ["task", "estimator", "learned", "`critic-lr`", "`critic-dnn`", "loss", "the twin's `critic-lr`", "top AUC"]
    for (place, task), (estimator, label) in product(enumerate(TASKS), ESTIMATORS.items()):
        yield [task, label, *along(f"noise-{task}-{estimator}", cells, papers.CRITIC_DEFENSE[estimator][place])]


def figure_3(sweep: str, key: str) -> Table:
    yield ["", key, "`critic-lr`", "`critic-dnn`", "loss", "top AUC", "by"]
    for maps, value, run in _trials(sweep):
        yield [maps, value, *_defended(run), attack_auc(run), f"`{run['strongest']}`"] if run else [maps, NOT_RUN]


TABLES: Tables = {
    **{table.__name__: table for table in (table_1, table_2, table_3, table_4, agents)},
    "four_rooms": partial(_variants, {"13 × 13": "code-FourRooms-gae", "19 × 19": "code-FourRooms-19"}),
    "rllib": partial(_variants, {"`fast`": "code-MultiRoom-gae", "`rllib`": "code-rllib"}),
    "sweep_r": partial(figure_3, "r", "R"),
    "sweep_sigma": partial(figure_3, "sigma", "σ"),
}
