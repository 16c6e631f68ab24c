"""Deletion requests from end to end, in a log with too few owners for a trial on stand-ins."""

import hashlib
import json
import re
import shutil
from contextlib import chdir
from pathlib import Path

import d3rlpy
import numpy as np
import pandas as pd
import pytest
from d3rlpy.dataset import Episode
from typer.testing import CliRunner

import vestige
from cases import python_in
from offline_cases import weights
from vestige import UserError
from vestige.agents.d3rlpy import algos, d3_files
from vestige.cli import app
from vestige.records.logs import open_dataset
from vestige.runtime.store import Store

COMMANDS = [
    "forget agent.d3 --dataset log.csv --owner user-3 --method shrink-perturb --references 5 --out first",
    "forget first/agent.d3 --dataset first/private/retained.csv --episodes 4,17 --out second",
    "purge second/agent.d3 --delete",
    "shard second/agent.d3 --dataset second/private/retained.csv --shards 3 --out sharded",
    "forget sharded --dataset second/private/retained.csv --owner user-5 --out third",
]


def write_log(name="log.csv", who="user", seed=0):
    rng = np.random.default_rng(seed)
    seen = rng.normal(size=(60, 20, 16)).astype("float32")  # 60 episodes of 20 steps
    actions = np.tanh(seen[..., :2] + rng.normal(0, 0.5, (60, 20, 2))).astype("float32")
    episode, last = np.repeat(np.arange(60), 20), np.tile(np.arange(20) == 19, 60)
    log = pd.DataFrame(
        np.dstack([seen, actions]).reshape(-1, 18), columns=[f"obs_{n}" for n in range(16)] + ["act_0", "act_1"]
    )
    log = log.assign(episode=episode, owner=[f"{who}-{n % 12}" for n in episode], reward=1.0, terminal=last)
    log.to_csv(name, index=False)
    return seen, actions, last


def train(seen, actions, last):
    data = d3rlpy.dataset.MDPDataset(seen.reshape(-1, 16), actions.reshape(-1, 2), np.ones(1200), last)
    small = d3rlpy.models.VectorEncoderFactory([64, 64])
    agent = d3rlpy.algos.TD3PlusBCConfig(
        actor_encoder_factory=small, critic_encoder_factory=small, actor_learning_rate=0.01, alpha=0.1
    ).create()
    agent.fit(data, n_steps=600, n_steps_per_epoch=600)
    agent.save("agent.d3")


@pytest.fixture(scope="module")
def after_the_first_request(cluster, tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("guide")):
        d3rlpy.seed(0)
        train(*write_log())
        inputs = digests("agent.d3", "log.csv")
        CliRunner().invoke(app, COMMANDS[0], catch_exceptions=False)
        assert digests("agent.d3", "log.csv") == inputs
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(after_the_first_request, tmp_path, monkeypatch):
    shutil.copytree(after_the_first_request, tmp_path, dirs_exist_ok=True)
    ledger = tmp_path / "first/private/ledger.json"
    ledger.write_text(ledger.read_text().replace(str(after_the_first_request), str(tmp_path)))
    monkeypatch.chdir(tmp_path)


def digests(*names):
    return [hashlib.sha256(Path(name).read_bytes()).hexdigest() for name in names]


def results_in(folder):
    return json.loads(Path(folder, "results.json").read_text())


def forget(agent="first/agent.d3", dataset="first/private/retained.csv", out="next", **options):
    return vestige.forget(agent, dataset=dataset, out=out, quiet=True, **options)


def verify(unlearned, **options):
    given = {"original": "agent.d3", "dataset": "log.csv", "owners": "user-3", "references": 5, "out": "verified"}
    return vestige.verify(unlearned, quiet=True, **given | options)


