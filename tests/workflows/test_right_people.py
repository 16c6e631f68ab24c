"""A deletion removes those who asked and nobody else, from the log that the agent trained on."""

import json
from pathlib import Path

import d3rlpy
import numpy as np
import pandas as pd
import pytest

import vestige
from vestige import UserError

OWNERS = ["#A1234", "u7", "u8", "Lee, Ann", "Lee", "Ann", "aB3x", "Ab3X", "012", "12", "twin", "other twin"]
STEPS = 5


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)


def write_log(name="log.csv", sign=1, seed=0):
    """Four episodes for each owner. The twins' first ones are equal, and u8's notes name u7."""
    episode = np.repeat(np.arange(4 * len(OWNERS)), STEPS)
    seen = np.random.default_rng(seed).normal(size=(len(episode), 2)).round(3)
    seen[episode == 11] = seen[episode == 10]
    owner = np.array(OWNERS)[episode % len(OWNERS)]
    table = pd.DataFrame({"episode": episode, "owner": owner, "obs_0": seen[:, 0], "obs_1": seen[:, 1]})
    table = table.assign(action=np.tanh(sign * seen[:, 0]).round(3), reward=0.0)
    table.assign(note=np.where(episode == 2, "came with U7.", "u77")).to_csv(name, index=False)
    return table


def train(updates=4):
    table = write_log()
    last = np.arange(len(table)) % STEPS == STEPS - 1
    seen, actions = table[["obs_0", "obs_1"]].to_numpy(np.float32), table[["action"]].to_numpy(np.float32)
    data = d3rlpy.dataset.MDPDataset(seen, actions, table.reward.to_numpy(), np.zeros(len(table)), last)
    d3rlpy.seed(0)
    small = d3rlpy.models.VectorEncoderFactory([16])
    agent = d3rlpy.algos.BCConfig(batch_size=32, learning_rate=0.01, encoder_factory=small).create()
    agent.fit(data, updates, updates, logger_adapter=d3rlpy.logging.NoopAdapterFactory(), show_progress=False)
    agent.save("agent.d3")


def forget(agent="agent.d3", out="first", **options):
    return vestige.forget(agent, out=out, **{"dataset": "log.csv", "quiet": True} | options)


def private(folder):
    return json.loads(Path(folder, "private/results.json").read_text())


def retained(folder):
    return pd.read_csv(f"{folder}/private/retained.csv", dtype={"owner": str}).groupby("owner").episode.nunique()


def test_an_equal_episode_of_another_owner_stays_until_that_owner_asks(cluster):
    train()
    request = forget(owners="twin")["request"]
    assert (request["episodes"], request["equal_retained"], private("first")["equal_retained"]) == (4, 1, ["10"])
    assert retained("first").to_dict() == {owner: 4 for owner in OWNERS if owner != "twin"}
    assert "an equal one remains" in Path("first/private/report.html").read_text()
    # The whole log is given again, so the first twin comes back in it.
    assert forget("first", "second", owners="Ann")["request"]["came_back"] == 4
    assert retained("second")["other twin"] == 4
    request = forget("second", "third", owners="other twin")["request"]
    assert (request["episodes"], request["equal_retained"], len(retained("third"))) == (4, 0, len(OWNERS) - 3)


def test_every_name_in_a_file_of_requests_is_honoured(cluster):
    train()
    Path("requests.csv").write_text('# asked in May\n#A1234\n"Lee, Ann"\nu7,u8\n')
    assert len(forget(requests="requests.csv")["requests"]) == 4
    assert {*OWNERS} - {*retained("first").index} == {"#A1234", "Lee, Ann", "u7", "u8"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("u7,u88\n", "'u88' is not the name of an owner"),
        ("Lee\nu7,u88\n", "'u88' is not the name of an owner"),
        ("u7\n#A1235\n", "'#A1235' is not the name of an owner"),
        ("Lea Ann\nu7\n", "'Lea Ann' is not the name of an owner"),
        ('"Ann, Lee"\n', "'Ann, Lee' is not the name of an owner"),
        ("owner,\nu7,u8\n", "is not the name of an owner"),
        ("u88\nowner\nu7\n", "'u88' is not the name of an owner"),
        ("Lee,Ann\n", "may be one name"),
        ("Lee, Ann,\n", "may be one name"),
        ("owner,date,note\nLee, Ann,2024-01-02\n", "may be one name"),
        ("u7\0\n", "not UTF-8"),
        ("aB3x\n", "differ only in letter case"),
        ("ab3x\n", "differ only in letter case"),
    ],
)
def test_or_else_the_file_is_refused(text, message):
    train()
    Path("requests.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        forget(requests="requests.csv", dry_run=True)


@pytest.mark.parametrize("text", ["ticket,owner\n# 101,u7\nT2,u8\n", "#\towner\n12\tu7\n13\tu8\n"])
def test_a_ticket_number_is_neither_a_comment_nor_an_owner(text):
    train()
    Path("requests.csv").write_text(text)
    assert forget(requests="requests.csv", dry_run=True)["planned"][0].records == 4 * (len(OWNERS) - 2) - 1


def test_the_public_record_counts_near_misses_and_names_that_remain(cluster):
    train()
    public = forget(owners=["12", "u7"])
    assert (public["request"]["near_misses"], public["request"]["name_remains"]) == (1, STEPS)
    assert "nearly that of one who was removed: 1." in public["statement"]
    assert (private("first")["near_misses"], private("first")["name_remains_in"]) == (["012"], {"note": STEPS})


@pytest.mark.parametrize("options", [{}, {"method": "relearn", "verify": False}], ids=str)
def test_a_log_that_the_agent_never_saw_is_refused(cluster, options):
    train(updates=300)
    write_log("another.csv", sign=-1, seed=1)
    with pytest.raises(UserError, match=r"does not seem to have trained on another\.csv"):
        forget(owners="u7", dataset="another.csv", **options)
    assert not Path("first").exists()
    assert forget(owners="u7", **options)["request"]["episodes"] == 4
