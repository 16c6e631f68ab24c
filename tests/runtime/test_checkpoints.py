"""A training that goes on from a checkpoint ends with the very weights of one that never stopped."""

import numpy as np
import pytest

from cases import LAVA, MULTI_ROOM, SHORT_ROUNDS, first_training, planned
from offline_cases import blueprint, logged
from vestige.agents.d3rlpy.settings import ALGORITHMS
from vestige.records.trajectories import Trajectories
from vestige.runtime.store import Store
from vestige.training.d3rlpy.trainer import OfflineTrainer
from vestige.training.trainer import Spec

BY_MAP = {"kind": "dp-sgd", "unit": "map", "repeatable": True, "maps_per_round": 4, "steps_per_map": 64, "sigma": 1}


def assert_resumes(job, stop, folder):
    (store := Store(folder)).prepare()
    for number, event in enumerate(job.run(), 1):
        if number == stop:
            store.put("checkpoints/one", event.snapshot())
    *rest, resumed = job.run(store.get("checkpoints/one"))
    assert 0 < len(rest) == number - 1 - stop
    np.testing.assert_equal(dict(resumed.arrays), dict(event.arrays))


@pytest.mark.parametrize(
    "settings",
    [
        {"task": LAVA},
        {"task": "CartPole-v1"},
        {"task": "Pendulum-v1"},
        {"defense": {"kind": "critic-noise"}},
        {"defense": {"kind": "dp-sgd"}},
        {"defense": {"kind": "dp-lsl"}},
        {"defense": {"kind": "distill", "public_records": 8}},
        {"defense": {"kind": "remix", "maps": 8}},
        {"defense": {"kind": "cross-fit"}, "recipe": SHORT_ROUNDS | {"max_frames": 256 * 3}},
        {"defense": BY_MAP},
    ],
    ids=str,
)
def test_ppo(cluster, settings, tmp_path):
    small = {"task": MULTI_ROOM, "step_limit": 20, "records": {"members": 8, "public": 4}}
    plan = planned(small | {"recipe": SHORT_ROUNDS | {"max_frames": 256 * 8}} | settings)
    for stop in 2, 7:
        assert_resumes(first_training(plan), stop, tmp_path)


@pytest.mark.parametrize("optimiser", ["sgd", "adam"])
def test_a_learning_rate_schedule(optimiser, tmp_path):
    plan, schedule = blueprint("td3+bc", 12), {"type": "cosine_annealing", "params": {"T_max": 6}}
    plan["config"]["params"]["actor_optim_factory"] = {"type": optimiser, "params": {"lr_scheduler_factory": schedule}}
    (job,) = OfflineTrainer(plan, 12).jobs({0: Spec("agent", Trajectories(logged()), seed=0)}).values()
    assert_resumes(job, 7, tmp_path)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_offline_agents(name, tmp_path):
    spec = Spec("agent", Trajectories(logged(discrete=ALGORITHMS[name].discrete)), seed=0)
    (job,) = OfflineTrainer(blueprint(name, 12), 12).jobs({0: spec}).values()
    assert_resumes(job, 7, tmp_path)