def test_the_record_holds_the_hashes_and_names_nobody():
    results = results_in("first")
    files = "agent.d3", "log.csv", "first/agent.d3", "first/private/retained.csv"
    assert [results["hashes"][name] for name in ("original", "dataset", "unlearned", "retained")] == digests(*files)
    assert (results["config"]["method"], results["training"]) == (
        "shrink-perturb",
        {"steps": 600, "source": "the optimiser's state"},
    )
    assert (results["verdict"] in ("inconclusive", "still-detectable"), results["reach"]["not-detectable"]) == (
        True,
        False,
    )
    assert results["audit"]["original"]["views"]["action"]["detected"]
    page = Path("first/report.html").read_text()
    assert all(
        part in page for part in ("What would settle it", "does not measure return", "does not name its dataset")
    )
    hashes = [row["sha256"][:12] for row in results_in("first/private")["removed"]]
    public = b"".join(path.read_bytes() for path in Path("first").iterdir() if path.is_file())
    assert (len(hashes), [word for word in ["user-", "log.csv", *hashes] if word.encode() in public]) == (5, [])
    log = pd.read_csv("log.csv")
    assert pd.read_csv("first/private/retained.csv").equals(log[log.owner != "user-3"].reset_index(drop=True))
    assert {path.stat().st_mode & 0o077 for path in Path("first").glob("private/*")} == {0}


def test_later_requests_the_purge_and_a_sharded_agent():
    _, second, purge, shard, third = COMMANDS
    CliRunner().invoke(app, second, catch_exceptions=False)
    assert (results_in("second")["verdict"], results_in("second")["training"]["steps"]) == ("exact", 600)
    assert {4, 17, 3}.isdisjoint(pd.read_csv("second/private/retained.csv").episode)
    assert (
        verify(
            "second/agent.d3", original="first/agent.d3", dataset="first/private/retained.csv", owners=[], episodes=[4]
        )["verdict"]
        == "exact"
    )

    listed = vestige.purge("second")
    assert [Path(name).relative_to(Path.cwd()).as_posix() for name in listed["files"] + listed["yours"]] == [
        "first/agent.d3",
        *(f"first/private/{name}" for name in ("report.html", "results.json", "retained.csv")),
        *(f"second/private/{name}" for name in ("report.html", "results.json")),
        *(f"verified/private/{name}" for name in ("config.json", "report.html", "results.json")),
        "agent.d3",
        "log.csv",
    ]
    assert all(Path(name).exists() for names in listed.values() for name in names)
    CliRunner().invoke(app, purge, catch_exceptions=False)
    assert vestige.purge("second") == {"files": [], "entries": [], "yours": listed["yours"], "missing": []}
    left = [facts["saw"] for _, facts in Store("vestige-store").facts()]
    kept = {one.id for one in open_dataset("second/private/retained.csv").trajectories}
    assert (len(listed["entries"]) > 3, bool(left), all(map(kept.issuperset, left))) == (True, True, True)

    plans = [
        vestige.train_sharded("second", dataset=log, out="never", dry_run=True, quiet=True)
        for log in ("log.csv", "second/private/retained.csv")
    ]
    assert plans[0] == plans[1]  # those who left stay out
    for command in shard, third:
        CliRunner().invoke(app, command, catch_exceptions=False)
    assert forget("third", "third/private/retained.csv", owners="user-3")["status"] == "already removed"
    changed = [path.name for path in Path("sharded").glob("*.d3") if digests(path) != digests(f"third/{path.name}")]
    assert (len(changed), results_in("third")["verdict"], results_in("third")["agents"]["trained"]) == (1, "exact", 1)
    vestige.train_sharded(
        "agent.d3", dataset="third/private/retained.csv", out="never", shards=3, store="other", quiet=True
    )
    seen = np.random.default_rng(0).normal(size=(5, 16))
    members = [d3rlpy.load_learnable(str(path)).predict(seen) for path in Path("never").glob("*.d3")]
    np.testing.assert_allclose(vestige.load_agent("third").predict(seen), np.mean(members, 0), atol=1e-6)


