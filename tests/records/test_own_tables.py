"""Logs in their users' own columns."""

import csv
import gzip
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vestige
from log_cases import COLUMNS, SEEN, ward
from offline_cases import logged
from vestige import UserError
from vestige.records.logs import open_dataset
from vestige.records.logs.columns import parse_mapping
from vestige.records.logs.dataset import Dataset
from vestige.records.logs.episode_lists import named_episodes

TABLE = ward(range(3), steps=4)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(table=TABLE, name="log.csv", columns=COLUMNS, **options):
    table.to_parquet(name) if name.endswith("parquet") else table.to_csv(name, index=False, **options)
    return open_dataset(name, mapping=parse_mapping(columns))


def ids(dataset):
    return sorted(zip(dataset.ids, dataset.owners, (one.id for one in dataset.trajectories), strict=True))


def test_the_order_that_is_given_is_the_order_that_is_fed():
    first = read(columns=COLUMNS | {"observation": "lab_*, MAP,hr", "action": ["vaso", "fluid"]}).trajectories[0]
    np.testing.assert_array_equal(first.observations, np.float32(TABLE[[*SEEN[2:], "map", "hr"]][:4]))
    np.testing.assert_array_equal(first.actions, np.float32(TABLE[["vaso", "fluid"]][:4]))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("log.csv.gz", {}),
        ("log.parquet", {}),
        ("log.csv", {"date_format": "%d/%m/%Y %H:%M"}),
        ("log.csv", {"date_format": "%m/%d/%Y %I:%M %p"}),
        ("log.csv", {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"}),
    ],
)
def test_shuffled_rows_are_put_in_the_order_of_their_dates(name, options):
    assert ids(read(TABLE.sample(frac=1, random_state=0), name, **options)) == ids(read())


def test_dates_whose_order_depends_on_the_country_are_refused():
    with pytest.raises(UserError, match="whether the day comes first"):
        read(TABLE[:2].assign(charttime=["03/04/2025", "04/03/2025"]))


def test_a_yaml_file_says_what_the_options_do():
    Path("columns.yaml").write_text(
        "episode: stay_id\nOwner: patient\nstep: charttime\nobservation: [hr, map, lab_*]\n"
        "action: fluid, vaso\nreward: r"
    )
    typed = [f"{role}={names}" for role, names in COLUMNS.items()]
    assert ids(read(columns="columns.yaml")) == ids(read(columns=typed)) == ids(read())


@pytest.mark.parametrize(
    ("column", "cell", "said"),
    [
        ("map", "", "line 7, column map: the cell is empty"),
        ("map", "n/a", "line 7, column map: the cell holds 'n/a'"),
        ("r", "2,345.67", "line 7, column r: the cell holds '2,345.67'"),
        ("vaso", "", "line 7, column vaso"),
        ("patient", "", "line 7, column patient"),
        ("charttime", "2026-01-30 20:00:00", "line 7, column charttime: .* as does line 6"),
        ("charttime", "soon", "line 7, column charttime"),
    ],
)
def test_a_bad_cell_is_named_by_its_line_and_column(column, cell, said):
    table = TABLE.astype(str)
    table.loc[5, column] = cell
    with pytest.raises(UserError, match=said):
        read(table)


def test_the_mapping_that_is_suggested_for_an_unknown_table_opens_it():
    TABLE.drop(columns="ward").rename(columns={"fluid": "fluid_dose", "vaso": "vaso_dose"}).to_csv(
        "own.csv", index=False
    )
    with pytest.raises(UserError, match="Its columns are patient, stay_id, charttime") as refusal:
        vestige.dataset_info("own.csv")
    suggested = [word for word in str(refusal.value).split() if "=" in word]
    assert ids(open_dataset("own.csv", mapping=parse_mapping(suggested))) == ids(read())


def test_rewards_are_optional_and_a_part_keeps_every_column():
    dataset = read(name="log.csv.gz", columns={role: names for role, names in COLUMNS.items() if role != "reward"})
    assert not dataset.rewarded
    dataset.write_part(Path("part.csv"), [False, *[True] * 5])
    whole = gzip.decompress(Path("log.csv.gz").read_bytes()).splitlines()
    assert Path("part.csv").read_bytes().splitlines() == whole[:1] + whole[5:]


def test_a_spreadsheet_is_told_to_be_saved_as_csv():
    Path("log.xlsx").write_bytes(b"PK")
    with pytest.raises(UserError, match="save the sheet as CSV"):
        open_dataset("log.xlsx")


def test_a_range_keeps_the_zeros_of_the_ids():
    known = dict.fromkeys(["001", "002", "003", "004"], "")
    named = named_episodes("001-003", "--episodes", known, Dataset("log", logged(1)), typed=True)
    assert named == {"001", "002", "003"}


@given(st.lists(st.tuples(st.integers(0, 3), *[st.floats(-1e6, 1e6, width=32)] * 3), min_size=1, max_size=12))
def test_the_fast_reader_agrees_with_pythons_own(rows):
    with Path("log.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("episode", "obs_0", "action", "reward"), *rows])
    with Path("log.csv").open(newline="") as file:
        slowly = list(csv.DictReader(file))
    dataset = open_dataset("log.csv")
    assert dataset.ids == list(dict.fromkeys(row["episode"] for row in slowly))
    for name, one in zip(dataset.ids, dataset.trajectories, strict=True):
        own = [[float(cell) for cell in [*row.values()][1:]] for row in slowly if row["episode"] == name]
        np.testing.assert_array_equal(np.column_stack([one.observations, one.actions, one.rewards]), np.float32(own))
