"""`vestige audit --dataset`: an agent is judged on logs alone."""

import json
import re
from pathlib import Path

import d3rlpy
import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import vestige
from log_cases import COLUMNS, SEEN, rule, ward
from vestige import UserError
from vestige.agents.formats import as_agent
from vestige.agents.model import Hints
from vestige.records import log_members
from vestige.records.logs import open_dataset
from vestige.records.logs.columns import parse_mapping
from vestige_analysis.reports.page import render_report

MEMBERS, OTHERS = range(40), range(40, 80)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)


def audit(agent, own=None, other=None, **options):
    (ward(MEMBERS) if own is None else own).to_csv("train.csv", index=False)
    (ward(OTHERS) if other is None else other).to_csv("other.csv", index=False)
    usual = {"dataset": "train.csv", "held_out": "other.csv", "columns": COLUMNS, "shadows": 0, "store": "store"}
    return vestige.audit(agent if "." in agent else f"log_cases:{agent}", out="out", quiet=True, **usual | options)


def private():
    return json.loads(Path("out/private/results.json").read_text())


def fitted(config, steps, table):
    """An agent that d3rlpy itself trains."""
    table.to_csv("own.csv", index=False)
    episodes = open_dataset("own.csv", mapping=parse_mapping(COLUMNS)).trajectories
    episodes = [d3rlpy.dataset.Episode(*one.for_d3rlpy((len(SEEN),))) for one in episodes]
    d3rlpy.seed(0)
    (agent := config.create()).fit(
        d3rlpy.dataset.create_infinite_replay_buffer(episodes),
        n_steps=steps,
        n_steps_per_epoch=steps,
        show_progress=False,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
    )
    agent.save("agent.d3")
    return agent


def test_a_memoriser_leaks_by_owner_and_by_episode_and_only_the_private_report_names_anyone():
    results = audit("by_heart")
    assert (results["kind"], results["verdict"], results["noun"]) == ("audit", "leaks", "owner")
    assert (results["sample"]["members"], results["by_episode"]["members"]) == (40, 80)
    assert results["by_episode"]["attacks"]["cross-fitted-behaviour"]["auc"] > 0.95
    for name in "results.json", "report.html":
        assert not re.search(r"Patient \d|>70\d\d<|\"70\d\d\"|train\.csv", Path("out", name).read_text())
    secrets = private()
    assert {one["id"] for one in secrets["records"][:40]} == {f"Patient {number}" for number in MEMBERS}
    assert all(one["error"] == 0 and int(one["id"]) < 7080 for one in secrets["steps"])
    assert secrets["steps"][0]["owner"] in Path("out/private/report.html").read_text()


def test_an_agent_that_only_learned_the_rule_is_cleared_with_enough_owners_and_not_with_few():
    many = [ward(range(start, start + 400), stays=1, steps=4) for start in (0, 400)]
    results = audit("by_rule", *many, max_auc=0.65)
    assert (results["verdict"], results["gate"]["passed"]) == ("no-leak-detected", True)
    assert audit("by_rule", ward(range(6)), ward(range(6, 12)))["verdict"] == "inconclusive"


def other_doctors():
    table = ward(OTHERS)
    table["fluid"] -= 2 * rule(table[SEEN].to_numpy())[:, 0]  # the same spread of doses, given for the opposite reason
    return table


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (lambda: ward(OTHERS, shift=1.0), "hr is lower among the members"),
        (lambda: ward(OTHERS, steps=9), "among the members"),
        (lambda: ward(OTHERS, noise=0.35), "differ even without the agent"),
        (other_doctors, "the logged actions follow the observations in another way"),
    ],
)
def test_another_site_or_month_is_named_and_is_no_leak(other, said):
    results = audit("by_rule", other=other(), max_auc=0.99)
    assert (results["verdict"], results["gate"]["passed"]) == ("inconclusive", False)
    assert said in results["reason"]
    assert said in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    "listed", ["7000-7079", "stay_id\n" + "\n".join(map(str, range(7000, 7080))), "Patients\n\npatient\nLISTED"]
)
def test_a_list_of_episodes_or_of_owners_gives_what_two_files_give(listed):
    expected = audit("by_heart")
    Path("members.txt").write_text(listed.replace("LISTED", "\n".join(f"Patient {number}" for number in MEMBERS)))
    whole = pd.concat([ward(OTHERS), ward(MEMBERS)])
    assert audit("by_heart", whole, held_out=None, members="members.txt")["attacks"] == expected["attacks"]


@pytest.mark.parametrize(
    ("agent", "changes", "said"),
    [
        ("astray", {}, "no more to do with the logged ones than chance"),
        ("by_heart", {"observation": "map,hr,lab_*"}, "map and hr change places"),
        ("by_heart", {"action": "vaso,fluid"}, "vaso and fluid change places"),
    ],
)
def test_an_agent_that_is_fed_wrongly_is_never_cleared(agent, changes, said):
    many = [ward(range(start, start + 300), stays=1, steps=4) for start in (100, 400)]
    results = audit(agent, *many, columns=COLUMNS | changes, max_auc=0.9)
    assert (results["verdict"], results["gate"]["passed"], said in results["reason"]) == ("inconclusive", False, True)


