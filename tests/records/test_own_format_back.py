"""The retained dataset is the user's dataset less the episodes, and holds nothing of those."""

import json
import shutil
from pathlib import Path

import av
import d3rlpy
import h5py
import minari
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

import vestige
from vestige.records.logs import open_dataset
from vestige.records.logs.videos import copy_spans

LENGTHS, FPS, PLANTED = [4, 6, 2, 4], 10, np.float32(987.25)
RNG = np.random.default_rng(0)
SEEN = [RNG.normal(size=(length + 1, 3)).astype(np.float32) for length in LENGTHS]
ACTED = [RNG.uniform(-1, 1, (length, 2)).astype(np.float32) for length in LENGTHS]
SEEN[1][0, 0] = PLANTED
KEPT = [0, 2, 3]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


def pictures(episode, count):
    return np.full((count, 32, 32, 3), 40 + 50 * episode, np.uint8)


def without_the_second(source):
    dataset = open_dataset(source)
    place = Path(f"retained{dataset.suffix}")
    dataset.write_part(place, [number in KEPT for number in range(4)])
    assert [own.id for own in open_dataset(place).trajectories] == [dataset.trajectories[n].id for n in KEPT]
    files = [file for file in (place, *place.rglob("*")) if file.is_file()]
    assert not [file for file in files if PLANTED.tobytes() in (content := file.read_bytes()) or b"987.25" in content]
    return place


def in_minari(**options):
    buffers = [
        EpisodeBuffer(
            observations=seen,
            actions=actions,
            rewards=np.ones(len(actions)),
            terminations=np.arange(len(actions)) == len(actions) - 1,
            truncations=np.zeros(len(actions), bool),
            infos={"camera": pictures(number, len(seen))},
        )
        for number, (seen, actions) in enumerate(zip(SEEN, ACTED, strict=True))
    ]
    own = {"observation_space": spaces.Box(-999, 999, (3,)), "action_space": spaces.Box(-1, 1, (2,))}
    minari.create_dataset_from_buffers("lab/logs-v0", buffers, author="The lab", **own, **options)
    return "lab/logs-v0"


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_minari_opens_it_with_its_infos(data_format):
    retained = minari.MinariDataset(without_the_second(in_minari(data_format=data_format)) / "data")
    assert (retained.total_episodes, retained.total_steps, retained.storage.metadata["author"]) == (3, 10, {"The lab"})
    for number, (episode, before) in enumerate(zip(retained, KEPT, strict=True)):
        assert episode.id == number
        np.testing.assert_array_equal(episode.infos["camera"], pictures(before, LENGTHS[before] + 1))


def test_robomimic_keeps_its_pictures_masks_and_settings():
    with h5py.File("demos.hdf5", "w") as file:
        for number, (seen, actions) in enumerate(zip(SEEN, ACTED, strict=True)):
            demo = file.create_group(f"data/demo_{number}")
            demo.update(
                {"actions": actions, "obs/object": seen[:-1], "obs/agentview_image": pictures(number, len(actions))}
            )
            demo.attrs["num_samples"] = len(actions)
        file["data"].attrs.update({"env_args": "{}", "total": sum(LENGTHS)})
        file["mask/better"] = np.array(["demo_1", "demo_2"], "S")
    with h5py.File(without_the_second("demos.hdf5")) as file:
        assert ([*file["data"]], dict(file["data"].attrs)) == (
            ["demo_0", "demo_2", "demo_3"],
            {"env_args": "{}", "total": 10},
        )
        assert (file["mask/better"][()].tolist(), file["data/demo_2"].attrs["num_samples"]) == ([b"demo_2"], 2)
        np.testing.assert_array_equal(file["data/demo_3/obs/agentview_image"], pictures(3, 4))


