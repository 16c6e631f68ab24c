"""Sum a sweep's trials up by setting, and choose the best one under a constraint on the return."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vestige_analysis.evidence import TOLERATED_AUC
from vestige_analysis.results import Fields, Results
from vestige_analysis.stats.intervals import mean_interval
from vestige_analysis.verdicts.unlearning import RETRAINED

Measured = tuple[float, Sequence[float] | None]  # one trial's figure, and its own interval if it has one
USUAL_LOSS, PENALTY = 0.1, 5
PAPERS_ATTACKS = ("critic-lr", "critic-dnn", "calibrated")


def label(parameters: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={shown(value)}" for key, value in parameters.items())


def shown(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else value if isinstance(value, str) else json.dumps(value)


def headline(trial: Results, method: str) -> Fields:
    strongest = max(auc for auc, _ in _attacks(trial, method).values())
    return {"verdict": _judged(trial, method)["verdict"], "auc": strongest, "return": _return(trial, method)[0]}


def summarise(trials: Sequence[Results], method: str, yardstick: float | None = None) -> Fields:
    """A trial's loss is against its twin or retraining. One with neither is held against `yardstick`."""
    groups: dict[str, list[Results]] = {}
    for trial in trials:
        groups.setdefault(json.dumps(trial["parameters"]), []).append(trial)
    finished = [done for group in groups.values() if (done := [trial for trial in group if not trial["error"]])]
    alone = [np.mean([_return(trial, method)[0] for trial in done]) for done in finished if _baseline(done[0]) is None]
    if yardstick is None and alone:
        yardstick = float(max(alone))
    settings = [_setting(done, method, yardstick) for done in finished]
    for setting, done in zip(settings, finished, strict=True):  # a scheduler has stopped the others early
        setting["complete"] = len(groups[json.dumps(done[0]["parameters"])]) == max(map(len, groups.values()))
    for setting, on_front in zip(settings, front(settings), strict=True):
        setting["on_front"] = on_front
    unlearning = finished[0][0]["kind"] == "unlearning"
    return {"method": method if unlearning else None, "yardstick": yardstick, "settings": settings}


def front(settings: Sequence[Results]) -> list[bool]:
    """Whether a setting ran in full, and no other such one has both a higher return and a lower AUC."""
    points = np.array([(-setting["return"]["mean"], setting["auc"]["mean"]) for setting in settings])
    whole = np.array([setting.get("complete", True) for setting in settings])
    return [
        bool(own and not ((points[whole] <= point).all(1) & (points[whole] < point).any(1)).any())
        for point, own in zip(points, whole, strict=True)
    ]


def for_tuning(
    trials: Sequence[Results], others: Sequence[Results], method: str, tolerated_loss: float | None
) -> Fields:
    """One setting's means so far. An agent that has learned nothing leaks nothing, so the objective counts the loss."""
    returns = [_return(one, method)[0] for one in others if not one["error"]]
    (setting,) = summarise(trials, method, max(returns, default=None))["settings"]
    means = {key: setting[key]["mean"] for key in ("auc", "return", "loss")}
    excess = max(0, means["loss"] - (USUAL_LOSS if tolerated_loss is None else tolerated_loss))
    return means | {"objective": means["auc"] + PENALTY * excess}


def choose(summary: Results, tolerated_loss: float | None) -> Fields | None:
    """The lowest AUC among the settings that keep enough return."""
    if tolerated_loss is None:
        return None
    allowed = [one for one in summary["settings"] if one["learned"] and one["loss"]["mean"] <= tolerated_loss]
    best = min((one for one in allowed if one["complete"]), key=lambda one: one["auc"]["mean"], default=None)
    status = ("leaks" if _leaks(best) else "unconfirmed") if best else "none-qualifies"
    parameters = best and best["parameters"]
    return {"tolerated_loss": tolerated_loss, "parameters": parameters, "status": status, "fresh": None}


def confirm(best: Results, trials: Sequence[Results], summary: Results) -> Fields:
    """The winner of many looks better than it is, so its figures are taken again."""
    if any(trial["error"] for trial in trials):
        return dict(best)
    (fresh,) = summarise(trials, summary["method"], summary["yardstick"])["settings"]
    held = fresh["learned"] and fresh["loss"]["mean"] <= best["tolerated_loss"]
    status = "refuted" if not held else "leaks" if best["status"] == "leaks" or _leaks(fresh) else "confirmed"
    return {**best, "status": status, "fresh": fresh}


def conclusion(results: Results) -> str:
    """What the sweep shows about its best setting. The lowest AUC of many may still be a leak."""
    best = results["best"]
    if best["parameters"] is None:
        return "No setting qualifies"
    chosen = next(one for one in results["settings"] if one["parameters"] == best["parameters"])
    name, fresh = label(best["parameters"]) or "The study", best["fresh"]
    if best["status"] == "refuted":
        return f"{name} failed on fresh seeds"
    if _leaks(chosen) or (fresh and _leaks(fresh)):
        auc = (fresh or chosen)["auc"]["mean"]
        return f"No setting protects the agent: the best, {name}, still has an AUC of {auc:.2f}"
    if fresh and "inconclusive" in fresh["verdicts"]:
        return f"{name} kept its return on fresh seeds, but whether it leaks is not settled"
    return f"{name} is the best setting, and was {'' if fresh else 'not '}confirmed on fresh seeds"


