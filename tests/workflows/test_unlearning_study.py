import csv
import json
import re
import shutil

import d3rlpy
import numpy as np
import pytest
from d3rlpy.dataset import Episode

import vestige
from offline_cases import logged
from vestige import UserError
from vestige.agents.agent import RandomAgent
from vestige.agents.rollouts import log_episodes
from vestige.probes import orl_critic
from vestige.records.tasks import offline_task
from vestige.records.trajectories import Trajectories, Trajectory
from vestige.runtime.settings import merged, presets, read_settings
from vestige.runtime.store import Entry, Store
from vestige.unlearning import CONTROLS
from vestige.workflows.unlearning.agents import StudyAgents
from vestige.workflows.unlearning.config import USUAL_METHODS
from vestige.workflows.unlearning.plan import make_plan
from vestige.workflows.unlearning.split import draw_split
from vestige_analysis.verdicts.unlearning import Role

SEED = {"seed": 918273645}


def study_of(**settings):
    plan = make_plan(merged(read_settings("unlearning-smoke"), settings))
    return StudyAgents(plan, draw_split(plan, logged(plan.episodes)))


def spec_of(job):
    return job.run.args[0]


def ids(trajectories):
    return {one.id for one in trajectories}


def test_a_study_reports_every_method_control_and_auditor(unlearned):
    results = json.loads((unlearned / "run/results.json").read_text())
    assert (list(results["methods"]), list(results["controls"])) == ([*USUAL_METHODS], list(CONTROLS))
    assert [name for name, row in results["methods"].items() if row["verdict"] == "exact"] == ["retrain", "sharded"]
    assert results["failed_controls"] == []
    assert set(results["auditors"]) == {"trajauditor", "orl-auditor"}
    assert results["agents"] == {"trained": 22, "cached": 0}
    original, shifted = results["methods"]["none"], results["controls"]["shifted-q"]
    assert (original["seconds"], results["methods"]["retrain"]["time_share"]) == (0, 1)
    assert 0 < abs(original["discounted_return"]) != abs(original["return"])
    assert shifted["return"] == original["return"]
    assert shifted["views"]["action_error"] == original["views"]["action_error"]


def test_only_private_files_name_trajectories_or_the_seed(unlearned):
    rows = list(csv.DictReader((unlearned / "run/private/exposure.csv").open()))
    assert (len(rows), sum(row["member"] == "1" for row in rows)) == (12, 6)
    public = "".join((unlearned / "run" / name).read_text() for name in ("results.json", "report.html"))
    assert [word for word in ["918273645", *(row["id"][:8] for row in rows)] if word in public] == []


def test_a_changed_setting_redoes_only_the_agents_that_read_it(unlearned, tmp_path):
    store = unlearned / "store"
    planned = vestige.dry_run("unlearning-smoke", SEED | {"unlearning.anchor": 2, "references": 5}, store=store)
    assert [agent.name for agent in planned if not agent.stored] == ["reference 5", "trajdeleter", "other-set"]
    again = vestige.run(unlearned / "run/private/config.json", out=tmp_path, store=store, quiet=True)
    assert again == json.loads((unlearned / "run/results.json").read_text()) | {"agents": {"trained": 0, "cached": 22}}


def test_a_block_is_the_end_of_the_dataset_and_only_the_released_shadows_are_tuned_without_it():
    study = study_of(**{"data.forget": "block", "trajauditor.released": True})
    block = study.split.pool.where(study.split.contested)
    assert ids(block) == ids([*logged(study.plan.episodes)][-len(block) :])
    changes = study.changes({place: Entry({}, {"sha256": ""}) for place in study.trainings})
    assert ids(spec_of(changes[study.released_shadows[0], 0]).records) == ids(study.split.retained(0))
    assert ids(spec_of(changes[study.shadows[0], 0]).records) > ids(block)


def test_the_released_trajauditor_falls_for_a_shifted_critic_and_changes_nothing_else(cluster, tmp_path):
    settings = {"data.forget": "block", "methods": [], "controls": ["shifted-q"]}
    blind, told = (
        vestige.run("unlearning-smoke", settings | more, out=tmp_path / name, store=tmp_path / "store", quiet=True)
        for name, more in [("blind", {}), ("told", {"trajauditor.released": True})]
    )
    assert blind["released_trajauditor"] is None
    assert (blind["methods"], blind["controls"]) == (told["methods"], told["controls"])
    shares = told["released_trajauditor"]["called_members"]
    assert shares["shifted-q"]["unlearning"]["rate"] == 0 < shares["none"]["unlearning"]["rate"]
    assert "it is no evidence" in (tmp_path / "told/report.html").read_text()


