"""Each format as its real library writes it. D4RL's own writer is h5py, column by column."""

import json
import re
import shutil

import d3rlpy
import gymnasium
import h5py
import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from scipy.spatial.distance import cdist

import vestige
from vestige import UserError
from vestige.agents.behaviours import TASKS
from vestige.records.logs import dataset, open_dataset
from vestige.records.tasks import offline_task
from vestige.workflows.collection import collect

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # minari asks for an author
LENGTHS, TERMINATED = [5, 3, 1, 4] * 3, [True, False, True, False] * 3  # over ten, so episode_10 sorts before _2
RNG = np.random.default_rng(0)
EPISODES = [(RNG.normal(size=(n + 1, 3)), RNG.uniform(-1, 1, (n, 2)), RNG.normal(size=n)) for n in LENGTHS]


def columns():
    ends, rows = np.cumsum(LENGTHS) - 1, np.arange(sum(LENGTHS))
    return {
        "observations": np.concatenate([seen[:-1] for seen, _, _ in EPISODES]),
        "actions": np.concatenate([actions for _, actions, _ in EPISODES]),
        "rewards": np.concatenate([rewards for _, _, rewards in EPISODES]),
        "terminals": np.isin(rows, ends[TERMINATED]),
        "timeouts": np.isin(rows, ends[~np.array(TERMINATED)]),
    }


FOLLOWING = np.concatenate([seen[1:] for seen, _, _ in EPISODES])


def d4rl(folder, **changes):
    with h5py.File(folder / "flat.hdf5", "w") as file:
        for name, column in (columns() | changes).items():
            if column is not None:
                file.create_dataset(name, data=column, compression="gzip")
        file["metadata/algorithm"] = "SAC"
    return folder / "flat.hdf5"


def by_d3rlpy(folder, **changes):
    with (folder / "buffer.h5").open("w+b") as file:
        d3rlpy.dataset.MDPDataset(**(columns() | changes)).dump(file)
    return folder / "buffer.h5"


def by_minari(folder, episodes=EPISODES, observation_space=None, **options):
    buffers = []
    for (seen, actions, rewards), terminated in zip(episodes, TERMINATED, strict=False):
        last = np.arange(len(rewards)) == len(rewards) - 1  # every episode is flagged truncated too
        arrays = {"observations": seen, "actions": actions, "rewards": rewards}
        buffers.append(EpisodeBuffer(**arrays, terminations=last & terminated, truncations=last))
    minari.create_dataset_from_buffers(
        "lab/logs-v0",
        buffers,
        observation_space=observation_space or spaces.Box(-9, 9, (3,), float),
        action_space=spaces.Box(-1, 1, (2,), float),
        **options,
    )
    return folder / "lab/logs-v0"


@pytest.fixture(autouse=True)
def minari_root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