def test_a_repeat_is_already_removed_and_writes_nothing():
    before, already = (
        digests("first/agent.d3"),
        {"status": "already removed", "verdict": results_in("first")["verdict"]},
    )
    for options in {"owners": "USER-3"}, {"episodes": "3,15"}, {"owners": "user-3", "dataset": "log.csv"}:
        assert forget(**options) == already
    assert forget("agent.d3", "log.csv", "first", owners="user-3") == already
    assert (digests("first/agent.d3"), Path("next").exists()) == (before, False)
    assert forget(owners="user-3", method="retrain")["verdict"] == "exact"
    assert vestige.purge("next")["files"][0] == str(Path("first/agent.d3").absolute())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "name what to remove"),
        ({"owners": ["user-1", "user-99"]}, "no owner 'user-99'"),
        ({"episodes": "1,58-61"}, "no episode 60"),
        ({"episodes": "1,x"}, "'x' is not the id of an episode"),
        ({"episodes": "requests.txt"}, "no such file"),
        ({"episodes": "0-59"}, "leaves no episode"),
        ({"episodes": "5", "dataset": "renumbered.csv"}, "not the one that the ledger knows"),
        ({"owners": "user-1", "dataset": "renumbered.csv"}, "not the one that the ledger knows"),
        ({"episodes": "whose.csv"}, "gives episode 5 to user-1"),
        ({"episodes": "5", "agent": "agent.d3", "ledger": "first/private/ledger.json"}, "use the agent that it gave"),
        ({"episodes": "5", "dataset": "narrow.csv"}, "have the shape (15,)"),
        ({"episodes": "5", "agent": "moved.d3", "store": "another"}, "ledger is not beside it"),
        ({"episodes": "5", "out": "first"}, "never overwritten"),
        ({"episodes": "5", "method": "scrubb"}, "there is no 'scrubb'"),
        ({"episodes": "5", "held_out": "log.csv"}, "not held out"),
    ],
)
def test_a_mistake_removes_nothing(options, message):
    retained = pd.read_csv("first/private/retained.csv", dtype=str)
    retained.assign(episode=pd.factorize(retained.episode)[0]).to_csv("renumbered.csv")
    retained.drop(columns="obs_3").to_csv("narrow.csv")
    Path("whose.csv").write_text("episode,owner\n5,user-1")
    shutil.copy("first/agent.d3", "moved.d3")
    with pytest.raises(UserError, match=re.escape(message)):
        forget(**options)
    assert not Path("next").exists()


def test_a_later_request_reuses_only_the_references_that_never_saw_it():
    def planned(**request):
        return [job.name for job in forget(method="shrink-perturb", references=5, dry_run=True, **request)["planned"]]

    assert len(planned(owners="user-1")) == 1 + 4
    assert len(planned(episodes="0-11")) == 1 + 5


def test_verify_catches_an_agent_that_forgot_nothing_and_does_not_clear_a_destroyed_one():
    results = verify("agent.d3")
    assert (results["verdict"], results["agents"]) == ("still-detectable", {"trained": 0, "cached": 5})
    d3_files.write(Path("blank.d3"), algos.create(algos.blueprint_of(d3_files.read(Path("agent.d3")).agent), 0))
    results = verify("blank.d3")
    assert results["verdict"] in ("inconclusive", "still-detectable")
    assert results["utility"]["agreement"] < 0.3 < results["utility"]["reference_agreement"]


def test_held_out_episodes_stand_in_for_references_only_if_they_are_alike():
    write_log("held.csv", "guest", 1)
    request = {"owners": [], "episodes": "0-29", "references": None}
    assert verify("agent.d3", held_out="held.csv", **request)["verdict"] == "still-detectable"
    pd.read_csv("held.csv").assign(reward=2).to_csv("unlike.csv")
    assert "without any agent" in verify("agent.d3", held_out="unlike.csv", **request)["reason"]


def test_numbered_episodes_keep_their_numbers_and_a_users_own_method_runs():
    data = open_dataset("log.csv")
    with Path("log.h5").open("w+b") as file:
        d3rlpy.dataset.dump(
            [Episode(*one.for_d3rlpy([16])) for one in [*data.trajectories, data.trajectories[2]]], file
        )
    Path("my_methods.py").write_text(python_in("docs/your-own.md", "request"))
    options = {"method": "my_methods:fresh_head", "verify": False, "settings": {"steps": 5}, "store": "another"}
    results = forget("agent.d3", "log.h5", "one", episodes="2", **options)
    assert (results["verdict"], results["audit"], results["request"]["copies"]) == ("inconclusive", None, 1)
    assert not weights(d3rlpy.load_learnable("one/agent.d3")).equal(weights(d3rlpy.load_learnable("agent.d3")))
    forget("one/agent.d3", "one/private/retained.h5", "two", episodes="3", **options)
    left = open_dataset("two/private/retained.h5")
    assert dict(zip(left.ids, (one.id for one in left.trajectories), strict=True)) == {
        str(number): one.id for number, one in enumerate(data.trajectories) if number not in (2, 3)
    }