def _leaks(setting: Results) -> bool:
    """Repetitions may show together what none shows alone."""
    return bool({"leaks", "still-detectable"} & {*setting["verdicts"]}) or setting["auc"]["interval"][0] > TOLERATED_AUC


def pooled(measured: Sequence[Measured]) -> Fields:
    """Student's interval over repetitions, but never narrower than their own intervals imply."""
    values = np.array([value for value, _ in measured], float)
    own = [np.subtract(interval, value) for value, interval in measured if interval is not None]
    ends = [values.mean() + np.mean(own, 0) / np.sqrt(len(values))] if own else []
    if len(values) > 1:
        ends.append(mean_interval(values[None]))
    return {"mean": float(values.mean()), "interval": [float(np.min(ends)), float(np.max(ends))] if ends else None}


def _setting(trials: Sequence[Results], method: str, yardstick: float | None) -> Fields:
    attacks = _each([_attacks(trial, method) for trial in trials])
    strongest, panels = max(attacks, key=lambda name: attacks[name]["mean"]), [*map(_panels, trials)]
    return {
        "parameters": trials[0]["parameters"],
        "repetitions": len(trials),
        "verdicts": [_judged(trial, method)["verdict"] for trial in trials],
        "learned": all(
            trial["kind"] == "unlearning" or trial.get("twin", trial)["training"]["competent"] for trial in trials
        ),
        "strongest": strongest,
        "auc": attacks[strongest],
        "return": pooled([_return(trial, method) for trial in trials]),
        "loss": pooled([_loss(trial, method, yardstick) for trial in trials]),
        "panels": {title: _each([one[title] for one in panels]) for title in panels[0]},
    }


def _each(trials: Sequence[Mapping[str, Measured]]) -> dict[str, Fields]:
    return {name: pooled([trial[name] for trial in trials]) for name in trials[0]}


def _judged(trial: Results, method: str) -> Results:
    return trial["methods"][method] if trial["kind"] == "unlearning" else trial


def _attacks(trial: Results, method: str) -> dict[str, Measured]:
    """An unlearning method may overshoot, and a test that is reliably wrong works too, turned around."""
    if trial["kind"] != "unlearning":
        return {name: _with_interval(attack, "auc") for name, attack in trial["attacks"].items()}
    tests = {name: (one["auc"], one["corrected_interval"]) for name, one in trial["methods"][method]["views"].items()}
    return tests | {f"{name}, reversed": (1 - auc, [1 - high, 1 - low]) for name, (auc, (low, high)) in tests.items()}


def _return(trial: Results, method: str) -> Measured:
    if trial["kind"] == "unlearning":
        return _with_interval(trial["methods"][method], "return")
    return _over_targets(trial["utility"]["returns" if trial["kind"] == "offline" else "member_returns"])


def _baseline(trial: Results) -> float | None:
    if trial["kind"] == "unlearning":
        return trial["methods"][RETRAINED]["return"]
    return _return(trial["twin"] | {"kind": trial["kind"]}, "")[0] if "twin" in trial else None


def _loss(trial: Results, method: str, yardstick: float | None) -> Measured:
    if "twin" in trial and (paired := trial["defense"]["performance_loss"])["mean"] is not None:
        return paired["mean"], paired["interval"]
    (own, interval), baseline = _return(trial, method), _baseline(trial)
    against = (yardstick if baseline is None else baseline) or 0
    scale = abs(against) or 1
    return (against - own) / scale, interval and [(against - end) / scale for end in reversed(interval)]


def _panels(trial: Results) -> dict[str, dict[str, Measured]]:
    if trial["kind"] == "unlearning":
        methods = trial["methods"].items()
        rates = {name: row["called_members"].get("trajauditor") for name, row in methods}
        panels = {"calibrated AUC": {name: _with_interval(row, "auc") for name, row in methods}}
        panels["return"] = {name: _with_interval(row, "return") for name, row in methods}
        for who, column in (("forgotten", "unlearning"), ("retained", "remain")) if all(rates.values()) else ():
            called = {name: (rate[column]["rate"], rate[column]["interval"]) for name, rate in rates.items()}
            panels[f"TrajAuditor: {who} called members"] = called
        return panels
    if trial["kind"] == "offline":
        aucs = {name: _with_interval(trial["attacks"][name], "auc") for name in [*trial["attacks"]][:3]}
        return {"return": {"targets": _over_targets(trial["utility"]["returns"])}, "attack AUC": aucs}
    training, sides = trial["training"], {"members": "member", "non-members": "non_member"}
    frames = [found or cap for found, cap in zip(training["frames_to_converge"], training["frames"], strict=True)]
    attacks = [name for name in trial["attacks"] if name in PAPERS_ATTACKS] or [*trial["attacks"]][:3]
    return {
        "frames to converge, or the cap": {"targets": _over_targets(frames)},
        "final return": {name: _over_targets(trial["utility"][f"{side}_returns"]) for name, side in sides.items()},
        "correlation": {name: (trial["critic"][f"{side}_correlation"], None) for name, side in sides.items()},
        "attack accuracy": {name: _with_interval(trial["attacks"][name], "accuracy") for name in attacks},
    }


def _with_interval(row: Results, key: str) -> Measured:
    return row[key], row[f"{key}_interval"]


def _over_targets(values: Sequence[float]) -> Measured:
    return float(np.mean(values)), mean_interval(np.array([values])) if len(values) > 1 else None