WRITERS = {
    "d4rl": d4rl,
    "d4rl with next observations": lambda folder: d4rl(folder, next_observations=FOLLOWING),
    "both flags on one row": lambda folder: d4rl(folder, timeouts=columns()["terminals"] | columns()["timeouts"]),
    "an unfinished last episode": lambda folder: d4rl(folder, timeouts=np.append(columns()["timeouts"][:-1], False)),
    "columns": lambda folder: d4rl(folder, **{n: 1.0 * columns()[n][:, None] for n in ("rewards", "terminals")}),
    "no timeouts": lambda folder: d4rl(folder, timeouts=None, next_observations=FOLLOWING),
    "d3rlpy 1.x": lambda f: d4rl(f, timeouts=None, episode_terminals=columns()["terminals"] | columns()["timeouts"]),
    "d3rlpy": by_d3rlpy,
    "d3rlpy with tuples": lambda folder: by_d3rlpy(folder, observations=np.split(columns()["observations"], [1], 1)),
    "minari": by_minari,
    "minari by id": lambda folder: by_minari(folder) and "lab/logs-v0",
    "minari's file": lambda folder: by_minari(folder) / "data/main_data.hdf5",
    "minari in arrow": lambda folder: by_minari(folder, data_format="arrow"),
    "minari with a dict": lambda folder: by_minari(
        folder,
        [({"b": seen[:, 1:], "a": seen[:, :1], "say": ["go"] * len(seen)}, *rest) for seen, *rest in EPISODES],
        spaces.Dict(a=spaces.Box(-9, 9, (1,), float), b=spaces.Box(-9, 9, (2,), float), say=spaces.Text(9)),
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_every_format_gives_the_same_trajectories_and_ids(tmp_path, writer):
    expected = [one.id for one in open_dataset(d4rl(tmp_path)).trajectories]
    opened = open_dataset(WRITERS[writer](tmp_path))
    assert [one.id for one in opened.trajectories] == expected
    assert [one.terminated for one in opened.trajectories] == TERMINATED
    whole = writer.startswith(("minari", "d4rl with", "no timeouts"))
    for one, (seen, actions, rewards) in zip(opened.trajectories, EPISODES, strict=True):
        np.testing.assert_array_equal(one.observations, np.float32(seen if whole else seen[:-1]))
        np.testing.assert_array_equal(one.actions, np.float32(actions))
        np.testing.assert_array_equal(one.rewards, np.float32(rewards))
        assert one.transitions == len(actions) - (not whole and not one.terminated)
    summary = opened.summary()
    assert [summary[key] for key in ("episodes", "steps", "terminated", "duplicates")] == [12, 39, 6, 0]
    assert any("unfinished" in note for note in summary["notes"]) == (
        writer in ("an unfinished last episode", "no timeouts")
    )


def test_a_file_without_time_outs_is_cut_at_the_step_limit(tmp_path):
    path = d4rl(tmp_path, timeouts=None, terminals=np.arange(39) == 11)
    assert [len(one) for one in open_dataset(path, step_limit=10).trajectories] == [10, 2, 10, 10, 7]
    assert "runs into the next" in vestige.dataset_info(path)["notes"][0]


def test_equal_episodes_count_in_the_file_but_are_one_record(tmp_path):
    opened = open_dataset(d4rl(tmp_path, **{name: np.concatenate([c, c[:8]]) for name, c in columns().items()}))
    assert (opened.summary()["episodes"], opened.summary()["duplicates"], len(opened.distinct)) == (14, 2, 12)


def spoilt(name, row, value):
    column = columns()[name].astype(float)
    column[row] = value
    return {name: column}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (spoilt("observations", 6, np.nan), "episode 1: observations holds nan at step 1"),
        (spoilt("rewards", 9, np.inf), "episode 3: rewards holds inf at step 0"),
        (spoilt("actions", 0, 1e300), "episode 0: actions holds 1e+300 at step 0"),
        (spoilt("terminals", 2, np.nan), "terminals holds nan in row 2"),
        ({"rewards": np.zeros(38)}, "rewards has the shape (38,), but there are 39 actions"),
        ({"rewards": np.zeros((39, 2))}, "episode 0: it has 5 actions, but rewards of shape (5, 2)"),
        ({"next_observations": np.zeros((39, 2))}, "next_observations has the shape (39, 2)"),
        ({"terminals": None}, "the field terminals is missing"),
        ({"actions": np.array([b"left"] * 39)}, "episode 0: actions should hold a row of numbers"),
        ({name: column[:0] for name, column in columns().items()}, "it holds no episodes"),
    ],
)
def test_a_bad_column_is_named(tmp_path, changes, message):
    with pytest.raises(UserError, match=re.escape(f"flat.hdf5: {message}")):
        open_dataset(d4rl(tmp_path, **changes))


@pytest.mark.parametrize(
    ("writer", "field", "content", "message"),
    [
        (by_d3rlpy, "observations_3", np.zeros((9, 3)), "episode 3: 4 actions need 4 or 5 observations, not 9"),
        (by_d3rlpy, "observations_3", np.zeros((4, 7)), "episode 3: observations have the shape (7,)"),
        (by_d3rlpy, "actions_11", None, "the field actions_11 is missing"),
        (by_minari, "episode_10/rewards", np.zeros(6), "episode 10: it has 1 actions, but rewards of shape (6,)"),
        (by_minari, "episode_4", None, "cannot read episode 4"),
    ],
)
def test_a_ragged_or_missing_episode_is_named(tmp_path, writer, field, content, message):
    path = writer(tmp_path)
    with h5py.File(path / "data/main_data.hdf5" if path.is_dir() else path, "a") as file:
        del file[field]
        if content is not None:
            file[field] = content
    with pytest.raises(UserError, match=re.escape(message)):
        open_dataset(path)


