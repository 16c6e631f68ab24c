"""The code that trains stacks of agents on a GPU, run on the CPU and held against agents that train alone."""

from dataclasses import replace
from queue import SimpleQueue

import numpy as np
import pytest
import torch
from rich.console import Console

from cases import DOOR_KEY, FOUR_ROOMS, LAVA, SHORT_ROUNDS, set_up
from offline_cases import trained
from vestige.agents.d3rlpy import algos, d3_files
from vestige.agents.d3rlpy.transitions import Transitions
from vestige.records.trajectories import Trajectories
from vestige.runtime.pool import Pool
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.settings import Study
from vestige.runtime.store import Entry, Store
from vestige.runtime.workers import USUAL_SHARE, Worker, Workers
from vestige.training.d3rlpy.trainer import OfflineTrainer
from vestige.training.d3rlpy.updates import traced_updates
from vestige.training.ppo.algorithm import PPOConfig
from vestige.training.ppo.stack import Stack
from vestige.training.ppo.trainer import PPOTrainer
from vestige.training.trainer import Spec

STACKED = "discrete-cql", "td3+bc", "iql", "bcq"


def together(trainer, specs, checkpoints=None):
    news = trainer.fit_stack(specs, checkpoints or [None] * len(specs), "cpu")
    entries = {number: one for number, one in news if isinstance(one, Entry)}
    return [entries[number] for number in range(len(specs))]


def flat(entry):
    return np.concatenate([np.ravel(entry.arrays[name]) for name in sorted(entry.arrays) if name != "curve"])


def online(name=LAVA, **recipe):
    _, recipe, maps = set_up(name, **SHORT_ROUNDS | {"max_frames": 512} | recipe)
    return PPOTrainer(recipe), [Spec(f"agent {n}", maps[n : n + 2], n) for n in range(4)]


def offline(name):
    agent, data = trained(name, steps=0)
    specs = [Spec(f"agent {n}", Trajectories([*data][n % 2 :]), n) for n in range(4)]
    return OfflineTrainer(algos.blueprint_of(agent), 6), specs


@pytest.mark.parametrize(
    ("name", "recipe"),
    [(DOOR_KEY, {}), (FOUR_ROOMS, {"base": "paper"}), (LAVA, {"optimizer": "rmsprop"}), ("Pendulum-v1", {})],
)
def test_a_stack_of_ppo_agents_learns_what_each_learns_alone(cluster, name, recipe):
    trainer, specs = online(name, **recipe, epochs=1, max_frames=256, l2=0.01, standardise_advantages=True)
    for spec, stacked in zip(specs, together(trainer, specs[:2]), strict=False):
        (*_, alone), (*_, untrained) = (
            trainer.fit(spec),
            PPOTrainer(trainer.recipe.model_copy(update={"max_frames": 1})).fit(spec),
        )
        assert np.abs(flat(stacked) - flat(alone)).mean() < 1e-3 * np.abs(flat(alone) - flat(untrained)).mean()
        assert stacked.facts == alone.facts


@pytest.mark.parametrize("name", ["ppo", *STACKED])
def test_an_agent_does_not_depend_on_its_batch_mates(cluster, name):
    trainer, (own, *others) = online() if name == "ppo" else offline(name)
    (first, mate), (again, _), (alone,) = (together(trainer, [own, *mates]) for mates in (others[:1], others[1:2], []))
    np.testing.assert_array_equal(flat(first), flat(again))
    assert np.abs(flat(first) - flat(alone)).mean() < 1e-6 < 1e-3 < np.abs(flat(first) - flat(mate)).mean()


@pytest.mark.parametrize("name", ["ppo", "td3+bc"])
def test_one_agent_of_a_stack_resumes_from_its_checkpoint_and_ends_first(cluster, name):
    trainer, specs = online() if name == "ppo" else offline(name)
    checkpoint = next(trainer.fit_stack(specs[:1], [None], "cpu"))[1].snapshot()
    for resumed, whole in zip(
        together(trainer, specs[:2], [checkpoint, None]), together(trainer, specs[:2]), strict=True
    ):
        assert np.abs(flat(resumed) - flat(whole)).mean() < 1e-6


