"""Open a dataset in any of the known formats."""

from pathlib import Path

import h5py

from vestige.records.logs import hdf5, imitation, lerobot, minari_format, robomimic, tables
from vestige.records.logs.columns import Columns
from vestige.records.logs.dataset import Dataset
from vestige_analysis.errors import UserError

TABLES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz", ".parquet", ".pq")
REFUSED = {
    (".xlsx", ".xls", ".xlsm", ".ods", ".numbers"): "it is a spreadsheet: save the sheet as CSV UTF-8, and name that",
    (".pkl", ".pickle"): "it is a pickle, which can run any code: load it yourself, and save it as a table",
}
FORMATS = "CSV (also .csv.gz), Parquet, the HDF5 of D4RL, d3rlpy or robomimic, Minari, LeRobot and imitation"


def open_dataset(
    source: str | Path, step_limit: int | None = None, mapping: Columns | None = None, like: Dataset | None = None
) -> Dataset:
    """`source` is a path or a local Minari id. `step_limit` ends the episodes of a file that marks no time-outs.

    `mapping` gives columns their roles. With `like`, the same inputs come in the same order as in that dataset.
    """
    try:
        dataset = _read(Path(source).expanduser(), step_limit, mapping or {}, like.columns if like else {})
        if mapping and not (dataset.columns or like):
            raise UserError(f"a {dataset.format} dataset has no columns, so --column does not apply to it")
        return dataset
    except UserError as error:
        raise UserError(f"{source}: {error}") from None


def _read(path: Path, step_limit: int | None, mapping: Columns, like: Columns) -> Dataset:
    name = path.name.lower()
    if folder := minari_format.locate(path):
        return minari_format.read(folder)
    if not path.exists():
        raise UserError("there is no such file, folder or local Minari dataset (Vestige downloads none)")
    if (path / "meta" / "info.json").is_file():
        return tables.read(lerobot.files_in(path), mapping, like)
    if (path / imitation.STATE).is_file() or name.endswith(".npz"):
        return imitation.read(path)
    if path.is_file() and name.endswith(TABLES):
        return tables.read([path], mapping, like)
    if not (path.is_file() and h5py.is_hdf5(path)):
        unknown = f"it is in none of the formats that Vestige reads: {FORMATS}"
        raise UserError(next((why for endings, why in REFUSED.items() if name.endswith(endings)), unknown))
    with hdf5.opened(path) as fields:
        return robomimic.read(fields, mapping) if robomimic.recognises(fields.file) else hdf5.read(fields, step_limit)
