"""The defences on a log: each one's mechanism against a slow, obvious one, and what an owner can change."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from opacus.accountants import RDPAccountant

from offline_cases import blueprint, logged
from vestige import UserError
from vestige.agents.d3rlpy import algos
from vestige.agents.d3rlpy.clones import clone_of
from vestige.agents.d3rlpy.transitions import Transitions
from vestige.agents.formats import as_agent
from vestige.agents.formats.d3 import of_entry
from vestige.defences import defence_for, dp_owner, owner_gradients
from vestige.defences.cross_fit_on_log import CrossFitOnLog
from vestige.defences.folds import left_out
from vestige.defences.private_scalers import RELEASES, histograms, private_scales
from vestige.defences.settings import DefenceSettings
from vestige.records.logs.dataset import Dataset
from vestige.records.trajectories import Trajectories, Trajectory
from vestige.runtime.keys import UNGUESSABLE
from vestige.runtime.store import Store
from vestige.training.d3rlpy.fqe import estimated_value
from vestige.training.d3rlpy.trainer import OfflineTrainer
from vestige.training.trainer import Sizes, Spec

PRIVATE, ROWS = ("bc", "discrete-bc", "td3+bc", "iql"), 4
ON_A_LOG = "none", "dp-sgd", "cross-fit", "early-stopping", "weight-decay", "actor-only", "actions-only"
QUICK = {"dp-sgd": {"rounds": 6, "rate": 0.3, "repeatable": True, "epsilon": None, "sigma": 2}}


def owned(episodes, each=3):
    return Trajectories(episodes, {one.id: f"owner {place // each}" for place, one in enumerate(episodes)})


def wrapped(kind, plain, owners, settings):
    defaults = defence_for(DefenceSettings(kind=kind), on_log=True).defaults
    own = defence_for(DefenceSettings(kind=kind, **defaults | settings), on_log=True)
    return own.wrap(OfflineTrainer(plain, 10), Sizes(owners))


def defence(kind, name="bc", **settings):
    return wrapped(kind, blueprint(name), 3, QUICK.get(kind, {}) | settings)


def trained(trainer, log):
    *_, entry = trainer.fit(Spec("agent", log, 0))
    return entry


@pytest.mark.parametrize("kind", ON_A_LOG)
def test_every_defence_repeats_and_has_its_own_key_exactly_if_it_changes_the_weights(kind):
    log, own, plain = owned(logged()), defence(kind, "iql"), defence("none", "iql")
    digests = [trained(one, log).facts["sha256"] for one in (own, own, plain)]
    assert digests[0] == digests[1]
    assert (
        (digests[0] != digests[2])
        == (own.key(Spec("", log, 0)) != plain.key(Spec("", log, 0)))
        == bool(own.defence.defaults)
    )


def test_no_teacher_that_advises_on_an_episode_saw_its_owner(monkeypatch):
    """Each teacher answers with a mark if it has seen the owner, whose number the observations hold."""

    class Teacher:
        def __init__(self, log):
            self.seen = log.steps("observations")[:, 0]

        def act(self, rows):
            return np.where(np.isin(rows[:, :1], self.seen), 9.0, 0.25).repeat(2, 1)

    log = owned([replace(one, observations=0 * one.observations + n // 2) for n, one in enumerate(logged(14))], 2)
    fitted = lambda self, spec: as_agent(Teacher(spec.records)).fit_log(Dataset("log", [*log]))  # noqa: E731
    monkeypatch.setattr(CrossFitOnLog, "teacher", fitted)
    bounds = trained(defence("cross-fit", teachers=6), log).facts["d3rlpy"]["config"]["params"]["action_scaler"][
        "params"
    ]
    assert np.array([bounds["minimum"], bounds["maximum"]]) == pytest.approx(0.25, abs=0.01)
    assert (left_out(log, 6, np.random.default_rng(0)).sum(0) == 2).all()


def sums_of(name, batch_of, clip):
    agent = algos.create(blueprint(name), 0)
    algos.fit_scalers(agent, log := logged(discrete=name.startswith("discrete")))
    vars(agent.impl)["_target_smoothing_sigma"] = 0
    parts, data = owner_gradients.parts_of(agent, ROWS), Transitions(agent, log)
    flat = [
        torch.cat([one.ravel() for one in owner_gradients.clipped_sum(part, batch_of(data), ROWS, clip)])
        for part in parts
    ]
    return agent, parts, data, flat


@pytest.mark.parametrize("name", PRIVATE)
def test_the_sum_is_that_of_each_owners_own_clipped_gradient(name):
    """Each owner's is worked out alone, so this also shows that no owner has any effect on another's."""
    for clip in 0.01, 100:
        _, parts, data, fast = sums_of(name, lambda data: data[np.arange(5 * ROWS)], clip)
        for (layers, loss), total in zip(parts, fast, strict=True):
            weights, slow = [one for layer in layers for one in layer.parameters()], 0
            for rows in np.arange(5 * ROWS).reshape(5, ROWS):
                own = torch.cat([one.ravel() for one in torch.autograd.grad(loss(data[rows]).mean(), weights)])
                slow += own * min(1, clip / own.norm())
            torch.testing.assert_close(total, slow, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("size", [1e3, 1e5, 1e8])
def test_rows_that_cancel_do_not_slip_past_the_clip(size):
    """One state is repeated, with large rewards of either sign."""
    agent, rng = algos.create(blueprint("iql"), 0), np.random.default_rng(0)
    algos.fit_scalers(agent, log := logged())
    data, critics, norms = Transitions(agent, log), owner_gradients.parts_of(agent, 64)[1], []
    for row in range(40):
        batch = data[np.full(64, row)]
        batch.rewards[:, 0] = torch.tensor(rng.permutation([size, -size] * 32))
        norms.append(torch.cat([one.ravel() for one in owner_gradients.clipped_sum(critics, batch, 64, 0.1)]).norm())
    assert 0 < max(norms) <= 0.1 * (1 + 1e-5)


def test_the_number_of_actions_is_declared_or_paid_for_and_one_owner_does_not_change_it():
    def uncounted(**settings):
        plain = blueprint("discrete-bc") | {"action_size": 0}
        return wrapped("dp-sgd", plain, 100, {"rounds": 2, "repeatable": True} | settings)

    usual = [replace(one, actions=np.float32(np.arange(len(one)) % 3)[:, None]) for one in logged(100, discrete=True)]
    rare = [replace(usual[0], actions=usual[0].actions + 2), *usual[1:]]
    entries = [trained(uncounted(), owned(log, 1)) for log in (usual, rare)]
    assert [entry.facts["d3rlpy"]["action_size"] for entry in entries] == [3, 3]
    assert of_entry(entries[1], owned(rare)).answer(rare[0].observations)["probabilities"][0, 3:].tolist() == [0, 0]
    assert trained(uncounted(actions=7), owned(usual, 1)).facts["d3rlpy"]["action_size"] == 7
    assert [own.schedule.before[0][2] for own in (uncounted(), uncounted(actions=7))] == [RELEASES + 1, RELEASES]


def test_a_shareable_folder_differs_between_neighbouring_logs_only_through_the_mechanism(tmp_path, monkeypatch):
    """With a mechanism that ignores the data, the two folders must be equal byte for byte."""
    scales = private_scales(np.ones((5, 4)), np.arange(5), 1, np.random.default_rng(0))
    monkeypatch.setattr(dp_owner, "private_scales", lambda *given: scales)
    monkeypatch.setattr(dp_owner, "uniform", lambda count, seeded: np.ones(count))  # so that nobody is sampled
    own, store, folders = defence("dp-sgd", "discrete-bc"), Store(tmp_path), []
    store.prepare()
    for log in owned(logged(12, discrete=True)), owned(logged(12, discrete=True)[:9]):
        store.put(key := UNGUESSABLE + own.key(Spec("", log, 0)), entry := trained(own, log))
        folder = tmp_path / store.shareable(key, store.get(key))
        folders.append({file.name: file.read_bytes() for file in folder.iterdir()})
        assert store.get(key).facts["saw"] == entry.facts["saw"] == sorted(log.ids)
    assert folders[0] == folders[1]


def test_an_owner_whose_numbers_overflow_adds_nothing():
    def with_giant(data):
        (batch := data[np.arange(2 * ROWS)]).observations[ROWS:] = 1e38
        return batch

    torch.testing.assert_close(
        sums_of("iql", with_giant, 1)[3], sums_of("iql", lambda data: data[np.arange(ROWS)], 1)[3]
    )


@pytest.mark.parametrize("name", PRIVATE)
def test_the_noise_has_the_accounted_size_also_when_a_round_samples_nobody(name, monkeypatch):
    seen, step = [], torch.optim.Adam.step

    def watched(adam):
        seen.append(torch.cat([one.grad.ravel() for one in adam.param_groups[0]["params"]]))
        step(adam)

    monkeypatch.setattr(torch.optim.Adam, "step", watched)
    entry = trained(defence("dp-sgd", name, rate=1e-9, clip=0.5), owned(logged(discrete=name.startswith("discrete"))))
    assert torch.cat(seen).std() == pytest.approx(2 * 0.5, rel=0.03)
    assert (len(seen), entry.facts["diverged"]) == (6, False)


def test_the_claim_pays_for_the_scalers_and_the_training(monkeypatch):
    own, used = defence("dp-sgd", epsilon=4, sigma=None, repeatable=False), []
    monkeypatch.setattr(dp_owner, "private_scales", lambda *given: used.append(given[2]) or private_scales(*given))
    first, second = (trained(own, owned(logged())).facts for _ in range(2))
    (accountant := RDPAccountant()).history = [(used[0], 1, RELEASES), (own.defence.privacy()["sigma"], 0.3, 6)]
    assert 3.95 < accountant.get_epsilon(1e-5) == pytest.approx(own.defence.privacy()["epsilon"])
    assert own.defence.privacy()["epsilon"] <= 4
    assert first["d3rlpy"] != second["d3rlpy"]  # the noise follows from no seed
    assert own.key(Spec("", owned(logged()), 0)).startswith("unguessable")
    with pytest.raises(UserError, match="and not cql"):
        defence("dp-sgd", "cql")


def test_private_scales_are_near_the_true_ones_and_ignore_an_owner_who_stands_out():
    rng, means, spreads = np.random.default_rng(0), np.array([37, 0, -0.002]), np.array([4, 50, 0.001])
    rows, owner = rng.normal(means, spreads, (20_000, 3)), np.arange(20_000) % 1000
    rows[owner == 999] = 1e9
    found = private_scales(rows, owner, 3, rng)
    assert (np.abs(found.mean - means) < spreads / 2).all()
    assert ((spreads / 2 < found.spread) & (found.spread < 3 * spreads)).all()
    assert found.owners == pytest.approx(1000, abs=50)
    edges = np.tile(np.linspace(-9, 9, 5), (3, 1))
    change = histograms(rows, owner, edges) - histograms(rows[owner < 999], owner[owner < 999], edges)
    assert np.linalg.norm(change) == pytest.approx(np.sqrt(3))


@pytest.mark.parametrize("choices", [0, 2])
def test_fitted_q_evaluation_finds_each_policys_true_value(choices):
    """The reward is the action, and the log is random, so always taking `a` is worth a / (1 − γ)."""
    rng, log = np.random.default_rng(0), []
    for _ in range(30):
        actions = np.float32(rng.integers(2, size=(20, 1)))
        log.append(Trajectory(np.float32(rng.normal(size=(21, 2))), actions, actions.ravel(), False))
    for action in 0, 1:
        policy = type("Steady", (), {"act": lambda self, rows, action=action: np.full(len(rows), action)})()
        agent, log = as_agent(policy).fit_log(Dataset("log", [*log])), Trajectories(log)
        assert estimated_value(agent, log, clone_of(log, choices), 0.8) == pytest.approx(5 * action, abs=0.9)
