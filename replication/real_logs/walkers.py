"""Volunteers who walk both ways along a corridor (Forschungszentrum Jülich, IAS-7), as PedPy ships them.

A step is a fifth of a second. The action is the next velocity, and the reward the metres of progress. Each passage
counts as a person, though one volunteer may have made several.
"""

from pathlib import Path

import numpy as np
import pandas as pd

EVERY, STEPS_PER_SECOND, NEIGHBOURS, FASTEST = 5, 5, 3, 2.5  # the first counts frames, and the last is in m/s


def build(source: Path) -> pd.DataFrame:
    """`source` holds bi_corr_400_b_03.txt."""
    names = ["owner", "frame", "x", "y", "z"]
    rows = pd.read_csv(source / "bi_corr_400_b_03.txt", sep=r"\s+", comment="#", names=names).query(
        "frame % @EVERY == 0"
    )
    rows = rows.assign(x=rows.x / 100, y=rows.y / 100).sort_values(["owner", "frame"], ignore_index=True)
    by_walker, nearest = rows.groupby("owner"), np.zeros((len(rows), 2 * NEIGHBOURS))
    for _, there in rows.groupby("frame"):
        gaps = there[["x", "y"]].to_numpy()[None] - there[["x", "y"]].to_numpy()[:, None]
        order = np.argsort(np.linalg.norm(gaps, axis=2), axis=1)[:, 1 : NEIGHBOURS + 1]
        near = np.take_along_axis(gaps, order[..., None], 1).reshape(len(there), -1)
        nearest[there.index, : near.shape[1]] = near
    direction = np.sign(by_walker.x.transform("last") - by_walker.x.transform("first"))
    log = pd.DataFrame({"owner": rows.owner, "episode": rows.owner, "step": rows.frame // EVERY})
    log = log.assign(obs_x=rows.x / 5, obs_y=rows.y / 5)
    for axis in "xy":
        log[f"obs_v{axis}"] = by_walker[axis].diff() * STEPS_PER_SECOND
    log["obs_direction"] = direction
    log[[f"obs_neighbour_{number}_{axis}" for number in range(NEIGHBOURS) for axis in "xy"]] = nearest
    for axis in "xy":
        log[f"action_v{axis}"] = (-by_walker[axis].diff(-1) * STEPS_PER_SECOND / FASTEST).clip(-1, 1)
    log = log.assign(reward=-by_walker.x.diff(-1) * direction).dropna()
    return log.assign(terminal=log.owner != log.owner.shift(-1))
