"""Open a dataset in any of the known formats."""

from pathlib import Path

from vestige.records.logs import hdf5, minari_format
from vestige.records.logs.dataset import Dataset
from vestige_analysis.errors import UserError


def open_dataset(source: str | Path, step_limit: int | None = None) -> Dataset:
    """`source` is a path or a local Minari id. `step_limit` ends the episodes of a file that marks no time-outs."""
    path = Path(source).expanduser()
    try:
        if folder := minari_format.locate(path):
            return minari_format.read(folder)
        if not path.is_file():
            raise UserError("it is no Minari dataset, which holds data/metadata.json" if path.is_dir() else _ABSENT)
        if path.suffix.lower() in (".csv", ".tsv", ".txt", ".parquet", ".pq"):
            from vestige.records.logs import tables  # pandas takes a second to import

            return tables.read(path)
        return hdf5.read(path, step_limit)
    except UserError as error:
        raise UserError(f"{source}: {error}") from None


_ABSENT = "there is no such file, folder or local Minari dataset (Vestige downloads none)"
