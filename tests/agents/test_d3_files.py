"""Files that d3rlpy itself trained and saved, for every one of its Q-learning algorithms."""

import copy
import io
import pickle
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import d3rlpy
import numpy as np
import pytest
import torch
from d3rlpy.dataset import Episode
from d3rlpy.torch_utility import TorchMiniBatch

import vestige
from offline_cases import as_table, logged, served, weights
from vestige import UserError
from vestige.agents.d3rlpy import algos, d3_files
from vestige.agents.d3rlpy.saved import open_saved
from vestige.agents.d3rlpy.transitions import Transitions
from vestige.api.context import console_for
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.store import Entry, Store
from vestige.training.d3rlpy import updates
from vestige.training.trainer import Spec
from vestige.workflows.deletion.log import evidence
from vestige.workflows.deletion.log.references import References
from vestige.workflows.deletion.log.removal import plan_removal
from vestige.workflows.deletion.log.request import open_request
from vestige.workflows.deletion.options import ForgetOptions
from vestige.workflows.unlearning.config import Unlearning

KINDS = [
    kind
    for name, kind in vars(d3rlpy.algos).items()
    if name.endswith("Config")
    and "get_type" in vars(kind)
    and not any(word in name for word in ("Transformer", "Random", "TACR"))
]


def fitted(kind, path, steps=6):
    small = d3rlpy.models.VectorEncoderFactory([8])
    settings = {field.name: small for field in fields(kind) if field.name.endswith("encoder_factory")}
    settings |= {name: 2 for name in ("warmup_steps", "n_action_samples") if hasattr(kind(), name)}
    agent = kind(batch_size=8, observation_scaler=d3rlpy.preprocessing.StandardObservationScaler(), **settings).create()
    data = logged(discrete=agent.get_action_type().name == "DISCRETE")
    buffer = d3rlpy.dataset.create_infinite_replay_buffer([Episode(*one.for_d3rlpy([4])) for one in data])
    agent.fit(buffer, steps, steps, logger_adapter=d3rlpy.logging.NoopAdapterFactory(), show_progress=False)
    agent.save(str(path))
    return agent, data


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.get_type())
def test_every_algorithm_is_read_unlearned_audited_and_written_for_plain_d3rlpy(kind, tmp_path):
    agent, data = fitted(kind, tmp_path / "agent.d3")
    saved = d3_files.read(tmp_path / "agent.d3")
    assert saved.optimiser_steps == 6
    assert torch.equal(weights(saved.agent), weights(agent))
    as_table(data).to_csv(tmp_path / "log.csv")
    given = {"agent": tmp_path / "agent.d3", "dataset": str(tmp_path / "log.csv"), "owners": ["person 1"]}
    given |= {"out": tmp_path / "new", "attacks": ["rmia", "calibrated-policy"]}
    (store := Store(tmp_path / "store")).prepare()
    request = open_request(ForgetOptions(**given), store)
    methods = ["shrink-perturb", "retrain", "relearn", "fine-tune"] + ["trajdeleter", "trajdeleter-released"] * (
        kind.get_type().removeprefix("discrete_") != "bc"
    )
    for method in methods:
        removal = plan_removal(request, method, Unlearning(), 0)
        *_, entry = removal.jobs["agent"].run()
        (out := tmp_path / method).mkdir()
        removal.write(out, request, {"agent": entry})
        loaded = d3rlpy.load_learnable(str(out / "agent.d3"))
        assert type(loaded) is type(agent)
        assert torch.equal(weights(loaded), weights(algos.unpack(entry)))
        assert not torch.equal(weights(loaded), weights(agent))
        store.put(f"agents/{method}", Entry(entry.arrays, entry.facts | {"saw": request.retained.ids}))
    specs = [Spec(method, request.retained, 0, stored=f"agents/{method}") for method in methods[:3]]
    references = References(request.original.trainer(), dict(enumerate(specs)))
    scheduler = Scheduler(SimpleNamespace(store=store, withdraw=lambda inbox: None), console_for(quiet=True))
    (found,) = evidence.examine_each(request, open_saved(out), references, None, scheduler)
    assert 0 <= found.measures["audit"]["unlearned"]["auc"] <= 1

    vestige.export(out, out=tmp_path / "policy.onnx", store=store.location)
    seen = np.concatenate([one.observations for one in data])
    exported = served(tmp_path / "policy.onnx", observation=seen)
    draws = np.array([loaded.predict(seen) for _ in range(20 if kind.get_type() in ("bcq", "bear", "crr") else 1)])
    assert exported.shape == draws[0].shape
    assert np.abs(exported - draws.mean(0)).mean() <= 1e-5 + 1.2 * draws.std(0).mean()  # those draw candidates


