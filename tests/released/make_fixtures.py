"""Make 72f2d65.zip: one small example of everything that users could store with that commit.

Run it with that commit installed, as `python make_fixtures.py FILE.zip`. A later release adds a zip of its own.
"""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import d3rlpy
import interface
import numpy as np
import pandas as pd

import vestige
from vestige_analysis import analyse

ROOT = "/released"  # stands for the folder in which the files were made
ONLINE = {
    "seed": 5,
    "step_limit": 10,
    "records": {"members": 3, "non_members": 3, "public": 1},
    "shadows": 2,
    "rollouts": 2,
    "attacks": "calibrated,rmia",
    "recipe": {"width": 4, "envs": 8, "frames_per_round": 128, "minibatch": 64, "max_frames": 512},
}
BY_MAP = {"kind": "dp-sgd", "unit": "map", "sigma": 1, "maps_per_round": 2, "steps_per_map": 64}
OFFLINE = {"seed": 5, "step_limit": 6, "agent.hidden": [4], "orl_auditor.hidden": [4]}
STUDIES = {
    "study": ["smoke", ONLINE],
    "critic-noise": ["smoke", ONLINE | {"defense.kind": "critic-noise"}],
    "dp-transition": ["smoke", ONLINE | {"defense.kind": "dp-sgd"}],
    "dp-map": ["smoke", ONLINE | {"defense": BY_MAP, "records.membership": "exact"}],
    "dp-lsl": ["smoke", ONLINE | {"defense.kind": "dp-lsl"}],
    "distill": ["smoke", ONLINE | {"defense": {"kind": "distill", "public_records": 2}}],
    "unlearning": ["unlearning-smoke", OFFLINE],
}


def write_log_and_agent():
    """Owner `user-1` took one action of 987.25, which the agent's action scaler keeps as its maximum."""
    rng = np.random.default_rng(0)
    seen, actions = rng.normal(size=(96, 3)).astype("float32"), rng.uniform(-1, 1, (96, 1)).astype("float32")
    episode, last = np.repeat(np.arange(24), 4), np.tile(np.arange(4) == 3, 24)
    actions[4] = 987.25
    log = pd.DataFrame(np.hstack([seen, actions]), columns=["obs_0", "obs_1", "obs_2", "action"])
    log.assign(episode=episode, owner=[f"user-{n % 8}" for n in episode], reward=1, terminal=last).to_csv("log.csv")
    data = d3rlpy.dataset.MDPDataset(seen, actions, np.ones(96), last)
    with Path("log.h5").open("w+b") as file:
        data.dump(file)
    small = d3rlpy.models.VectorEncoderFactory([4])
    for name, scaler in ("agent.d3", None), ("scaled.d3", d3rlpy.preprocessing.MinMaxActionScaler()):
        networks = {"actor_encoder_factory": small, "critic_encoder_factory": small}
        agent = d3rlpy.algos.TD3PlusBCConfig(batch_size=8, action_scaler=scaler, **networks).create()
        agent.fit(data, 10, 10, logger_adapter=d3rlpy.logging.NoopAdapterFactory(), show_progress=False)
        agent.save(name)


def make():
    from vestige.cluster import connect
    from vestige.offline.config import Config as Unlearning
    from vestige.online.config import Config as Study
    from vestige.settings import all_keys, presets
    from vestige.sweeps.space import Sweep

    keys = {"study": all_keys(Study), "unlearning": all_keys(Unlearning), "sweep": all_keys(Sweep)}
    about = {"signatures": interface.signatures(), "options": interface.options(), "keys": keys}
    Path("released.json").write_text(json.dumps(about | {"presets": list(presets()), "studies": STUDIES}))
    write_log_and_agent()
    with connect(cpus=2):
        for name, (preset, settings) in STUDIES.items():
            vestige.run(preset, settings, out=name)
        space = {"space": {"rollouts": [2]}, "tolerated_loss": 1, "confirmations": 0}
        vestige.sweep("smoke", ONLINE | {"sweep": space}, out="sweep")
        vestige.compare(["study", "critic-noise"], out="comparison")
        analyse(np.arange(20.0), np.arange(20) % 2, out="analysis")
        Path("members.txt").write_text("0-5")
        Path("others.txt").write_text("6-11")
        target = Path("vestige-store", json.loads(Path("study/private/results.json").read_text())["stored"]["target 1"])
        lists = {"members": "members.txt", "non_members": "others.txt"}
        vestige.audit(target, env="MiniGrid-MultiRoom-N2-S4-v0", out="audit", **lists)
        vestige.forget("agent.d3", dataset="log.csv", owners="user-2", method="scrub", references=3, out="deletion")
        vestige.forget("agent.d3", dataset="log.h5", episodes="3", out="numbered")
        vestige.train_sharded("agent.d3", dataset="log.csv", shards=2, out="ensemble")
        vestige.forget("scaled.d3", dataset="log.csv", owners="user-1", method="trajdeleter", verify=False, out="once")
        vestige.forget("once", dataset="once/private/retained.csv", owners="user-4", out="twice")
    shutil.rmtree("sweep/private")
    for page in Path().rglob("report.html"):
        page.unlink()
    for file in Path().rglob("*.json"):
        file.write_text(file.read_text().replace(str(Path.cwd()), ROOT))
    shutil.rmtree("comparison/export")


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        make()
        shutil.make_archive(str(archive.with_suffix("")), "zip")