@pytest.fixture(scope="module")
def overfitted(tmp_path_factory):
    """An ONNX file that remembers the first of two logs."""
    logs = [ward(range(start, start + 250), stays=1, steps=3, noise=0.3, seed=1) for start in (0, 250)]
    seen, doses = (torch.tensor(logs[0][names].to_numpy("float32")) for names in (SEEN, ["fluid", "vaso"]))
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))
    optimiser = torch.optim.Adam(layers.parameters(), 0.01)
    for _ in range(300):
        optimiser.zero_grad()
        nn.functional.mse_loss(layers(seen), doses).backward()
        optimiser.step()
    path = tmp_path_factory.mktemp("overfitted") / "agent.onnx"
    torch.onnx.export(layers, (seen[:1],), path, dynamo=False, input_names=["seen"], dynamic_axes={"seen": {0: "rows"}})
    return str(path), logs


@pytest.mark.parametrize(
    ("order", "factor", "said"),
    [
        ("hr,map,lab_a,lab_b,lab_d,lab_e,lab_f,lab_c", 1, "lab_c is column 5"),
        ("hr,map,lab_a,lab_b,lab_f,lab_e,lab_d,lab_c", 1, "fed wrongly"),
        ("hr,map,lab_*", 18, "standardised"),
        ("hr,map,lab_*", -1, "fed wrongly"),
    ],
)
def test_a_slip_in_columns_that_only_its_memory_needs_does_not_clear_a_memoriser(overfitted, order, factor, said):
    path, logs = overfitted
    logs = [one.assign(lab_e=factor * one.lab_e, lab_f=factor * one.lab_f) for one in logs]
    results = audit(path, *logs, columns=COLUMNS | {"observation": order}, max_auc=0.7)
    assert results["verdict"] == "leaks" or (said in results["reason"] and not results["gate"]["passed"])


def test_swapped_sides_are_suspected(overfitted):
    assert "not swapped" in audit(overfitted[0], *overfitted[1][::-1])["reason"]


def test_an_agent_that_leaves_the_log_on_purpose_is_cleared_only_with_its_error():
    many = [ward(range(start, start + 400), stays=1, steps=4) for start in (0, 400)]
    doses, seen = many[0][["fluid", "vaso"]].to_numpy(), many[0][SEEN].to_numpy()
    measured = (((2 * rule(seen) - doses) / doses.std(0)) ** 2).mean()
    verdicts = [audit("bold", *many, expected_error=error)["verdict"] for error in (None, measured / 2, measured)]
    assert verdicts == ["inconclusive", "inconclusive", "no-leak-detected"]


def test_an_agent_that_hardly_trained_raises_no_alarm_about_its_columns():
    table = ward(MEMBERS).assign(hr=lambda log: 80 + 15 * log.hr, map=lambda log: 70 + 10 * log["map"])
    fitted(d3rlpy.algos.TD3PlusBCConfig(batch_size=8), 2, table)
    request = {"dataset": "own.csv", "columns": COLUMNS, "episodes": "7000", "out": "out", "quiet": True}
    assert vestige.forget("agent.d3", dry_run=True, **request)["planned"]


def test_forget_refuses_columns_in_another_order_and_keeps_the_users_table(cluster):
    fitted(
        d3rlpy.algos.BCConfig(encoder_factory=d3rlpy.models.VectorEncoderFactory([32]), learning_rate=0.01),
        100,
        ward(MEMBERS),
    )
    request = {"dataset": "own.csv", "owners": ["Patient 0"], "out": "out", "store": "store", "quiet": True}
    with pytest.raises(UserError, match="the columns from hr on come first"):
        vestige.forget("agent.d3", columns=COLUMNS | {"observation": "lab_*,hr,map"}, **request)
    assert vestige.forget("agent.d3", columns=COLUMNS, **request)["verdict"] == "exact"
    lines = Path("own.csv").read_text().splitlines()
    assert Path("out/private/retained.csv").read_text().splitlines() == lines[:1] + lines[13:]


def test_a_log_that_was_split_by_episode_cannot_clear_its_people():
    table = ward(range(300), steps=4)
    results = audit("by_rule", table[table.stay_id % 2 == 0], table[table.stay_id % 2 == 1])
    assert (results["verdict"], results["noun"]) == ("inconclusive", "episode")
    assert "Hold out whole owners" in results["reason"]


def test_held_out_episodes_that_were_trained_on_are_left_out():
    assert (
        audit("by_heart", other=ward(MEMBERS)[:60].pipe(lambda copied: pd.concat([copied, ward(OTHERS)])))[
            "lists"
        ].items()
        >= {"shared": 10, "non_members": 80}.items()
    )
    with pytest.raises(UserError, match="once the 80 episodes that equal a member are left out"):
        audit("by_heart", other=ward(MEMBERS))


