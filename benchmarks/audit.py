"""Whole commands on the patients' clone, beside one `fit` of that clone by d3rlpy on one core.

Each turn has an empty store. `protect` follows the audit, as it would for a user, and so finds its shadows.
"""

import argparse
import json
import logging
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import structlog
import torch

from study import measured, processor

sys.path.append(str(Path(__file__).parents[1]))
from replication.real_logs.agents import MEMBERS, fit, split


def enlarged(table, times):
    """Further patients are copies of the real ones, with noise of a tenth of each measured column's spread."""
    rng, copies = np.random.default_rng(0), [table]
    columns = [name for name in table.filter(regex="^obs_") if table[name].nunique() > 2 and name != "obs_time"]
    fixed = table.groupby("episode")[columns].nunique().max().eq(1).to_numpy()
    for number in range(1, times):
        copy = table.assign(**{name: table[name] + number * (table[name].max() + 1) for name in ("owner", "episode")})
        by_row, by_episode = rng.normal(size=(2, len(table), len(columns)))
        noise = np.where(fixed, by_episode[pd.factorize(table.episode)[0]], by_row)
        copy[columns] = (table[columns] + 0.1 * table[columns].std().to_numpy() * noise).round(4)
        copies.append(copy)
    return pd.concat(copies, ignore_index=True)


def turn(table, folder):
    members, held_out = split(table, "owner", MEMBERS, seed=0)
    members.to_csv(folder / "train.csv", index=False)
    held_out.to_csv(folder / "held-out.csv", index=False)
    start = time.perf_counter()
    agent = fit("DiscreteBC", members, seed=0)
    found = {"patients": members.owner.nunique(), "fit": {"seconds": round(time.perf_counter() - start, 1)}}
    agent.save(str(folder / "agent.d3"))
    given = [folder / "agent.d3", "--dataset", folder / "train.csv", "--held-out", folder / "held-out.csv"]
    for command in "audit", "protect":
        found[command] = measured(command, *given, "--store", folder / "store", "--out", folder / command)
    audit, protection = (json.loads((folder / name / "results.json").read_text()) for name in ("audit", "protect"))
    found["audit"]["auc"] = audit["attacks"][audit["strongest"]]["auc"]
    found["protect"]["passed"] = protection["gate"]["passed"]
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="patients.csv, from replication.real_logs.build")
    parser.add_argument("--times", type=int, nargs="+", default=[1, 1, 1, 10], help="each turn's multiple of the log")
    options = parser.parse_args()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    torch.set_num_threads(1)
    table, turns = pd.read_csv(options.log), []
    for times in options.times:
        with tempfile.TemporaryDirectory() as folder:
            turns.append(turn(enlarged(table, times), Path(folder)))
        print(turns[-1], file=sys.stderr)
    print(json.dumps({"processor": processor(), "turns": turns}))


if __name__ == "__main__":
    main()
