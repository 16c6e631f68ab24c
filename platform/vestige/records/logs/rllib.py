"""The Parquet files that RLlib records with a row for each step."""

import pyarrow as pa

from vestige.records.logs.columns import Columns
from vestige.records.logs.table_files import Table
from vestige_analysis.errors import UserError

# By their usual names, its `action_logp` and `action_dist_inputs` would be read as actions too.
NAMES = {"episode": ["eps_id"], "observation": ["obs"], "action": ["actions"]}
AS_NUMBERS = "record it with output_write_episodes=False and output_compress_columns=[]"


def usual_columns(table: Table) -> Columns:
    """Nothing, unless the table is RLlib's or was cut from one."""
    names = table.cells.column_names
    if names == ["item"]:
        raise UserError(f"it holds RLlib's packed episodes, which are not read: {AS_NUMBERS}")
    if not {"eps_id", "obs", "actions"} <= {*names}:
        return {}
    if table.format == "parquet" and table.cells["obs"].type in (pa.string(), pa.binary()):
        raise UserError(f"RLlib compressed its observations into pickles, which can run any code: {AS_NUMBERS}")
    return NAMES
