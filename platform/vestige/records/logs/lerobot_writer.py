"""Write a LeRobot folder less some episodes. LeRobot counts episodes and frames without gaps, and keeps statistics."""

import json
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, parquet

from vestige.records.logs import lerobot
from vestige.records.logs.dataset import Dataset
from vestige.records.logs.videos import copy_spans
from vestige_analysis.errors import UserError

Stats = dict[str, dict[str, Any]]  # by feature and statistic
INFO, STATS = Path("meta/info.json"), Path("meta/stats.json")
EPISODE = "episode_index"


def able_to_write(dataset: Dataset, folder: Path) -> Dataset:
    """Unless it lacks LeRobot's list of episodes, or other columns say what one is. It is then written as one table."""
    if dataset.columns["episode"] != [EPISODE] or not any(folder.glob("meta/episodes*")):
        return dataset
    return replace(
        dataset, write_part=partial(_write_part, folder, [*map(int, dataset.ids)]), suffix="", renumbers=True
    )


def _write_part(source: Path, numbers: list[int], place: Path, chosen: list[bool]) -> None:
    info = json.loads((source / INFO).read_bytes())
    kept = sorted(number for number, stays in zip(numbers, chosen, strict=True) if stays)
    new = {before: number for number, before in enumerate(kept)}
    (place / "meta").mkdir(parents=True)
    try:
        shared_files = (source / "meta" / "episodes").is_dir()
        lengths, stats = (_version_3 if shared_files else _version_2)(source, place, info, new)
    except (OSError, LookupError, ValueError, pa.ArrowException) as error:
        raise UserError(
            f"cannot write {source} as LeRobot does, since it is incomplete or damaged: {error!r}"
        ) from None
    for file in *source.glob("meta/*tasks.*"), *source.glob("meta/modality.json"):
        shutil.copyfile(file, place / "meta" / file.name)
    if (source / STATS).exists():
        (place / STATS).write_text(json.dumps(_pooled(stats) if stats else _of_tables(source, place), indent=4))
    info |= {"total_episodes": len(kept), "total_frames": sum(lengths)}
    for name, span in info.get("splits", {}).items():
        info["splits"][name] = ":".join(str(np.searchsorted(kept, int(end))) for end in span.split(":"))
    if "total_videos" in info:
        info["total_videos"] = len([*place.glob("videos/**/*.mp4")])
    if "total_chunks" in info:
        info["total_chunks"] = -(-len(kept) // info["chunks_size"])
    (place / INFO).write_text(json.dumps(info, indent=4))


def _version_2(
    source: Path, place: Path, info: Mapping[str, Any], new: Mapping[int, int]
) -> tuple[list[int], list[Stats]]:
    """Each episode has files of its own."""

    def named(template: str, episode: int, key: str = "") -> Path:
        return _inside(
            template.format(episode_chunk=episode // info["chunks_size"], episode_index=episode, video_key=key)
        )

    lengths, tables = list[int](), []
    for before, number in new.items():
        table = _renumbered(parquet.read_table(source / named(info["data_path"], before)), new, sum(lengths))
        parquet.write_table(table, _made(place / named(info["data_path"], number)))
        lengths.append(len(table))
        tables.append(table.select([name for name in (EPISODE, "index") if name in table.column_names]))
        for key in _videos(info):
            video = source / named(info["video_path"], before, key)
            shutil.copyfile(video, _made(place / named(info["video_path"], number, key)))
    stats = []
    for file in source.glob("meta/episodes*.jsonl"):
        rows = {row[EPISODE]: row for row in map(json.loads, filter(str.strip, file.read_text("utf-8").splitlines()))}
        kept = [rows[before] | {EPISODE: number} for before, number in new.items()]
        for row, table in zip(kept, tables, strict=True):
            if "stats" in row:
                stats.append(row["stats"])
                row["stats"] |= {name: _stats_of(table[name]) for name in table.column_names if name in row["stats"]}
        (place / "meta" / file.name).write_text("".join(json.dumps(row) + "\n" for row in kept), "utf-8")
    return lengths, stats


def _version_3(
    source: Path, place: Path, info: Mapping[str, Any], new: Mapping[int, int]
) -> tuple[list[int], list[Stats]]:
    """Many episodes share each table and each video."""
    frames = 0
    for file in lerobot.files_in(source):
        if len(table := _renumbered(parquet.read_table(file), new, frames)):
            parquet.write_table(table, _made(place / file.relative_to(source)))
            frames += len(table)
    listed = pa.concat_tables(map(parquet.read_table, sorted(source.glob("meta/episodes/**/*.parquet"))))
    rows, first = sorted((row for row in listed.to_pylist() if row[EPISODE] in new), key=lambda row: row[EPISODE]), 0
    for row in rows:
        shifts = {EPISODE: new[row[EPISODE]] - row[EPISODE], "index": first - row["dataset_from_index"]}
        for name in row.keys() & {f"stats/{column}/{stat}" for column in shifts for stat in _places_in(row, column)}:
            row[name] = [value + shifts[name.split("/")[1]] for value in row[name]]
        row |= {EPISODE: new[row[EPISODE]], "dataset_from_index": first, "dataset_to_index": first + row["length"]}
        row |= {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0}
        first += row["length"]
    for key in _videos(info):
        _copy_videos(source, place, info["video_path"], key, rows)
    parquet.write_table(
        pa.Table.from_pylist(rows, listed.schema), _made(place / "meta/episodes/chunk-000/file-000.parquet")
    )
    stats: list[Stats] = [{} for _ in rows]
    for own, row in zip(stats, rows, strict=True):
        for name in filter(lambda name: name.startswith("stats/"), row):
            feature, _, stat = name.removeprefix("stats/").rpartition("/")
            own.setdefault(feature, {})[stat] = row[name]
    return [row["length"] for row in rows], stats if any(stats) else []


def _copy_videos(source: Path, place: Path, template: str, key: str, rows: list[dict[str, Any]]) -> None:
    by_file: dict[Path, list[dict[str, Any]]] = {}
    for row in rows:
        indices = {name: row[f"videos/{key}/{name}"] for name in ("chunk_index", "file_index")}
        by_file.setdefault(_inside(template.format(video_key=key, **indices)), []).append(row)
    start, end = f"videos/{key}/from_timestamp", f"videos/{key}/to_timestamp"
    for file, own in by_file.items():
        spans = copy_spans(source / file, _made(place / file), [(row[start], row[end]) for row in own])
        for row, span in zip(own, spans, strict=True):
            row[start], row[end] = span


def _renumbered(table: pa.Table, new: Mapping[int, int], first_frame: int) -> pa.Table:
    table = table.filter(compute.is_in(table[EPISODE], pa.array([*new], table[EPISODE].type)))
    columns = {
        EPISODE: [new[before] for before in table[EPISODE].to_pylist()],
        "index": range(first_frame, first_frame + len(table)),
    }
    for name in columns.keys() & {*table.column_names}:
        field = table.schema.field(name)
        table = table.set_column(table.schema.get_field_index(name), field, pa.array(columns[name], field.type))
    return table


def _pooled(each: list[Stats]) -> Stats:
    """From the episodes' own statistics. LeRobot takes a quantile as the weighted mean of theirs."""
    pooled: Stats = {}
    for feature in each[0]:
        stats = {name: np.array([own[feature][name] for own in each], float) for name in each[0][feature]}
        counts = stats["count"].ravel()
        found = {name: np.average(values, 0, counts) for name, values in stats.items()}
        found["std"] = np.sqrt(np.average(stats["std"] ** 2 + (stats["mean"] - found["mean"]) ** 2, 0, counts))
        found |= {"min": stats["min"].min(0), "max": stats["max"].max(0), "count": np.array([int(counts.sum())])}
        pooled[feature] = {name: value.tolist() for name, value in found.items()}
    return pooled


def _of_tables(source: Path, place: Path) -> Stats:
    """Version 2.0 has no statistics by episode. Those of its pictures, which are three means and spreads, stay."""
    stats, table = (
        json.loads((source / STATS).read_bytes()),
        pa.concat_tables(map(parquet.read_table, lerobot.files_in(place))),
    )
    numeric = [field.name for field in table.schema if field.name in stats and not pa.types.is_struct(field.type)]
    return stats | {
        name: {stat: value for stat, value in _stats_of(table[name]).items() if stat in stats[name]} for name in numeric
    }


def _stats_of(column: pa.ChunkedArray) -> dict[str, Any]:
    values = np.array(column.to_pylist(), float).reshape(len(column), -1)
    return {name: getattr(values, name)(0).tolist() for name in ("min", "max", "mean", "std")} | {
        "count": [len(values)]
    }


def _places_in(row: Mapping[str, Any], column: str) -> Iterable[str]:
    """The statistics of a column that move with its values."""
    return {name.rpartition("/")[2] for name in row if name.startswith(f"stats/{column}/")} - {"std", "count"}


def _videos(info: Mapping[str, Any]) -> list[str]:
    return [key for key, feature in info.get("features", {}).items() if feature["dtype"] == "video"]


def _inside(name: str) -> Path:
    if (path := Path(name)).is_absolute() or ".." in path.parts:
        raise UserError(f"meta/info.json names {name}, which lies outside the dataset")
    return path


def _made(file: Path) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    return file
