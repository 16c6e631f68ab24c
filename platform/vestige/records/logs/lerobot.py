"""LeRobot's folders, of version 2 or 3. Their Parquet files are one table, with names of their own."""

from pathlib import Path

import pyarrow as pa

from vestige.records.logs.columns import Columns
from vestige.records.logs.table_files import Table
from vestige_analysis.errors import UserError

NAMES = {"episode": "episode_index", "step": "frame_index", "action": "action"}
NAMES |= {"reward": "next.reward", "end": "next.done", "success": "next.success"}  # an end may be a time-out


def files_in(folder: Path) -> list[Path]:
    if not (files := sorted(folder.glob("data/**/*.parquet"))):
        raise UserError("it is a LeRobot dataset, but has no Parquet files under data/")
    return files


def usual_columns(table: Table) -> Columns:
    """Nothing, unless the table is LeRobot's or was cut from one. Pictures are not read."""
    schema = table.cells.schema
    if not {"episode_index", "frame_index", "action"} <= set(schema.names) or "reward" in schema.names:
        return {}
    seen = [one.name for one in schema if one.name.startswith("observation.") and not pa.types.is_struct(one.type)]
    found = {role: [name] for role, name in NAMES.items() if name in schema.names}
    return found | {"observation": seen} if seen else found
