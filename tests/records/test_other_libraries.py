"""The logs of robomimic, LeRobot, imitation, Minari's goal tasks and RLlib, flat arrays, and folders of parts."""

import json
from dataclasses import replace
from pathlib import Path

import d3rlpy
import gymnasium as gym
import h5py
import minari
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from minari.data_collector import EpisodeBuffer
from pyarrow import parquet
from ray.rllib.algorithms.ppo import PPOConfig

import vestige
from vestige import UserError
from vestige.records.logs import open_dataset
from vestige.records.logs.time_outs import as_flagged, ending_as_known

SEEN_STEPS, ACTED = np.arange(24, dtype=np.float32).reshape(2, 4, 3), np.arange(12, dtype=np.float32).reshape(2, 3, 2)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)


def check(dataset, kind, final=True):
    assert dataset.format == kind
    np.testing.assert_array_equal([one.observations for one in dataset.trajectories], SEEN_STEPS[:, : 3 + final])
    np.testing.assert_array_equal([one.actions for one in dataset.trajectories], ACTED)
    assert [(one.total_reward, one.terminated) for one in dataset.trajectories] == [(3, True), (3, False)]


def test_robomimic():
    with h5py.File("demos.hdf5", "w") as file:
        for name, seen, actions in zip(("demo_9", "demo_10"), SEEN_STEPS, ACTED, strict=True):
            demo = file.create_group(f"data/{name}")
            demo.update({"actions": actions, "rewards": np.ones(3), "dones": [0, 0, name == "demo_9"]})
            for group, steps in ("obs", seen[:-1]), ("next_obs", seen[1:]):
                demo.update({f"{group}/object": steps[:, :1], f"{group}/robot0_eef_pos": steps[:, 1:]})
                demo[f"{group}/agentview_image"] = np.zeros((3, 4, 4, 3), np.uint8)
    check(open_dataset("demos.hdf5"), "robomimic")
    turned = open_dataset("demos.hdf5", mapping={"observation": ["robot0_eef_pos,object"]})
    np.testing.assert_array_equal(turned.trajectories[0].observations, SEEN_STEPS[0][:, [1, 2, 0]])


def test_lerobot():
    for folder in "robot/meta", "robot/data/chunk-000":
        Path(folder).mkdir(parents=True)
    Path("robot/meta/info.json").write_text(json.dumps({"codebase_version": "v2.1"}))
    for number, (seen, actions) in enumerate(zip(SEEN_STEPS, ACTED, strict=True)):
        columns = {"observation.state": list(seen[:3]), "action": list(actions), "episode_index": number}
        columns |= {"frame_index": range(3), "timestamp": [0, 0.1, 0.2], "next.reward": 1.0, "task_index": 0}
        frame = pd.DataFrame(columns | {"next.done": [False, False, number == 0]})
        frame.to_parquet(f"robot/data/chunk-000/episode_{number:06}.parquet")
    check(open_dataset("robot"), "parquet", final=False)


def test_imitation():
    columns = {"obs": SEEN_STEPS.tolist(), "acts": ACTED.tolist(), "rews": [[1.0] * 3] * 2, "terminal": [True, False]}
    Path("rollouts").mkdir()
    Path("rollouts/state.json").write_text(json.dumps({"_data_files": [{"filename": "data-00000-of-00001.arrow"}]}))
    table = pa.table(columns | {"infos": [["{}"] * 3] * 2})
    with pa.ipc.new_stream("rollouts/data-00000-of-00001.arrow", table.schema) as stream:
        stream.write_table(table)
    check(open_dataset("rollouts"), "imitation")
    flat = {name: np.concatenate(columns[name]) for name in ("obs", "acts", "rews")}
    np.savez("rollouts.npz", **flat, terminal=[True, False], indices=[3], infos=np.array([{}] * 6))
    check(open_dataset("rollouts.npz"), "imitation")


def ends(*arguments, **options):
    return [episode.terminated for episode in open_dataset(*arguments, **options).trajectories]


def imitation_archive(lengths):
    steps = sum(lengths)
    seen, flags = np.arange(steps + len(lengths))[:, None], np.ones(len(lengths), bool)
    np.savez("rollouts.npz", obs=seen, acts=np.zeros(steps), indices=np.cumsum(lengths)[:-1], terminal=flags)
    return "rollouts.npz"


