"""A traced step against the same step in plain PyTorch."""

import d3rlpy
import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from offline_cases import blueprint, logged, trained, weights
from vestige.agents.d3rlpy import algos
from vestige.agents.d3rlpy.transitions import Transitions
from vestige.records.trajectories import Trajectories
from vestige.runtime.tracing import Traced, each_time, precision
from vestige.training.d3rlpy.updates import can_trace, updates
from vestige.training.trainer import Spec
from vestige.unlearning import METHODS
from vestige.unlearning.trainer import Unlearner


class Products(TorchDispatchMode):
    """Lists the shape and type of each matrix product."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.overloadpacket in (torch.ops.aten.mm, torch.ops.aten.addmm):
            self.seen.append(((*args[-2].shape, args[-1].shape[1]), args[-1].dtype))
        return function(*args, **kwargs or {})


def test_recording_changes_nothing_and_each_replay_takes_one_step():
    def counter(state, rng):
        def step():
            total, drawn = torch.tensor(1.0), torch.zeros(3)
            each_time(lambda into: into.copy_(torch.tensor(rng.random(3))), drawn, changing=[drawn])
            before = state * 2
            total += (before + drawn + torch.randn(3)).sum()
            state.add_(total)
            return {"before": before, "after": state * 2}  # the same call twice, on a tensor that has changed

        return step

    slow_state, fast_state = torch.ones(3), torch.ones(3)
    torch.manual_seed(0)
    slow = counter(slow_state, np.random.default_rng(0))
    expected = [slow() for _ in range(3)]
    torch.manual_seed(0)
    fast = Traced([counter(fast_state, np.random.default_rng(0))])
    assert torch.equal(fast_state, torch.ones(3))
    for outputs in expected:
        torch.testing.assert_close({name: rows[0] for name, rows in fast().items()}, outputs, rtol=0, atol=0)


def test_a_product_that_is_repeated_or_unused_is_not_replayed():
    layer, inputs = nn.Linear(4, 5), torch.ones(3, 4)

    def step():
        inputs @ inputs.T
        return {"sum": layer(inputs) + layer(inputs)}

    traced = Traced([step])
    with Products() as products:
        outputs = traced()
    assert products.seen == [((3, 4, 5), torch.float32)]
    torch.testing.assert_close(outputs["sum"][0], 2 * layer(inputs))


@pytest.mark.parametrize("name", ["bc", "discrete-bc", "discrete-cql", "td3+bc", "iql"])
def test_the_losses_are_d3rlpys(name):
    found = []
    for native in False, True:
        agent, data = trained(name, steps=0)
        found.append(next(updates(agent, Transitions(agent, data), 1, np.random.default_rng(0), native)))
    assert {name: float(loss) for name, loss in found[0].items()} == pytest.approx(found[1], rel=1e-4)


def both_ways(plan, steps):
    """The first weights, and those after traced and after plain updates."""
    found = []
    for count, native in (0, True), (steps, False), (steps, True):
        agent, data = algos.create(plan, 0), logged(discrete=plan["config"]["type"].startswith("discrete"))
        algos.fit_scalers(agent, data)
        list(updates(agent, Transitions(agent, data), count, np.random.default_rng(0), native))
        found.append(weights(agent))
    return found


def with_params(plan, **params):
    return plan | {"config": plan["config"] | {"params": plan["config"]["params"] | params}}


def optimiser(kind, **params):
    return {"critic_optim_factory": {"type": kind, "params": params}}


def encoder(**params):
    return {"critic_encoder_factory": {"type": "vector", "params": {"hidden_units": [16, 16]} | params}}


@pytest.mark.parametrize(
    "params",
    [
        optimiser("adam", weight_decay=0.5),
        optimiser("adam_w", weight_decay=5),
        optimiser("gpt_adam_w", weight_decay=5),
        optimiser("adam", amsgrad=True),
        optimiser("sgd", clip_grad_norm=0.01, momentum=0.9),
        optimiser("rmsprop", lr_scheduler_factory={"type": "warmup", "params": {"warmup_steps": 4}}),
        encoder(dropout_rate=0.5, activation="swish"),
        encoder(use_layer_norm=True, activation="tanh"),
        encoder(use_batch_norm=True),
        {"critic_encoder_factory": {"type": "simba", "params": {"feature_size": 8, "hidden_size": 8}}},
        {"q_func_factory": {"type": "qr", "params": {"n_quantiles": 4}}},
        {"q_func_factory": {"type": "iqn", "params": {"n_quantiles": 4, "n_greedy_quantiles": 4}}},
    ],
)
def test_every_optimiser_and_layer_of_d3rlpys_trains_as_it_does_there(params):
    first, fast, slow = both_ways(with_params(blueprint("td3+bc"), **params), 6)
    assert (fast - slow).norm() < 1e-3 * (slow - first).norm()


def test_what_a_trace_would_miss_is_left_to_d3rlpy():
    normalised = algos.create(with_params(blueprint("td3+bc"), **encoder(use_batch_norm=True)), 0)
    prdc = d3rlpy.algos.PRDCConfig().create()
    prdc.create_impl((4,), 2)
    assert [*map(can_trace, (trained("td3+bc", 0)[0], normalised, prdc))] == [True, False, False]


@pytest.mark.parametrize("name", ["discrete-bc", "iql", "cql"])
def test_mixed_precision_takes_nearly_the_same_steps(name, monkeypatch):
    monkeypatch.setattr(precision, "has_bfloat16", lambda: True)
    options = {"n_action_samples": 2} if name == "cql" else {}
    first, fast, slow = both_ways(blueprint(name, hidden=[128, 128], batch_size=64, options=options), 10)
    assert 0 < (fast - slow).norm() < 0.1 * (slow - first).norm()


def test_mixed_precision_rounds_neither_an_input_nor_an_output(monkeypatch):
    monkeypatch.setattr(precision, "has_bfloat16", lambda: True)
    network = nn.Sequential(nn.Linear(100, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 90))
    inputs = torch.ones(200, 100)
    traced = Traced([lambda: {"outputs": network(inputs)}])
    with Products() as products:
        traced()
    assert [dtype for _, dtype in products.seen] == [torch.float32, torch.bfloat16, torch.float32]


@pytest.mark.parametrize("name", ["td3+bc", "bcq", "discrete-cql"])
@pytest.mark.parametrize("method", ["trajdeleter", "trajdeleter-released", "neggrad+", "kurmanji-scrub", "relearn"])
def test_a_method_that_changes_the_update_is_traced_with_its_change(name, method, monkeypatch):
    agent, data = trained(name, steps=4)
    settings = {"forgetting_steps": 8, "strength": 1, "anchor": 1, "ascent": 0.5}
    settings |= {"learning_rate": 1e-3, "shrink": 0.9, "noise": 0.1}
    spec = Spec("", Trajectories(data[3:]), 0, parent=algos.pack(agent, saw=[]), forgotten=Trajectories(data[:3]))
    found = []
    for traced in True, False:
        monkeypatch.setattr("vestige.training.d3rlpy.updates.can_trace", lambda agent, traced=traced: traced)
        *_, entry = Unlearner(METHODS[method], 10, settings).fit(spec)
        found.append(weights(algos.unpack(entry)))
    assert (found[0] - found[1]).norm() < 1e-3 * (found[1] - weights(agent)).norm()