@pytest.mark.parametrize("name", ["flat.h5", "flat.npz"])
def test_flat_arrays_keep_their_other_fields(name):
    episode = np.repeat(range(4), LENGTHS)
    arrays = {"observations": np.concatenate([seen[:-1] for seen in SEEN]), "actions": np.concatenate(ACTED)}
    arrays |= {"rewards": 1.0 * episode, "terminals": np.diff(episode, append=9) > 0, "qpos": 10 * episode}
    arrays |= {"names": np.array([b"Ann", b"Bob", b"Cy", b"Di"]), "odd": np.full(7, PLANTED), "version": 3}
    if name.endswith("npz"):
        np.savez(name, **arrays)
    else:
        with h5py.File(name, "w") as file:
            file.update(arrays)
    with (np.load if name.endswith("npz") else h5py.File)(without_the_second(name)) as retained:
        assert retained["qpos"][()].tolist() == [0] * 4 + [20] * 2 + [30] * 4
        assert (retained["names"][()].tolist(), "odd" in retained, retained["version"][()]) == (
            [b"Ann", b"Cy", b"Di"],
            False,
            3,
        )


def test_imitation_keeps_its_infos():
    columns = {"obs": [own.tolist() for own in SEEN], "acts": [own.tolist() for own in ACTED], "terminal": [False] * 4}
    table = pa.table(columns | {"infos": [[f"note {number}"] * length for number, length in enumerate(LENGTHS)]})
    Path("rollouts").mkdir()
    Path("rollouts/state.json").write_text(json.dumps({"_data_files": [{"filename": "data.arrow"}]}))
    with pa.ipc.new_stream("rollouts/data.arrow", table.schema) as stream:
        stream.write_table(table)
    with pa.ipc.open_stream(without_the_second("rollouts") / "data.arrow") as retained:
        assert retained.read_all() == table.take(KEPT)


def write_video(path, frames, key_frames_every=2):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as file:
        options = {"g": str(key_frames_every), "bf": "0", "sc_threshold": "0"}
        stream = file.add_stream("libx264", FPS, options, width=32, height=32, pix_fmt="yuv420p")
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        file.mux(stream.encode())


def episodes_shown(path):
    with av.open(str(path)) as file:
        return [round((frame.to_ndarray(format="rgb24").mean() - 40) / 50) for frame in file.decode()]


ALL_PICTURES = np.concatenate([pictures(*own) for own in enumerate(LENGTHS)])


@pytest.mark.parametrize("key_frames_every", [2, 7])
def test_a_video_loses_the_frames_whether_or_not_the_cuts_fall_on_key_frames(key_frames_every):
    write_video(Path("old.mp4"), ALL_PICTURES, key_frames_every)
    assert copy_spans(Path("old.mp4"), Path("new.mp4"), [(0, 0.4), (1, 1.2), (1.2, 1.6)]) == [
        (0, 0.4),
        (0.4, 0.6),
        (0.6, 1),
    ]
    assert episodes_shown("new.mp4") == [0] * 4 + [2] * 2 + [3] * 4


