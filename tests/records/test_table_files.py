"""A table is read as it was meant or refused, and its retained part holds exactly what it did."""

from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from vestige import UserError
from vestige.records.logs import open_dataset

HEADER = "episode,obs_0,action,reward,terminal"


def test_retained_parquet_keeps_every_type_and_value_and_no_removed_name(tmp_path):
    columns = {name: [0.5] * 3 for name in ("obs_0", "action", "reward")} | {"episode": [1, 2, 3]}
    columns["owner"] = pa.array(["Ann", "Leaver", "Kim"]).dictionary_encode()
    columns |= {
        "account": [9007199254740993, 5, None],
        "flag": [None, True, False],
        "small": pa.array([None, 1, 2], pa.uint8()),
    }
    columns |= {"price": [Decimal("1.10"), None, None], "when": pa.array([1, 2, None], pa.timestamp("ns", "UTC"))}
    parquet.write_table(table := pa.table(columns), tmp_path / "log.parquet")
    open_dataset(tmp_path / "log.parquet").write_part(place := tmp_path / "part.parquet", [True, False, True])
    part = parquet.read_table(place)
    assert (part.schema, part.to_pylist()) == (table.schema, table.take([0, 2]).to_pylist())
    assert part["owner"].chunk(0).dictionary.to_pylist() == ["Ann", "Kim"]


@pytest.mark.parametrize(
    "index", [pd.RangeIndex(3, name="episode"), pd.Index([0, 1, 2], name="episode", dtype="int32")]
)
def test_episodes_that_pandas_kept_as_its_index_keep_their_ids(index, tmp_path):
    pd.DataFrame({"obs_0": [1, 2, 3], "action": 0, "reward": 1}, index).to_parquet(tmp_path / "log.parquet")
    open_dataset(tmp_path / "log.parquet").write_part(tmp_path / "part.parquet", [False, True, True])
    assert open_dataset(tmp_path / "part.parquet").ids == ["1", "2"]


def test_retained_csv_is_the_same_bytes_less_the_removed_rows(tmp_path):
    lines = [
        "\ufeffMay's log",
        f"{HEADER},note",
        '1,0.50,1,1,1,  "two\r\nlines"',
        "",
        '2,1e0,1,1,1,"gone\r\ntoo"',
        '"3",2,1,1,1, 007 ',
    ]
    (tmp_path / "log.csv").write_bytes("\r\n".join(lines).encode())
    open_dataset(tmp_path / "log.csv").write_part(tmp_path / "part.csv", [True, False, True])
    assert (tmp_path / "part.csv").read_bytes() == "\r\n".join(lines[:4] + lines[5:]).encode()


@pytest.mark.parametrize(
    ("separator", "observation", "reward", "read"),
    [
        (",", "0.5", '"1,200"', None),
        (",", "5", '"1,200"', None),
        (";", "0,5", "1.200", None),
        (";", "0,5", "1,200", 1.2),
        (",", "0.5", "1.200", 1.2),
        (",", "0.5", '"1,25"', 1.25),
    ],
)
def test_a_mark_that_may_mean_thousands_is_read_only_if_the_file_settles_it(
    separator, observation, reward, read, tmp_path
):
    (path := tmp_path / "log.csv").write_text(
        HEADER.replace(",", separator) + "\n" + separator.join(["1", observation, "0", reward, "1"])
    )
    if read:
        assert open_dataset(path).trajectories[0].total_reward == pytest.approx(read)
    else:
        with pytest.raises(
            UserError, match=r"line 2, column reward: the cell holds '1[.,]200', which may mean thousands"
        ):
            open_dataset(path)


def test_columns_that_only_look_like_inputs_are_named(tmp_path):
    (path := tmp_path / "log.csv").write_text(f"{HEADER},obs_1\n1,0,0,0,1,0")
    assert open_dataset(path).notes == []
    path.write_text(f"{HEADER},state,action_time\n1,0,0,0,1,48,1700000000")
    assert [note.partition(": ")[2].partition(".")[0] for note in open_dataset(path).notes] == [
        "obs_0, state",
        "action, action_time",
    ]