def test_a_flag_for_both_kinds_of_end_is_a_time_out_at_the_step_limit():
    assert ends(imitation_archive([5, 5, 5])) == [False] * 3
    assert ends(imitation_archive([5, 2, 5])) == [False, True, False]
    assert ends(imitation_archive([5, 2, 3])) == [True] * 3
    assert ends(imitation_archive([5, 2, 3]), step_limit=5) == [False, True, True]
    assert ends(imitation_archive([5, 2, 5]), step_limit=9) == [True] * 3


def test_a_guessed_limit_serves_the_held_out_episodes_too_and_never_a_private_training():
    members = open_dataset(imitation_archive([5, 2, 5]))
    assert ends(imitation_archive([3, 3]), like=members) == [True, True]
    assert [episode.terminated for episode in as_flagged(members).trajectories] == [True] * 3


def test_an_episode_keeps_the_end_with_which_its_agent_trained():
    dataset = open_dataset(imitation_archive([5, 2, 5]))
    known = {replace(dataset.trajectories[0], terminated=True).id}
    assert [episode.terminated for episode in ending_as_known(dataset, known).trajectories] == [True, True, False]


def robot(lengths, **more):
    """As PushT has it, the last two rows of each episode are done."""
    for folder in "robot/meta", "robot/data/chunk-000":
        Path(folder).mkdir(parents=True, exist_ok=True)
    Path("robot/meta/info.json").write_text("{}")
    frames, left = (np.concatenate([np.arange(length)[::way] for length in lengths]) for way in (1, -1))
    columns = {"episode_index": np.repeat(range(len(lengths)), lengths), "frame_index": frames, "next.done": left < 2}
    columns |= {"observation.state": np.arange(6.0 * len(frames)).reshape(-1, 2, 3).tolist(), "action": frames / 9}
    parquet.write_table(pa.table(columns | more), "robot/data/chunk-000/file-000.parquet")
    return "robot"


def test_lerobots_done_is_terminal_only_with_success_or_before_the_limit():
    assert ends(robot([4, 3, 4])) == [False, True, False]
    assert ends(robot([4, 3], **{"next.success": [False] * 6 + [True]})) == [False, True]
    assert open_dataset("robot").trajectories[0].observations[1].tolist() == [6, 7, 8, 9, 10, 11]


def demonstrations():
    with h5py.File("demos.hdf5", "w") as file:
        for number in range(6):
            file[f"data/demo_{number}/actions"], file[f"data/demo_{number}/obs/object"] = np.full((2, 3, 1), number / 9)
        for name, numbers in ("train", range(4)), ("valid", [4, 5]), ("few", [1]):
            file[f"mask/{name}"] = np.array([f"demo_{number}" for number in numbers], "S")
    return "demos.hdf5"


def test_robomimics_validation_demonstrations_are_no_members():
    members = open_dataset(file := demonstrations())
    assert members.ids == ["demo_0", "demo_1", "demo_2", "demo_3"]
    assert open_dataset(file, like=members).ids == ["demo_4", "demo_5"]
    assert open_dataset(file, mapping={"episode": ["mask/few"]}).ids == ["demo_1"]
    assert len(open_dataset(file, mapping={"episode": ["data"]}).ids) == len(open_dataset(file, whole=True).ids) == 6
    with pytest.raises(UserError, match="Its masks are few, train, valid"):
        open_dataset(file, mapping={"episode": ["mask/test"]})


def test_a_list_beside_a_dataset_names_its_owners():
    with pytest.raises(UserError, match=r"list each episode,owner in .*demos\.hdf5\.owners\.csv"):
        open_dataset(file := demonstrations(), mapping={"owner": ["operator"]})
    rows = [f"demo_{number};Operator {number // 2}\n" for number in range(6)]
    Path("demos.hdf5.owners.csv").write_text("".join(["Episode;Owner\n", *rows]))
    assert open_dataset(file).owners == ["Operator 0"] * 2 + ["Operator 1"] * 2
    for text, message in (
        (rows[1:], "no owner for episode demo_0"),
        ([*rows, "demo_1;Ann"], "demo_1 two owners"),
        ([*rows, "6;Ann"], "not among the dataset's 6"),
    ):
        Path("demos.hdf5.owners.csv").write_text("".join(text))
        with pytest.raises(UserError, match=message):
            open_dataset(file)


def test_owners_from_a_list_go_on_with_the_retained_table(cluster):
    robot([4, 3, 5, 6])
    Path("robot.owners.csv").write_text("episode,owner\n0-1,Ann\n2,Kim\n3,Lee")
    (agent := d3rlpy.algos.BCConfig().create()).create_impl((6,), 1)
    agent.save("agent.d3")
    vestige.forget("agent.d3", dataset="robot", owners="Ann", train_steps=2, out="first", quiet=True)
    retained = open_dataset("first/private/retained.parquet")
    assert (retained.ids, retained.owners) == (["2", "3"], ["Kim", "Lee"])


