"""Write one offline W&B run into the current folder, from the public results on standard input."""

import io
import json
import sys
from pathlib import Path
from typing import Any

import wandb
from PIL import Image

from vestige.runtime.tracking.mirror import FOLDER, RETICENT
from vestige_analysis.reports import figures, tables
from vestige_analysis.reports.page import drawings
from vestige_analysis.reports.run_folder import REPORT, RESULTS, TRIALS
from vestige_analysis.reports.table_files import columns
from vestige_analysis.results import Fields, Results, flattened


def write(run: dict[str, Any], results: Results, whole: bool) -> None:
    written = Path(FOLDER, f"{run['id']}.written")
    if written.exists() and not whole:  # a trial that an earlier invocation finished
        return
    kind = "sweep" if results["kind"] == "sweep" else "study" if whole else "trial"
    config = flattened(results["config"]) | {"repetition": results.get("repetition", 1)}
    with wandb.init(**run, job_type=kind, config=config, mode="offline", dir=".", settings=RETICENT) as mirror:
        mirror.define_metric("return/*", step_metric="frames")
        for frames, returns in sorted(curves(results).items()):
            mirror.log({"frames": frames, **returns})
        pictures = {name: figures.drawn(draw, results, "png") for name, draw in drawings(results).items()}
        mirror.log(
            metrics(results)
            | {f"figures/{name}": wandb.Image(Image.open(io.BytesIO(picture))) for name, picture in pictures.items()}
            | {f"tables/{name}": _table(rows) for name, rows in (tables.tables(results) | _roc(results)).items()}
        )
        if whole:
            artifact = wandb.Artifact(f"report-{run['id']}", type="report")
            for name in filter(Path.exists, map(Path, (REPORT, RESULTS, TRIALS))):
                artifact.add_file(str(name), skip_cache=True)
            mirror.log_artifact(artifact)
    written.touch()


def curves(results: Results) -> dict[int, dict[str, float]]:
    points: dict[int, dict[str, float]] = {}
    for attempt in results["training"]["attempts"] if results["kind"] == "study" else ():
        name = attempt["agent"] + f", attempt {attempt['attempt']}" * (attempt["attempt"] > 1)
        for frames, mean in zip(attempt["curve_frames"], attempt["curve_returns"], strict=True):
            points.setdefault(frames, {})[f"return/{name}"] = mean
    return points


def metrics(results: Results) -> dict[str, Any]:
    found: dict[str, Any] = {key: results[key] for key in ("verdict", "strongest") if key in results}
    for kind in "attacks", "methods":
        for name, row in results.get(kind, {}).items():
            found |= {f"{key}/{name}": row[key] for key in ("auc", "accuracy", "verdict") if key in row}
            found |= {f"method_return/{name}": row["return"]} if "return" in row else {}
    utility = results.get("utility", {})
    return found | {key: utility[key] for key in ("member_return", "non_member_return") if key in utility}


def _roc(results: Results) -> dict[str, list[Fields]]:
    rocs = {name: attack["roc"] for name, attack in results.get("attacks", {}).items()}
    curves = {name: zip(roc["fpr"], roc["tpr"], strict=True) for name, roc in rocs.items()}
    rows = [{"attack": name, "fpr": fpr, "tpr": tpr} for name, curve in curves.items() for fpr, tpr in curve]
    return {"roc": rows} if rows else {}


def _table(rows: list[Fields]) -> wandb.Table:
    names: list[Any] = columns(rows)
    return wandb.Table(names, [[row.get(name) for name in names] for row in rows], allow_mixed_types=True)


if __name__ == "__main__":
    write(**json.load(sys.stdin))
