import re

import pytest

import vestige
from cases import FAMILIES
from vestige import UserError
from vestige.api.context import run_in
from vestige.runtime.settings import Study, merged, parse_overrides, presets, read_settings
from vestige.workflows.studies import Layers
from vestige.workflows.study.config import configure
from vestige.workflows.sweep.run import plans
from vestige.workflows.sweep.space import Space


def config_from(*assignments, source="demo"):
    return configure(merged(read_settings(source), parse_overrides(assignments)))[0]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("shadow=3", "unknown key shadow; did you mean shadows?"),
        ("Seed=3", "did you mean seed?"),
        ("gamma=0.9", "did you mean recipe.gamma?"),
        ("recipe.gama=0.9", "unknown key recipe.gama; did you mean recipe.gamma?"),
        ("recipe.gamma=1.5", "recipe.gamma: should be less than or equal to 1, not 1.5"),
        ("recipe.learning_rate=.nan", "recipe.learning_rate: should be a finite number"),
        ("recipe.base=papre", "recipe.base: should be 'default', 'paper' or 'paper-code'"),
        ("recipe.minibatch=99999", "recipe: minibatch (99999) exceeds frames_per_round (4096)"),
        ("recipe.envs=100", "must be a multiple of envs (100)"),
        ("recipe=paper", "recipe is a section of keys"),
        ("shadows=0", "shadows: should be greater than or equal to 1"),
        ("shadows=yes", "shadows: should be a number"),
        ("shadows=2.5", "shadows: should be a valid integer"),
        ("shadows=1e99", "shadows: "),
        ("seed=-1", "seed: should be greater than or equal to 0"),
        ("seed", "expected KEY=VALUE"),
        ("seed=[1", "malformed YAML"),
        ("device=cuda:0", "gpu:SHARE"),
        ("attacks=critic", "there is no attack 'critic'"),
        ("records.shadow_members=80", "leaves no non-members"),
        ("task=MiniGrid-FourRoms-v0", "Did you mean: `MiniGrid-FourRooms`"),
        ("task=no_such_module:Task-v0", "No module named"),
        ("rollouts=10000", "over the limit"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(assignment, message):
    with pytest.raises(UserError, match=re.escape(message)) as error:
        config_from(assignment, "records.members=40", *(["step_limit=9999"] if "rollouts" in assignment else []))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seed: 1\nshadows: [2\n", "line 3: malformed YAML"),
        (b"seed: 1\nseed: 2\n", "line 2: malformed YAML: seed is set twice"),
        (b"recipe:\n\tgamma: 0.9\n", "line 2: malformed YAML"),
        (b"seed: !!python/object/apply:os.getpid []", "malformed YAML"),
        (b"a: &a [1]\nb: *a", "aliases are not supported"),
        (b"\x89PNG\x00\xff", "malformed YAML"),
        (b"", "should hold lines of `key: value`"),
        (b"seed = 1", "should hold lines of `key: value`"),
        (b"#" * 200_000, "too large"),
    ],
    ids=range(9),
)
def test_a_malformed_file_is_named(content, message, tmp_path):
    (tmp_path / "study.yaml").write_bytes(content)
    with pytest.raises(UserError, match=re.escape(message)):
        read_settings(tmp_path / "study.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_write_it_equals_the_overrides(encoding, tmp_path):
    text = "# Größe\r\n\r\nrecipe.max_frames: 2e6\r\nrecipe:\r\n  learning_rate: 3e-4\r\nshadows: '4'\r\ndefense:\r\n"
    (tmp_path / "study.yaml").write_bytes(text.encode(encoding))
    expected = configure({"recipe": {"max_frames": 2_000_000, "learning_rate": 0.0003}, "shadows": 4})[0]
    assert config_from(source=tmp_path / "study.yaml") == expected


def test_a_recipe_fills_in_from_its_base_and_task():
    assert len({config_from(f"task={name}").recipe.target_return for name in FAMILIES}) > 1
    assert config_from("task=CartPole-v1").recipe.target_return == 475
    paper = config_from("recipe.base=paper", "recipe.epochs=5").recipe
    assert (paper.network, paper.frames_per_round, paper.minibatch, paper.l2, paper.epochs) == (
        "conv",
        2048,
        256,
        0.01 / 256,
        5,
    )
    with pytest.raises(UserError, match="use mlp for CartPole-v1"):
        config_from("task=CartPole-v1", "recipe.base=paper")


@pytest.mark.parametrize(("device", "gpus"), [("cpu", 0), ("gpu", 1), ("cuda", 1), ("gpu:0.25", 0.25)])
def test_a_device_is_a_share_of_a_gpu(device, gpus):
    assert config_from(f"device={device}").gpus == gpus


@pytest.mark.parametrize("preset", [name for name in presets() if not {"study", "sweep"} & {*read_settings(name)}])
def test_every_preset_plans_its_agents_without_touching_the_store(preset, tmp_path):
    config, agents = config_from(source=preset), vestige.dry_run(preset, store=tmp_path / "store")
    twins, controls = config.defense.kind != "none", config.targets * bool(config.reconstruction.generations)
    assert len(agents) == (config.targets + config.shadows) * (1 + twins) + controls
    assert not any(agent.stored for agent in agents)
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize("preset", [name for name in presets() if "sweep" in read_settings(name)])
def test_every_trial_of_a_preset_can_be_planned(preset):
    space = Space.of(Layers.read(preset, {"sweep.repetitions": 2}))
    assert len(list(plans(space))) == len(space.trials()) >= 3


@pytest.mark.parametrize("written", ["010", "-0_10", "1:30", "1:30.5"])
def test_a_number_that_yaml_would_misread_is_refused(written):
    with pytest.raises(UserError, match=f"YAML reads {written} as"):
        parse_overrides([f"seed={written}"])
    assert parse_overrides(["seed=07", "shadows=10", "rollouts=0x10"]) == {"seed": 7, "shadows": 10, "rollouts": 16}


@pytest.mark.parametrize(("seed", "warned"), [(0, True), (10**29, False)])
def test_a_seed_that_can_be_guessed_is_pointed_out(seed, warned, tmp_path, capsys):
    run_in(tmp_path / "out", tmp_path / "store", None, quiet=False).prepare(Study(seed=seed))
    assert ("guesses the seed" in capsys.readouterr().err) == warned