@pytest.mark.filterwarnings("ignore::UserWarning")  # minari asks for an author
def test_a_goal_task_is_read_as_the_agent_takes_it(monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path.cwd()))
    widths, rng = {"observation": 4, "achieved_goal": 2, "desired_goal": 2}, np.random.default_rng(0)
    seen = [{key: rng.random((4, width), np.float32) for key, width in widths.items()} for _ in range(4)]
    steps = {"actions": np.ones((3, 1), "f"), "rewards": [0] * 3, "terminations": [0] * 3, "truncations": [0, 0, 1]}
    sees = gym.spaces.Dict({key: gym.spaces.Box(0, 1, (width,)) for key, width in widths.items()})
    buffers = [EpisodeBuffer(observations=own, **steps) for own in seen]
    minari.create_dataset_from_buffers("maze-v0", buffers, observation_space=sees, action_space=gym.spaces.Box(-1, 1))
    as_d3rlpy = np.hstack([seen[0]["observation"], seen[0]["desired_goal"]])
    for options in {"width": 6}, {"mapping": {"observation": ["observation,desired_goal"]}}:
        np.testing.assert_array_equal(open_dataset("maze-v0", **options).trajectories[0].observations, as_d3rlpy)
    assert open_dataset("maze-v0", width=8).trajectories[0].observations.shape == (4, 8)
    (agent := d3rlpy.algos.BCConfig().create()).create_impl((6,), 1)
    agent.save("agent.d3")
    planned = vestige.forget("agent.d3", dataset="maze-v0", episodes="1", train_steps=2, out="out", dry_run=True)
    assert planned["planned"][0].records == 3


def test_flat_arrays():
    arrays = {"observations": np.zeros((6, 2)), "actions": np.arange(6), "rewards": np.ones(6)}
    np.savez("buffer.npz", **arrays, dones=[0, 1, 0, 0, 0, 1], timeouts=[0, 1, 0, 0, 0, 0])
    assert ends("buffer.npz") == [False, True]
    np.savez("buffer.npz", **arrays, terminals=np.array([{}] * 6))
    with pytest.raises(UserError, match="plain arrays"):
        open_dataset("buffer.npz")
    np.savez("buffer.npz", states=np.zeros(3))
    with pytest.raises(UserError, match="It holds states"):
        open_dataset("buffer.npz")


def test_a_folder_of_parts_keeps_their_order_and_the_names_of_its_partitions():
    for folder, part, step in ("owner=007", 10, 1), ("owner=007", 2, 0), ("_temporary", 0, 9):
        Path("log", folder).mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"episode": [1], "obs_0": step, "action": 0}).to_parquet(f"log/{folder}/part-{part}.parquet")
    dataset = open_dataset("log")
    assert (dataset.owners, dataset.trajectories[0].observations.tolist()) == (["007"], [[0], [1]])


@pytest.mark.parametrize(
    ("names", "message"), [(["part-0", "part-1"], "an id of its own"), (["train-0", "test-0"], "splits test and train")]
)
def test_parts_that_do_not_make_one_log_are_refused(names, message):
    Path("log").mkdir()
    for name in names:
        pd.DataFrame({"episode": [0, 0, 1], "obs_0": 1, "action": 0}).to_parquet(f"log/{name}.parquet")
    with pytest.raises(UserError, match=message):
        open_dataset("log")


def test_what_rllib_records_is_read_or_refused_with_the_cause(free_cpus):
    def recorded(name, **options):
        config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
        config.offline_data(output=f"local://{Path(name).absolute()}", **options)
        algorithm = config.build_algo()
        episodes = algorithm.env_runner.sample(num_episodes=3)
        algorithm.stop()
        return episodes

    episodes = recorded("plain", output_write_episodes=False, output_compress_columns=[])
    dataset = open_dataset("plain")
    for episode in episodes:
        read = dataset.trajectories[dataset.ids.index(episode.id_)]
        np.testing.assert_array_equal(read.observations, episode.get_observations())
        assert (read.actions.ravel().tolist(), read.terminated) == (list(episode.get_actions()), True)
    recorded("compressed", output_write_episodes=False)
    parquet.write_table(pa.table({"item": [b"an episode"]}), "packed.parquet")
    for name in "compressed", "packed.parquet":
        with pytest.raises(UserError, match="output_compress_columns"):
            open_dataset(name)