@pytest.mark.parametrize("name", STACKED[:3])  # BCQ draws as it predicts
def test_each_agent_of_a_stack_matches_d3rlpys_update_and_loads_in_d3rlpy(name, tmp_path):
    import d3rlpy

    trainer, specs = offline(name)
    for spec, entry in zip(specs, together(trainer, specs[:2]), strict=False):
        theirs, rng = algos.create(trainer.blueprint, spec.seed), np.random.default_rng(spec.seed)
        data = Transitions(theirs, spec.records)
        for step in range(trainer.steps):
            theirs.impl.update(data.sample(rng), step)
        np.testing.assert_allclose(flat(entry), flat(algos.pack(theirs)), rtol=1e-3, atol=2e-6)
    d3_files.write(tmp_path / "agent.d3", algos.unpack(entry))
    states = spec.records.steps("observations")
    np.testing.assert_allclose(
        d3rlpy.load_learnable(tmp_path / "agent.d3").predict(states), theirs.predict(states), atol=1e-5
    )


def test_every_tensor_of_a_stack_is_on_its_device(cluster, monkeypatch):
    """PyTorch's `meta` device holds no numbers, but refuses to be mixed with the CPU just as a GPU does."""
    trainer, specs = online(DOOR_KEY, epochs=1)
    stack = Stack([PPOConfig().agent(trainer.recipe, one.records, 0).build_algo() for one in specs[:2]], "meta")
    monkeypatch.setattr(Stack, "_hand_back", lambda stack: None)
    assert len(stack.train()) == 2
    monkeypatch.setattr(
        torch, "_fused_adam_", lambda *lists, **settings: torch.stack([one.sum() for own in lists for one in own])
    )
    monkeypatch.setattr(torch.Tensor, "cpu", lambda loss: torch.zeros(()))  # d3rlpy reads each loss
    tensor = torch.tensor  # on `meta` alone, it would pass the recorder by
    monkeypatch.setattr(torch, "tensor", lambda data, device=None, **how: tensor(data, **how).to(device))
    for name in STACKED:
        agent, data = trained(name, steps=0, standardise=False)
        config = algos.LearnableConfigWithShape(agent.observation_shape, agent.action_size, agent.config)
        agents, rngs = [config.create("meta") for _ in "ab"], [np.random.default_rng(0)] * 2
        each = [Transitions(agent, data) for agent in agents]
        losses = next(traced_updates(agents, each, 1, rngs, [torch.Generator()] * 2))
        assert {(loss.device.type, loss.shape) for loss in losses.values()} == {("meta", (2,))}


@pytest.mark.long
def test_a_worker_with_a_gpu_takes_a_stack_and_each_agent_is_stored_alone(cluster, tmp_path, monkeypatch):
    sizes, fit_stack = [], OfflineTrainer.fit_stack

    def on_the_cpu(trainer, specs, checkpoints, device):
        sizes.append((len(specs), device))
        return fit_stack(trainer, specs, checkpoints, "cpu")

    monkeypatch.setattr(OfflineTrainer, "fit_stack", on_the_cpu)
    monkeypatch.setattr("vestige.runtime.workers.cuda_fault", lambda: None)
    monkeypatch.setattr(Workers, "_ask_torch", lambda workers: None)
    monkeypatch.setattr(Workers, "room", lambda workers: 1)
    (trainer, specs), pool = offline("bc"), Pool(Store(tmp_path), None, Study())
    workers = Workers(Study(), pool._handle, pool._settle, gpu_if_any=True)
    assert workers._gpus == USUAL_SHARE
    workers._actors, pool.workers, inbox = {None: None}, workers, SimpleQueue()
    jobs = [*trainer.jobs(dict(enumerate(specs[:3]))).values(), *replace(trainer, steps=2).jobs({0: specs[3]}).values()]
    for job in jobs:
        pool.request(job, inbox)
    for _ in range(2):
        taken = workers._with_stack(workers._queue.get_nowait())
        pool._handle(taken, lambda some, checkpoints: Worker.run(None, some, checkpoints, "auto", 60))
    assert sizes == [(3, "cuda"), (1, "cuda")]
    stored = Scheduler(pool, Console(quiet=True)).complete("", jobs)
    assert len({stored[job.key].facts["sha256"] for job in jobs}) == 4
