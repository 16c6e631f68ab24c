"""`protect` and `forget` on PPO agents of LavaCrossing, as a user would run them. It writes own-maps.json."""

import argparse
import json
import time
from pathlib import Path

import vestige

TASK, REMOVED = "MiniGrid-LavaCrossingS9N2-v0", 60


def trained(folder, members, seed):
    """A study's target, and the list of its seeds."""
    settings = {"task": TASK, "seed": seed, "records.members": members, "shadows": 1, "rollouts": 2, "attacks": "pan"}
    vestige.run(settings, out=folder / "study", store=folder.parent / "store", quiet=True)
    private = json.loads((folder / "study/private/results.json").read_text())
    seeds = sorted(one["seed"] for one in private["records"] if one["member"][0])
    (folder / "members.txt").write_text("\n".join(map(str, seeds)))
    given = {"env": TASK, "members": folder / "members.txt", "store": folder.parent / "store", "quiet": True}
    return folder.parent / "store" / private["stored"]["target 1"], seeds, given


def protected(folder, seed):
    agent, _, given = trained(folder, 40, seed)
    start, results = time.perf_counter(), vestige.protect(agent, out=folder / "protected", seed=seed, **given)
    stages = {name: results[name] for name in ("before", "after", "replicas") if results[name]}
    aucs = {name: max(one["auc"] for one in stage["attacks"].values()) for name, stage in stages.items()}
    return {"aucs": aucs, "gate": results["gate"], "cost": results["cost"], "seconds": time.perf_counter() - start}


def forgotten(folder, seed):
    agent, seeds, given = trained(folder, 2 * REMOVED, seed)
    each = {
        method: vestige.forget(agent, seeds=seeds[:REMOVED], method=method, out=folder / method, seed=seed, **given)
        for method in ("retrain", "relearn")
    }
    return {name: {key: one[key] for key in ("verdict", "audit", "returns", "frames")} for name, one in each.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    found = {"protect": protected(folder / "protect", 0)}
    found["forget"] = [forgotten(folder / f"forget-{seed}", seed) for seed in range(3)]
    (folder / "own-maps.json").write_text(json.dumps(found, indent=1))
