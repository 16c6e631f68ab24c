"""Datasets as CSV and Parquet, and the retained dataset in every format."""

import re

import d3rlpy
import numpy as np
import pandas as pd
import pytest

from offline_cases import as_table, logged
from vestige import UserError
from vestige.records.logs import hdf5, open_dataset
from vestige.records.logs.dataset import Dataset

DATA = logged(6)


def read(table, path, **options):
    table.to_parquet(path) if path.suffix == ".parquet" else table.to_csv(path, **{"index": False} | options)
    return open_dataset(path)


def as_lists(table):
    lists = {
        name: table.filter(regex=f"^{short}_").to_numpy().tolist()
        for name, short in [("Observation", "obs"), ("action", "action")]
    }
    return table[["episode", "owner", "reward", "terminal"]].assign(**lists)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize(
    "change",
    [
        lambda table: table,
        as_lists,
        lambda table: table.rename(columns=str.upper).rename(columns={"EPISODE": "Episode ID", "TERMINAL": "done"}),
        lambda table: table[table.columns[::-1]].assign(note="x"),
        lambda table: (
            table.assign(step=table.groupby("episode").cumcount())
            .sort_values("step", ascending=False)
            .sort_values("episode", kind="stable")
        ),
        lambda table: table.assign(t=table.groupby("episode").cumcount()).sort_values("t", kind="stable"),
    ],
)
def test_a_table_as_people_export_it(change, suffix, tmp_path):
    dataset = read(change(as_table(DATA)), tmp_path / f"log{suffix}")
    assert [one.id for one in dataset.trajectories] == [one.id for one in DATA]
    assert (dataset.ids, dataset.owners[1]) == ([str(100 + n) for n in range(6)], "Person 1")


def test_a_spreadsheets_csv_with_a_title_semicolons_and_decimal_commas(tmp_path):
    text = as_table(DATA).to_csv(sep=";", decimal=",", lineterminator="\r\n")
    (tmp_path / "log.csv").write_text(f"Export of May;;\r\n\r\n{text};;;;\r\n\r\n", "utf-8-sig")
    assert [one.id for one in open_dataset(tmp_path / "log.csv").trajectories] == [one.id for one in DATA]


def test_the_final_observation_comes_from_a_last_row_or_from_next_obs(tmp_path):
    one, table = DATA[1], as_table(DATA[1:2])
    final = {f"obs_{n}": value for n, value in enumerate(one.observations[-1])}
    with_row = pd.concat([table, pd.DataFrame([final | {"episode": 100, "owner": "Person 0"}])])
    with_columns = table.assign(**{f"next_obs_{n}": column for n, column in enumerate(one.observations[1:].T)})
    for given in with_row, with_columns:
        np.testing.assert_array_equal(read(given, tmp_path / "log.csv").trajectories[0].observations, one.observations)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="episode"), "no episode column"),
        (lambda table: table.assign(episode=table.episode % 2, terminal=False), "several owners"),
        (lambda table: table.assign(episode=1, owner="a"), "goes on after a terminal step"),
        (lambda table: table.assign(step=0), "has a step twice"),
        (lambda table: table.assign(rewards=1), "cannot all be the reward"),
        (
            lambda table: table.assign(obs_1=table.obs_1.where(table.episode != 102)),
            "line 19, column obs_1: the cell is empty",
        ),
        (lambda table: table.assign(reward="high"), "column reward: the cell holds 'high'"),
        (lambda table: table.assign(reward="(0.5)"), "not a plain number"),
        (lambda table: table.assign(owner=None), "line 2, column owner: the cell is empty"),
        (lambda table: table[:0], "no episodes"),
    ],
)
def test_what_is_wrong_is_named(change, message, tmp_path):
    with pytest.raises(UserError, match=re.escape(message)):
        read(change(as_table(DATA)), tmp_path / "log.csv")


def test_a_retained_h5_keeps_ids_owners_and_hashes_and_d3rlpy_loads_it(tmp_path):
    hdf5.write(
        tmp_path / "kept.h5", Dataset("test", DATA, owners=list("abcdef")), [False, True, True, True, False, True]
    )
    kept = open_dataset(tmp_path / "kept.h5")
    assert (kept.ids, kept.owners) == (list("1235"), list("bcdf"))
    assert [(one.id, one.transitions) for one in kept.trajectories] == [
        (DATA[n].id, DATA[n].transitions) for n in (1, 2, 3, 5)
    ]
    with (tmp_path / "kept.h5").open("rb") as file:
        buffer = d3rlpy.dataset.ReplayBuffer.load(file, d3rlpy.dataset.InfiniteBuffer())
    assert buffer.transition_count == sum(one.transitions for one in kept.trajectories)


def test_a_retained_parquet_holds_no_removed_name(tmp_path):
    dataset = read(as_table(DATA).astype({"owner": "category"}), tmp_path / "log.parquet")
    dataset.write_part(tmp_path / "kept.parquet", [owner != "Person 1" for owner in dataset.owners])
    assert list(pd.read_parquet(tmp_path / "kept.parquet").owner.cat.categories) == ["Person 0", "Person 2", "Person 3"]