@pytest.mark.parametrize("writer", [d4rl, by_d3rlpy, by_minari])
def test_a_truncated_or_oversized_file_is_refused(tmp_path, monkeypatch, writer):
    path = writer(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(UserError, match="over the limit of 100"):
        patch.setattr(dataset, "MAX_NUMBERS", 100)
        open_dataset(path)
    file = path / "data/main_data.hdf5" if path.is_dir() else path
    file.write_bytes(file.read_bytes()[:-700])
    with pytest.raises(UserError, match="truncated file"):
        open_dataset(path)


def test_a_dataset_is_never_downloaded_and_never_runs_its_entry_point(tmp_path):
    with pytest.raises(UserError, match="downloads none"):
        open_dataset("mujoco/hopper/medium-v0")
    file, victim = by_minari(tmp_path) / "data/metadata.json", tmp_path / "made"
    spec = json.loads(gymnasium.spec("CartPole-v1").to_json()) | {"entry_point": "os:mkdir"}
    metadata = json.loads(file.read_text()) | {"env_spec": json.dumps(spec | {"kwargs": {"path": str(victim)}})}
    del metadata["action_space"]
    file.write_text(json.dumps(metadata))
    with pytest.raises(UserError, match="has no action_space"):
        open_dataset("lab/logs-v0")
    assert not victim.exists()


@pytest.mark.parametrize("name", TASKS)
def test_the_shipped_policies_run_forwards(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    played = collect(offline_task(name, 300), range(4), noise=0.2, seed=0)
    speed = 5 if name.startswith("Hopper") else 8
    assert np.mean([one.observations[:, speed].mean() for one in played]) > 1  # metres a second
    assert np.mean([len(one) for one in played]) > 200
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", TASKS)
def test_the_second_policy_runs_forwards_through_states_of_its_own(name):
    first, second = (collect(offline_task(name, 150), range(8), 0.2, 0, second) for second in (False, True))
    assert np.mean([episode.observations[:, 5 if name.startswith("Hopper") else 8].mean() for episode in second]) > 0.5
    known, same, other = (
        np.vstack([episode.observations for episode in part]) for part in (first[:4], first[4:], second)
    )
    near, far = (np.median(cdist(states, known, "seuclidean", V=known.var(0)).min(1)) for states in (same, other))
    assert far > 2 * near


def test_minari_reads_a_collection_and_its_environment_repeats_it(tmp_path):
    about = vestige.collect_dataset("hopper", 3, out=tmp_path / "hops-v0", step_limit=30, seed=4)
    loaded = minari.load_dataset("hops-v0")
    assert (about["episodes"], about["steps"], about["task"]) == (3, loaded.total_steps, "Hopper-v5")
    env, episode = loaded.recover_environment(), loaded[1]
    env.reset()
    env.unwrapped.set_state(np.append(0, episode.observations[0, :5]), episode.observations[0, 5:])
    after, reward, *_ = env.step(episode.actions[0])
    np.testing.assert_allclose([*after, reward], [*episode.observations[1], episode.rewards[0]], atol=1e-4)
    assert episode.truncations.tolist() == [False] * 29 + [True]

    with pytest.raises(UserError, match="never overwritten"):
        vestige.collect_dataset("hopper", 1, out=tmp_path / "hops-v0")
    shutil.move(tmp_path / "hops-v0", tmp_path / "first")
    vestige.collect_dataset("Hopper-v5", 4, out=tmp_path / "longer", step_limit=30, seed=4)
    first, longer = ([one.id for one in open_dataset(tmp_path / name).trajectories] for name in ("first", "longer"))
    assert first == longer[:3]
    assert len(set(longer)) == 4