def test_each_agent_is_given_just_its_own_trajectories():
    study = study_of(targets=2, **{"data.episodes": 60})
    changes = study.changes({place: Entry({}, {"sha256": ""}) for place in study.trainings})
    assert len({spec_of(job).seed for job in [*study.trainings.values(), *changes.values()]}) == len(
        study.trainings | changes
    )
    assert (study.split.roles[0] != study.split.roles[1]).any()
    for target in range(2):
        forgotten, unseen = (ids(study.split.having(target, role)) for role in (Role.FORGOTTEN, Role.UNSEEN))
        retained = ids(logged(60)) - forgotten - unseen
        assert (len(forgotten), len(unseen), len(retained)) == (14, 14, 32)
        assert ids(spec_of(study.trainings["retrain", target]).records) == retained
        for name in "none", "reseeded":
            assert ids(spec_of(study.trainings[name, target]).records) == retained | forgotten
        method, other = spec_of(changes["trajdeleter", target]), spec_of(changes["other-set", target])
        assert (ids(method.records), ids(method.forgotten)) == (retained, forgotten)
        assert forgotten <= ids(other.records)
        assert ids(other.forgotten) <= retained
        assert ids(spec_of(changes[study.shadows[0], target]).records) == retained | forgotten | unseen
    assert (study.split.member.sum(0) == 3).all()


def test_forgotten_and_never_seen_trajectories_are_matched_and_fairly_drawn():
    split = study_of(targets=200, **{"data.episodes": 100}).split
    forgotten, unseen = (sorted(map(len, split.having(0, role))) for role in (Role.FORGOTTEN, Role.UNSEEN))
    assert np.abs(np.subtract(forgotten, unseen)).sum() <= 4  # they can differ only where the length steps up
    assert np.abs((split.roles == Role.FORGOTTEN).mean(0)[:46] - 0.5).max() < 0.15
    roles = study_of(**{"data.episodes": 100, "data.unseen": 30, "data.forget_share": 0.1}).split.roles
    assert [(roles == role).sum() for role in (Role.FORGOTTEN, Role.UNSEEN)] == [7, 30]


@pytest.mark.parametrize("kind", ["mean-action", "reversed"])
def test_poison_comes_on_top_of_the_clean_trajectories(kind):
    study, clean = study_of(**{"data.poison": kind, "data.forget_share": 0.2}), logged(24)
    assert ids(spec_of(study.trainings["retrain", 0]).records) == ids(clean)
    assert len(spec_of(study.trainings["none", 0]).records) == 30
    for copy in study.split.having(0, Role.FORGOTTEN, Role.UNSEEN):
        (source,) = (one for one in clean if np.array_equal(one.observations, copy.observations))
        level = 1.5 * np.concatenate([one.actions for one in clean]).mean()
        np.testing.assert_allclose(copy.actions, -source.actions if kind == "reversed" else level, rtol=1e-4)
        np.testing.assert_array_equal(copy.rewards, source.rewards)


def dumped(name, path):
    task = offline_task(name, 12)
    played = log_episodes(RandomAgent(task.action_space, 0), task, range(20))
    with path.open("w+b") as file:
        d3rlpy.dataset.dump(
            [Episode(*one.for_d3rlpy(task.observation_space.shape)) for one in played + played[:3]], file
        )
    return {"task": name, "step_limit": 12, "data": {"source": str(path), "episodes": None}}


@pytest.mark.parametrize(
    ("task", "more"),
    [
        ("CartPole-v1", {"agent.algorithm": "DiscreteBCQ", "trajauditor.critic": "own"}),
        ("Pendulum-v1", {"agent.algorithm": "plas-p", "data.poison": "reversed", "targets": 2}),
    ],
)
def test_a_users_dataset_is_studied_with_its_duplicates_merged(cluster, tmp_path, task, more):
    settings = dumped(task, tmp_path / "ward-nine.h5") | more | {"controls": [], "methods": "trajdeleter"}
    results = vestige.run("unlearning-smoke", settings, out=tmp_path / "run", store=tmp_path / "store", quiet=True)
    data, poisoned = results["data"], "data.poison" in more
    assert data["retained"] + (0 if poisoned else data["forgotten"] + data["unseen"]) == 20
    assert list(results["methods"]) == ["none", "retrain", "trajdeleter"]
    assert {"imitator_error", "log_odds"} & results["methods"]["none"]["views"].keys()
    page = (tmp_path / "run/report.html").read_text()
    assert ("Poison, harm and recovery" in page) == poisoned == (results["methods"]["none"]["retained"] is None)
    assert "ward-nine" not in page + json.dumps(results)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"methods": "trajdelete"}, "methods: there is no 'trajdelete'"),
        ({"agent.algorithm": "ppo"}, "there is no algorithm 'ppo'"),
        ({"agent.algorithm": "discrete-cql"}, "cannot act in Hopper-v5; choose from td3+bc"),
        ({"agent.options.alfa": 1}, "td3+bc has no option alfa"),
        ({"agent.options.n_critics": 0}, "the option n_critics cannot be 0"),
        ({"task": "Ant-v5"}, "no behaviour policy for Ant-v5"),
        ({"data.forget_share": 0.01}, "24 trajectories cannot give 0 to forget"),
        ({"data.unseen": 23}, "cannot give"),
        ({"data.episodes": 10**8}, "over the limit"),
        ({"data.forget": "block", "data.poison": "reversed"}, "only one may be set"),
        ({"agent.algorithm": "bc", "trajauditor.released": True}, "reads a critic, and bc has none"),
        ({"shadows": 3}, "did you mean trajauditor.shadows?"),
    ],
)
def test_a_mistake_is_named_before_any_work(settings, message):
    with pytest.raises(UserError, match=re.escape(message)):
        vestige.dry_run("unlearning-smoke", settings)


