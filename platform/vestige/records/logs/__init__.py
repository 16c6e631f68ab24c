"""Open a dataset in any of the known formats."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py

from vestige.records.logs import flat, hdf5, imitation, lerobot, lerobot_writer, minari_format, robomimic, tables
from vestige.records.logs.columns import Columns
from vestige.records.logs.dataset import Dataset
from vestige.records.logs.kept_ids import place_of_ids, with_kept_ids
from vestige.records.logs.owner_lists import place_of_owners, with_listed_owners
from vestige.records.logs.table_files import open_frame, parquet_parts
from vestige.records.logs.time_outs import without_time_outs
from vestige_analysis.errors import UserError

TABLES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz", ".parquet", ".pq")
REFUSED = {
    (".xlsx", ".xls", ".xlsm", ".ods", ".numbers"): "it is a spreadsheet: save the sheet as CSV UTF-8, and name that",
    (".pkl", ".pickle"): "it is a pickle, which can run any code: load it yourself, and save it as a table",
}
FORMATS = "CSV (also .csv.gz), Parquet, the HDF5 of D4RL, d3rlpy or robomimic, .npz, Minari, LeRobot and imitation"


@dataclass(frozen=True)
class Wanted:
    """The arguments of `open_dataset`."""

    step_limit: int | None
    mapping: Columns
    like: Columns
    width: int | None
    split: str | None
    raw: bool


def open_dataset(
    source: Any,
    step_limit: int | None = None,
    mapping: Columns | None = None,
    like: Dataset | None = None,
    width: int | None = None,
    whole: bool = False,
    raw: bool = False,
) -> Dataset:
    """`source` is a path, a local Minari id or a DataFrame. `step_limit` ends episodes where no time-out is marked.

    `mapping` gives columns their roles. `like` is the training data of which these are the held-out episodes, and the
    same inputs then come in the same order. `width` counts the numbers that the agent takes, if that is known. A file
    that marks a training split gives only that one, unless it is wanted `whole`. A `raw` table is for a transformer.
    """
    if not isinstance(source, str | Path):
        return _of_frame(source, mapping or {}, like, raw)
    given = Path(source).expanduser()
    path = minari_format.locate(given) or given
    split = None if whole or like else "train"
    if like and like.path == path.resolve():
        split = "valid"
    try:
        dataset = _read(path, Wanted(step_limit, mapping or {}, like.columns if like else {}, width, split, raw))
        if raw and dataset.trajectories[0].rows is None:
            raise UserError(f"--preprocess is for tables, and this is a {dataset.format} dataset")
        dataset = without_time_outs(dataset, step_limit, like) if dataset.one_flag else dataset
        named_as = path.parent if dataset.format == "minari" and path.name == "data" else path
        if dataset.renumbers and place_of_ids(named_as).is_file():
            dataset = with_kept_ids(dataset, place_of_ids(named_as))
        owners = place_of_owners(named_as)
        if not dataset.owners and owners.is_file():
            dataset = with_listed_owners(dataset, owners)
        elif not dataset.owners and "owner" in (mapping or {}):
            raise UserError(f"a {dataset.format} dataset has no owner column: list each episode,owner in {owners}")
        elif mapping and not (dataset.columns or like or mapping.keys() == {"owner"}):
            raise UserError(f"a {dataset.format} dataset has no columns, so --column does not apply to it")
        return replace(dataset, path=path.resolve())
    except UserError as error:
        raise UserError(f"{source}: {error}") from None


def _of_frame(frame: Any, mapping: Columns, like: Dataset | None, raw: bool) -> Dataset:
    if not hasattr(frame, "to_parquet"):
        raise UserError(f"a dataset is a path or a pandas DataFrame, and not a {type(frame).__name__}")
    try:
        dataset = tables.of_table(open_frame(frame), mapping, like.columns if like else {}, raw)
    except UserError as error:
        raise UserError(f"the DataFrame: {error}") from None
    return without_time_outs(dataset, None, like) if dataset.one_flag else dataset


def named(source: Any) -> str:
    """For a message."""
    return str(source) if isinstance(source, str | Path) else "the DataFrame"


def _read(path: Path, wanted: Wanted) -> Dataset:
    name, mapping, like, limit = path.name.lower(), wanted.mapping, wanted.like, wanted.step_limit
    if minari_format.locate(path):
        return minari_format.read(path, like.get("observation") or mapping.get("observation"), wanted.width)
    if not path.exists():
        raise UserError("there is no such file, folder or local Minari dataset (Vestige downloads none)")
    if (path / "meta" / "info.json").is_file():
        return lerobot_writer.able_to_write(tables.read(lerobot.files_in(path), mapping, like, path, wanted.raw), path)
    if (path / imitation.STATE).is_file():
        return imitation.read_folder(path)
    if name.endswith(".npz"):
        with flat.opened_archive(path) as arrays:
            return imitation.read_archive(arrays) if "indices" in arrays else flat.read("npz", arrays, limit, path)
    if parts := parquet_parts(path) or [path] * (path.is_file() and name.endswith(TABLES)):
        return tables.read(parts, mapping, like, path, wanted.raw)
    if not (path.is_file() and h5py.is_hdf5(path)):
        unknown = f"it is in none of the formats that Vestige reads: {FORMATS}"
        raise UserError(next((why for endings, why in REFUSED.items() if name.endswith(endings)), unknown))
    with hdf5.opened(path) as fields:
        if robomimic.recognises(fields.file):
            return robomimic.read(fields, mapping, wanted.split)
        return hdf5.read(fields) if "num_episodes" in fields else flat.read("d4rl", fields, limit, path)
