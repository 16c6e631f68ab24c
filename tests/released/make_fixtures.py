"""Make a release's zip: one small example of everything that users could store with it.

Run it with that release installed, as `python make_fixtures.py FILE.zip`. It was last used for 429ec55.zip.
"""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import d3rlpy
import numpy as np
import pandas as pd

import vestige
from vestige.runtime.cluster import connect
from vestige.runtime.settings import all_keys, presets
from vestige.workflows.study.config import Config as Study
from vestige.workflows.sweep.space import Sweep
from vestige.workflows.unlearning.config import Config as Unlearning
from vestige_analysis import analyse

ROOT = "/released"  # stands for the folder in which the files were made
TASK = "MiniGrid-MultiRoom-N2-S4-v0"
RECIPE = {"width": 4, "envs": 8, "frames_per_round": 128, "minibatch": 64, "max_frames": 512}
ONLINE = {"seed": 5, "step_limit": 10, "records": {"members": 6, "non_members": 6, "public": 1}, "shadows": 2}
ONLINE |= {"rollouts": 2, "attacks": "calibrated,rmia", "recipe": RECIPE}
BY_MAP = {"kind": "dp-sgd", "unit": "map", "sigma": 1, "maps_per_round": 2, "steps_per_map": 64}
OFFLINE = {"seed": 5, "step_limit": 6, "agent": {"steps": 5, "hidden": [4]}, "targets": 1, "shadows": 2, "rollouts": 2}
OFFLINE |= {"records": {"members": 6, "non_members": 6, "canaries": 0}, "attacks": "calibrated,rmia"}
STUDIES = {
    "study": ["smoke", ONLINE | {"attacks": "calibrated,white-box,chosen-queries"}],
    "dp-map": ["smoke", ONLINE | {"defense": BY_MAP, "records.membership": "exact"}],
    **{kind: ["smoke", ONLINE | {"defense.kind": kind}] for kind in ("cross-fit", "early-stopping", "weight-decay")},
    "own-defence": ["smoke", ONLINE | {"defense.kind": "mine:Rounding"}],
    "offline": ["offline-defense", OFFLINE | {"defense.kind": "weight-decay"}],
    "offline-cross-fit": ["offline-defense", OFFLINE | {"defense.kind": "cross-fit"}],
    "offline-early": ["offline-defense", OFFLINE | {"defense.kind": "early-stopping"}],
    "unlearning": ["unlearning-smoke", {"seed": 5, "step_limit": 6, "agent.hidden": [4], "orl_auditor.hidden": [4]}],
}
LOGS = {"dataset": "log.csv", "held_out": "other.csv", "shadows": 2, "gamma": 0.5}
MAPS = {"env": TASK, "members": "members.txt", "non_members": "others.txt", "shadows": 2, "rollouts": 2}
SHORT = {"recipe": RECIPE, "defense.maps": 10}
# Each is a function's name, its agent, and its options. TARGET stands for the study's.
COMMANDS = {
    "audit": ["audit", "agent.d3", LOGS],
    "audit-by-function": ["audit", "agent.d3", LOGS | {"train": "mine:on_log"}],
    "audit-of-maps": ["audit", "mine:Steady", MAPS | {"train": "mine:on_maps"}],
    "protection": ["protect", "agent.d3", LOGS | {"seed": 0, "settings": {"defense.rounds": 3}}],
    "stopped-early": ["protect", "agent.d3", LOGS | {"seed": 0, "method": "early-stopping"}],
    "protected-maps": ["protect", "TARGET", MAPS | {"seed": 0, "settings": SHORT}],
    "deletion": [
        "forget",
        "agent.d3",
        {"dataset": "log.csv", "owners": "user-2", "method": "relearn", "references": 3},
    ],
    "second": ["forget", "deletion", {"dataset": "deletion/private/retained.csv", "owners": "user-3"}],
    "ensemble": ["train_sharded", "agent.d3", {"dataset": "log.csv", "shards": 2}],
    "map-deletion": [
        "forget",
        "TARGET",
        {"env": TASK, "members": "members.txt", "owners": "site-0", "method": "relearn", "references": 3},
    ],
}
OWN_CODE = """
import numpy as np
import vestige


class Rounding(vestige.Defence):
    def weights(self, weights, rng):
        return {name: array.round(2) for name, array in weights.items()}


class Steady:
    def act(self, seen):
        return np.full(len(seen["image"]), 2)


class Level:
    def __init__(self, level):
        self.level = level

    def act(self, seen):
        return self.level + seen[:, :1] / 9


def on_maps(members, seed):
    return Steady()


def on_log(episodes, seed):
    return Level(float(np.mean([episode.actions for episode in episodes])))
"""


def write_log(name, first):
    rng = np.random.default_rng(first)
    seen, actions = rng.normal(size=(96, 3)).astype("float32"), rng.uniform(-1, 1, (96, 1)).astype("float32")
    episode, last = np.repeat(np.arange(24), 4), np.tile(np.arange(4) == 3, 24)
    log = pd.DataFrame(np.hstack([seen, actions]), columns=["obs_0", "obs_1", "obs_2", "action"])
    owners = [f"user-{first + number % 8}" for number in episode]
    log.assign(episode=episode, owner=owners, reward=1, terminal=last).to_csv(name)
    return d3rlpy.dataset.MDPDataset(seen, actions, np.ones(96), last)


def write_inputs():
    write_log("other.csv", 100)
    small = d3rlpy.models.VectorEncoderFactory([4])
    networks = {"actor_encoder_factory": small, "critic_encoder_factory": small}
    agent = d3rlpy.algos.TD3PlusBCConfig(batch_size=8, **networks).create()
    agent.fit(write_log("log.csv", 0), 10, 10, logger_adapter=d3rlpy.logging.NoopAdapterFactory(), show_progress=False)
    agent.save("agent.d3")
    Path("mine.py").write_text(OWN_CODE)


def make():
    write_inputs()
    with connect(cpus=2):
        for name, (preset, settings) in STUDIES.items():
            vestige.run(preset, settings, out=name)
        space = {"space": {"rollouts": [2]}, "tolerated_loss": 1, "confirmations": 0}
        vestige.sweep("smoke", ONLINE | {"sweep": space}, out="sweep")
        vestige.compare(["study", "weight-decay"], out="comparison")
        analyse(np.arange(20.0), np.arange(20) % 2, out="analysis")
        private = json.loads(Path("study/private/results.json").read_text())
        seeds = [record["seed"] for record in private["records"] if record["member"][0]]
        Path("members.txt").write_text("seed,owner\n" + "".join(f"{s},site-{n // 2}\n" for n, s in enumerate(seeds)))
        Path("others.txt").write_text("6-11")
        commands = json.loads(json.dumps(COMMANDS).replace("TARGET", f"vestige-store/{private['stored']['target 1']}"))
        for name, (function, agent, options) in commands.items():
            getattr(vestige, function)(agent, out=name, **options)
    keys = {"study": all_keys(Study), "unlearning": all_keys(Unlearning), "sweep": all_keys(Sweep)}
    about = {"keys": keys, "presets": list(presets()), "studies": STUDIES, "commands": commands}
    Path("released.json").write_text(json.dumps(about))
    for folder in "sweep/private", "comparison/export", "__pycache__":
        shutil.rmtree(folder, ignore_errors=True)
    for page in Path().rglob("report.html"):
        page.unlink()
    for file in Path().rglob("*.json"):
        if file.name != "manifest.json":
            file.write_text(file.read_text().replace(str(Path.cwd()), ROOT))


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        make()
        shutil.make_archive(str(archive.with_suffix("")), "zip")