@pytest.mark.parametrize(
    "kind", [kind for kind in KINDS if kind.get_type() != "bear"], ids=lambda kind: kind.get_type()
)
def test_our_updates_are_d3rlpys_own(kind, tmp_path):
    slow, data = fitted(kind, tmp_path / "agent.d3")
    quick = d3_files.read(tmp_path / "agent.d3").agent
    quick.set_grad_step(slow.grad_step)
    batches, rng = Transitions(quick, data), np.random.default_rng(0)
    torch.manual_seed(0)
    list(updates.updates(quick, batches, 4, copy.deepcopy(rng)))
    if kind.get_type() == "prdc":  # d3rlpy lists the pairs before it fits the scaler that it then queries with
        slow.impl._nbsr = quick.impl._nbsr
    torch.manual_seed(0)
    for step in range(4):
        slow.impl.update(batches.sample(rng), slow.grad_step + step)
    torch.testing.assert_close(weights(quick), weights(slow), atol=2e-5, rtol=0)


def test_cal_ql_gets_d3rlpys_returns_to_go(tmp_path):
    agent, data = fitted(d3rlpy.algos.CalQLConfig, tmp_path / "agent.d3")
    picker, episodes = d3rlpy.dataset.BasicTransitionPicker(), [Episode(*one.for_d3rlpy([4])) for one in data]
    rows = [picker(episode, step) for episode in episodes for step in range(episode.transition_count)]
    slow = TorchMiniBatch.from_batch(d3rlpy.dataset.TransitionMiniBatch.from_transitions(rows), 0.99, True, "cpu")
    torch.testing.assert_close(Transitions(agent, data)[:].returns_to_go, slow.returns_to_go)


def test_a_file_in_the_layout_of_an_older_d3rlpy(tmp_path):
    agent, _ = fitted(d3rlpy.algos.SACConfig, path := tmp_path / "agent.d3")
    content = pickle.loads(path.read_bytes())
    states = {name: state.get("optim", state) for name, state in torch.load(io.BytesIO(content["torch"])).items()}
    torch.save(states, file := io.BytesIO())
    config = content["config"].replace('"compile_graph": false, ', "").replace('"clip_grad_norm": null, ', "")
    path.write_bytes(pickle.dumps({"torch": file.getvalue(), "config": config, "version": "2.3.0"}))
    saved = d3_files.read(path)
    assert (saved.optimiser_steps, torch.equal(weights(saved.agent), weights(agent))) == (6, True)


def test_no_code_runs_and_other_files_are_named(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    agent, _ = fitted(d3rlpy.algos.DQNConfig, path := tmp_path / "agent.d3")
    whole = path.read_bytes()
    torch.save(Trap(), inner := io.BytesIO())
    agent.impl.save_model(bare := io.BytesIO())
    for content, message in [
        (pickle.dumps(Trap()), "runs no code"),
        (pickle.dumps(pickle.loads(whole) | {"torch": inner.getvalue()}), "damaged, or is not a .d3"),
        (bare.getvalue(), "weights alone"),
        (whole[:-99], "damaged"),
    ]:
        path.write_bytes(content)
        with pytest.raises(UserError, match=message):
            d3_files.read(path)
    assert not (tmp_path / "sprung").exists()
