import json

import numpy as np
import pytest
from fsspec.implementations.local import LocalFileSystem

from vestige import UserError
from vestige.runtime.keys import UNGUESSABLE, content_key
from vestige.runtime.store import Entry, Store
from vestige_analysis.errors import Failure

KEY = content_key("agents", 1, seed=1)
ENTRY = Entry({"weights": np.arange(6, dtype=np.float32).reshape(2, 3).T, "empty": np.zeros((0, 2))}, {"learned": True})


def filled(location):
    store = Store(location)
    store.prepare()
    store.put(KEY, ENTRY)
    return store


@pytest.mark.parametrize("scheme", ["", "file://", "memory://"])
def test_an_entry_comes_back_as_it_went_in(scheme, tmp_path):
    filled(f"{scheme}{tmp_path}/a [store]")
    store = Store(f"{scheme}{tmp_path}/a [store]")
    entry = store.get(KEY)
    assert entry.facts == ENTRY.facts
    np.testing.assert_equal(entry.arrays, ENTRY.arrays)
    assert store.get(content_key("agents", 1, seed=2)) is None


@pytest.mark.parametrize("name", ["manifest.json", "arrays.safetensors"])
@pytest.mark.parametrize(
    "damage", [lambda data: None, lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"e", b"a")]
)
def test_a_damaged_entry_counts_as_missing_and_can_be_written_again(name, damage, tmp_path):
    store, file = filled(tmp_path), tmp_path / KEY / name
    damaged = damage(file.read_bytes())
    file.unlink() if damaged is None else file.write_bytes(damaged)
    assert store.get(KEY) is None
    store.put(KEY, ENTRY)
    assert store.get(KEY).facts == ENTRY.facts


def test_only_the_owner_can_read_the_store(tmp_path):
    filled(tmp_path / "store")
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}


def test_a_newer_format_is_refused_rather_than_overwritten(tmp_path):
    store = filled(tmp_path)
    (tmp_path / KEY / "manifest.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(UserError, match="newer Vestige"):
        store.get(KEY)


def test_an_unusable_location_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="is a file"):
        Store(tmp_path / "file")
    with pytest.raises(UserError, match="cannot write to the store"):
        Store(tmp_path / "file" / "below").prepare()
    with pytest.raises(UserError, match="cannot open the store"):
        Store("nonsense://place")


def test_an_entry_that_the_file_system_kept_in_silence_is_not_called_deleted(tmp_path, monkeypatch):
    """s3fs returns as usual when a bucket refuses to delete single keys."""
    store = Store(tmp_path)
    store.put("agents/one", Entry({}, {}))
    monkeypatch.setattr(LocalFileSystem, "rm", lambda *arguments, **options: None)
    with pytest.raises(Failure, match="it is still there"):
        store.remove("agents/one")


def test_an_agent_with_a_guarantee_that_was_stored_whole_is_divided_before_it_is_shared(tmp_path):
    store, key = Store(tmp_path), UNGUESSABLE + KEY
    store.prepare()
    whole = Entry({"weights": np.ones(2), "curve": np.ones(3)}, {"task": "Maze", "seed": 5, "saw": ["a"]})
    store.put(store.folder_of(key), whole)
    folder = store.shareable(key, store.get(key))
    shared = Store(tmp_path / "agents").get(folder.removeprefix("agents/"))
    assert ([*shared.arrays], shared.facts) == (["weights"], {"task": "Maze", "shareable": True})
    assert (store.get(key).arrays.keys(), store.get(folder).facts["seed"]) == (whole.arrays.keys(), 5)
    (naming,) = [name for name, facts in store.facts() if "saw" in facts]
    assert store.folders_of(naming) == [folder, naming]
