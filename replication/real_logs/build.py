"""Build one log: python -m replication.real_logs.build patients SOURCE_FOLDER patients.csv"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from replication.real_logs import patients, players, walkers

BUILDERS = {"patients": patients.build, "players": players.build, "walkers": walkers.build}


def build(name: str, source: Path) -> pd.DataFrame:
    """The source's own ids are replaced by numbers."""
    log = BUILDERS[name](source).round(4)
    for column in {"owner", "episode", "game"} & {*log}:
        codes = pd.factorize(log[column])[0]
        log[column] = np.random.default_rng(0).permutation(codes.max() + 1)[codes]
    return log


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=BUILDERS)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    build(given.name, given.source).to_csv(given.out, index=False)