def test_a_dataset_must_fit_its_task(tmp_path):
    settings = dumped("CartPole-v1", tmp_path / "poles.h5")
    with pytest.raises(UserError, match="have 4 and 1 numbers, but those of Hopper-v5 have 11 and 3"):
        vestige.dry_run("unlearning-smoke", settings | {"task": "Hopper-v5"})
    with pytest.raises(UserError, match="task must be set"):
        vestige.dry_run("unlearning-smoke", settings | {"task": None})
    with pytest.raises(UserError, match="needs `study: unlearning`"):
        vestige.dry_run({"agent": {"steps": 5}})


@pytest.mark.parametrize(
    "preset", [name for name in presets() if read_settings(name).keys() & {"study", "sweep"} == {"study"}]
)
def test_every_preset_plans_its_agents_without_collecting(preset, tmp_path):
    planned = vestige.dry_run(preset, store=tmp_path / "store")
    assert planned[0].name.startswith("twin of" if read_settings(preset)["study"] == "offline" else "original")
    assert not any(agent.stored for agent in planned)
    assert not (tmp_path / "store").exists()


def test_orl_auditors_critic_learns_terminal_rewards_and_never_spans_episodes():
    def walk(places, reward, terminated):
        columns = np.eye(5)[places], np.zeros((2, 1)), [0, reward]
        return Trajectory(*(np.float32(column) for column in columns), terminated)

    data = [walk([0, 1], 2, True), walk([2, 3], -1, True), walk([4, 1, 2], 0, False)]
    critic = next(orl_critic.fit(Trajectories(data), [32], choices=0, steps=1500, seed=0))
    values = orl_critic.values(critic, np.eye(5), np.zeros((5, 1)))
    np.testing.assert_allclose(values, [0.99, 1, -0.495, -0.5, 0.99], atol=0.05)


def test_a_request_changes_only_the_shards_that_it_touches():
    study = study_of(**{"data.episodes": 60, "data.forget_share": 0.04, "unlearning.shards": 8})
    held = [ids(spec_of(job).records) for job in study.shard_trainings.values()]
    assert sum(map(len, held)) == len(set().union(*held)) == len(spec_of(study.trainings["retrain", 0]).records)
    facts = {"sha256": "", "saw": [], "diverged": False, "seconds": 1}
    (ensemble,) = study.ensembles(dict.fromkeys(study.shard_trainings, Entry({}, facts))).values()
    assert 1 <= ensemble.facts["seconds"] <= len(study.split.having(0, Role.FORGOTTEN)) == 2


@pytest.mark.parametrize("algorithm", ["bc", "decision-transformer"])
def test_an_agent_without_a_critic_gets_the_methods_that_need_none(cluster, tmp_path, blank_figures, algorithm):
    settings = {"agent.algorithm": algorithm, "agent.steps": 4, "agent.batch_size": 4, "unlearning.steps": 1}
    results = vestige.run("unlearning-smoke", settings, out=tmp_path / "run", store=tmp_path / "store", quiet=True)
    assert {*results["methods"]} == {"none", "retrain", "fine-tune", "shrink-perturb", "sharded"}
    assert ([*results["controls"]], [*results["auditors"]]) == (["reseeded", "destroyed"], ["orl-auditor"])
    assert results["methods"]["sharded"]["verdict"] == "exact"
    with pytest.raises(vestige.UserError, match="trajdeleter needs a critic"):
        vestige.dry_run("unlearning-smoke", settings | {"methods": ["trajdeleter"]}, store=tmp_path / "store")


def test_u_lira_applies_the_method_to_each_reference(unlearned, tmp_path, blank_figures):
    settings = {"seed": 918273645, "u_lira": True, "methods": ["relearn"], "controls": []}
    store = shutil.copytree(unlearned / "store", tmp_path / "store")
    results = vestige.run("unlearning-smoke", settings, out=tmp_path / "run", store=store, quiet=True)
    assert results["agents"]["trained"] == 1 + 4
    assert all("u-lira" in row["views"] for row in results["methods"].values())
    assert "can tell who left" in (tmp_path / "run/report.html").read_text()


@pytest.mark.long
def test_the_store_notes_the_private_files_of_a_sweeps_trials(cluster, tmp_path):
    settings = dumped("CartPole-v1", tmp_path / "log.h5") | {"controls": [], "methods": "trajdeleter"}
    settings |= {"agent.algorithm": "discrete-cql", "sweep": {"space": {"rollouts": [2]}, "confirmations": 0}}
    vestige.sweep("unlearning-smoke", settings, out=tmp_path / "run", store=tmp_path / "store", quiet=True)
    (note,) = Store(tmp_path / "store").documents("files").values()
    assert {*map(str, tmp_path.glob("run/private/trials/*/private/exposure.csv"))} & note["files"].keys()