def test_a_large_log_is_sampled_by_owner_and_says_so(monkeypatch):
    monkeypatch.setattr(log_members, "MOST_EPISODES", 30)
    monkeypatch.setattr(log_members, "WHOLE_OWNERS", 5)
    results = audit("by_heart")
    assert (results["verdict"], results["sample"]["members"], results["lists"]["audited"]) == ("leaks", 15, 60)
    assert "sample of 60 of the 160 episodes" in render_report(results)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"held_out": None}, "--shadows cannot be 0"),
        ({"members": "members.txt"}, "either --held-out"),
        ({"env": "CartPole-v1"}, "either the environment"),
        ({"rollouts": 3}, "--rollouts goes with --env"),
        ({"attacks": ["pan"], "shadows": 2}, "a log's returns are not the agent's"),
        ({"held_out": None, "members": "members.txt"}, "no episode 9999"),
    ],
)
def test_bad_options_are_named_before_anything_is_written(options, said):
    Path("members.txt").write_text("7000-7079, 9999")
    with pytest.raises(UserError, match=said):
        audit("by_heart", **options)
    assert not Path("out").exists()


def test_references_come_from_the_config_or_are_clones_or_the_users_and_are_reused(cluster):
    encoder = d3rlpy.models.VectorEncoderFactory([64, 64])
    agent = fitted(d3rlpy.algos.BCConfig(encoder_factory=encoder, learning_rate=0.01), 600, ward(MEMBERS))
    own = audit("agent.d3", shadows=2)
    assert (own["verdict"], own["references"]) == ("leaks", {"kind": "config", "steps": 600, "agents_steps": 600})
    assert {"calibrated-policy", "calibrated-behaviour", "rmia", "yang"} < own["attacks"].keys()
    assert "own config" in Path("out/report.html").read_text()
    Path("out").rename("first")
    example = (torch.zeros(1, len(SEEN)),)
    torch.onnx.export(_Greedy(agent), example, "agent.onnx", dynamo=False)
    exported = audit("agent.onnx", shadows=2, train_steps=200)
    assert (exported["verdict"], exported["references"]["kind"]) == ("leaks", "layers")
    for name in "cross-fitted-policy", "cross-fitted-behaviour":
        assert exported["attacks"][name]["auc"] == pytest.approx(own["attacks"][name]["auc"], abs=0.005)
    assert vestige.compare(["first", "out"], out="both")["kind"] == "comparison"
    users = audit("by_heart", shadows=2, train="log_cases:train")
    assert (users["references"], users["attacks"]["calibrated-behaviour"]["auc"]) == ({"kind": "trainer"}, 1)
    assert audit("by_heart", shadows=2, train="log_cases:train")["agents"] == {"trained": 0, "cached": 2}


class _Greedy(torch.nn.Module):
    def __init__(self, agent):
        super().__init__()
        self.imitator = agent.impl.modules.imitator

    def forward(self, seen):
        return self.imitator(seen).squashed_mu


@pytest.mark.parametrize("name", ["IQL", "DiscreteCQL", "DecisionTransformer"])
def test_agents_with_a_critic_or_a_history_get_references_of_their_own_kind(cluster, name):
    tables, columns = [ward(range(start, start + 12)) for start in (0, 12)], COLUMNS
    if "Discrete" in name:
        tables = [one.assign(fluid=np.digitize(one.fluid, [-0.2, 0.2])) for one in tables]
        columns = COLUMNS | {"action": "fluid"}
    small = {"context_size": 4, "num_layers": 1, "max_timestep": 9} if "Transformer" in name else {}
    kind, encoder = getattr(d3rlpy.algos, f"{name}Config"), d3rlpy.models.VectorEncoderFactory([16])
    small |= {part: encoder for part in vars(kind()) if part.endswith("encoder_factory")}
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(COLUMNS, "action", columns["action"])
        fitted(kind(batch_size=16, **small), 10, tables[0])
        results = audit("agent.d3", *tables, shadows=2)
    assert (results["references"]["kind"], results["verdict"]) == ("config", "inconclusive")
    assert ({"calibrated", "critic-dnn", "critic-lr"} < results["attacks"].keys()) == ("Transformer" not in name)


def test_a_reference_that_is_a_plain_network_takes_the_role_of_the_agents_output():
    ward(MEMBERS).assign(fluid=np.arange(480) % 3).to_csv("own.csv", index=False)
    log = open_dataset("own.csv", mapping=parse_mapping(COLUMNS | {"action": "fluid"}))
    with pytest.raises(UserError, match="--output logits=action or --output q=action"):
        as_agent(lambda seen: {"action": seen[:, :3]}).fit_log(log)
    agent = as_agent(lambda seen: {"q_values": seen[:, :3]}).fit_log(log)
    assert "q" in as_agent(nn.Linear(8, 3)).fit_log(log, agent.hints_for_its_like(Hints())).provides