def in_lerobot(version):
    frames = pd.DataFrame(
        {"observation.state": [*np.concatenate([seen[:-1] for seen in SEEN])], "action": [*np.concatenate(ACTED)]}
    )
    frames = frames.assign(episode_index=np.repeat(range(4), LENGTHS), index=frames.index, task_index=0)
    frames["frame_index"] = frames.groupby("episode_index").cumcount()
    stats = [
        {name: getattr(seen[:-1], name)(0).tolist() for name in ("min", "max", "mean", "std")}
        | {"count": [len(seen) - 1]}
        for seen in SEEN
    ]
    rows, ends = (
        [{"episode_index": number, "length": length} for number, length in enumerate(LENGTHS)],
        np.cumsum(LENGTHS),
    )
    info = {
        "codebase_version": version,
        "chunks_size": 1000,
        "splits": {"train": "0:4"},
        "features": {"cam": {"dtype": "video"}},
    }
    for folder in "robot/data/chunk-000", "robot/meta":
        Path(folder).mkdir(parents=True)
    if version == "v2.1":
        info |= {"data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"}
        info |= {"video_path": "videos/{video_key}/episode_{episode_index:06d}.mp4"}
        for number, own in frames.groupby("episode_index"):
            own.to_parquet(f"robot/data/chunk-000/episode_{number:06}.parquet", index=False)
            write_video(Path(f"robot/videos/cam/episode_{number:06}.mp4"), pictures(number, len(own)))
        with_stats = [row | {"stats": {"observation.state": own}} for row, own in zip(rows, stats, strict=True)]
        for name, lines in ("episodes", rows), ("episodes_stats", with_stats):
            Path(f"robot/meta/{name}.jsonl").write_text("\n".join(map(json.dumps, lines)))
    else:
        info |= {"video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"}
        frames.to_parquet("robot/data/chunk-000/file-000.parquet", index=False)
        write_video(Path("robot/videos/cam/chunk-000/file-000.mp4"), ALL_PICTURES)
        listed = pd.DataFrame(rows).assign(dataset_from_index=ends - LENGTHS, dataset_to_index=ends)
        places = {
            "chunk_index": 0,
            "file_index": 0,
            "from_timestamp": (ends - LENGTHS) / FPS,
            "to_timestamp": ends / FPS,
        }
        listed = listed.assign(**{f"videos/cam/{name}": own for name, own in places.items()})
        Path("robot/meta/episodes/chunk-000").mkdir(parents=True)
        listed.join(pd.DataFrame(stats).add_prefix("stats/observation.state/")).to_parquet(
            "robot/meta/episodes/chunk-000/file-000.parquet"
        )
    Path("robot/meta/stats.json").write_text(json.dumps({"observation.state": {"max": [float(PLANTED)]}}))
    Path("robot/meta/info.json").write_text(json.dumps(info))
    return "robot"


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_lerobot_counts_again_and_its_statistics_and_videos_forget(version):
    retained = without_the_second(in_lerobot(version))
    frames = pd.read_parquet(retained / "data")
    assert (frames["index"].tolist(), frames.episode_index.unique().tolist()) == ([*range(10)], [0, 1, 2])
    info, stats = (json.loads((retained / f"meta/{name}.json").read_text()) for name in ("info", "stats"))
    assert (info["total_episodes"], info["total_frames"], info["splits"]) == (3, 10, {"train": "0:3"})
    for name in "min", "max", "mean", "std":
        expected = getattr(np.stack(frames["observation.state"]), name)(0)
        np.testing.assert_allclose(stats["observation.state"][name], expected, atol=1e-6)
    shown = [episode for file in sorted(retained.rglob("*.mp4")) for episode in episodes_shown(file)]
    assert shown == [0] * 4 + [2] * 2 + [3] * 4


def test_ids_outlast_the_new_numbers_and_purge_leaves_nothing_of_an_earlier_folder(cluster):
    (agent := d3rlpy.algos.BCConfig().create()).create_impl((3,), 2)
    agent.save("agent.d3")
    how = {"train_steps": 2, "expected_error": 1e9, "quiet": True}
    first = vestige.forget("agent.d3", dataset=in_minari(), episodes="0", out="first", **how)["outputs"]["retained"]
    vestige.forget("first", dataset=f"first/{first}", episodes="1", out="second", **how)
    retained = open_dataset("second/private/retained")
    assert (retained.format, retained.ids, [*map(len, retained.trajectories)]) == ("minari", ["2", "3"], [2, 4])
    assert vestige.purge("second", delete=True)["yours"] == [
        str(Path(name).resolve()) for name in ("agent.d3", "lab/logs-v0/data")
    ]
    assert {path.name for path in Path("first/private").iterdir()} == {"ledger.json", "config.json"}
    assert open_dataset("second/private/retained").ids == ["2", "3"]


def test_purge_never_takes_a_part_of_the_users_dataset_for_its_own_copy(cluster):
    (agent := d3rlpy.algos.BCConfig().create()).create_impl((3,), 2)
    agent.save("agent.d3")
    how = {"train_steps": 2, "expected_error": 1e9, "quiet": True}
    vestige.forget("agent.d3", dataset=in_lerobot("v2.1"), episodes="1", out="first", **how)
    vestige.forget("first", dataset="first/private/retained", episodes="2", out="second", **how)
    before = sorted(Path("robot").rglob("*"))
    shutil.rmtree("first")
    vestige.purge("second", delete=True, confirm_gone=True)
    assert sorted(Path("robot").rglob("*")) == before
