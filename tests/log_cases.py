"""A ward's log in its own columns, whose doses follow a rule and noise, and agents that do or do not remember it."""

import numpy as np
import pandas as pd

SEEN = ["hr", "map", *(f"lab_{letter}" for letter in "abcdef")]
COLUMNS = {"episode": "stay_id", "owner": "patient", "step": "charttime", "observation": "hr,map,lab_*"}
COLUMNS |= {"action": "fluid,vaso", "reward": "r"}


def rule(seen):
    return np.tanh(seen[:, :2] * [1, -1] + seen[:, 2:4] / 2) / 2


def ward(patients, stays=2, steps=6, seed=0, noise=0.2, shift=0.0, habit=0.0):
    """`patients` is a range. Each has a `habit` of this spread, in what is seen of them and in their doses."""
    rng, count = np.random.default_rng([seed, patients.start]), len(patients) * stays * steps
    own = np.repeat(habit * rng.normal(size=(len(patients), len(SEEN) + 2)), stays * steps, 0)
    seen = (rng.normal(size=(count, len(SEEN))) + own[:, 2:] + shift * np.eye(len(SEEN))[0]).round(4)
    doses = (rule(seen) + noise * (rng.normal(size=(count, 2)) + own[:, :2])).clip(-0.99, 0.99).round(4)
    place = np.arange(count)
    table = {"patient": [f"Patient {number}" for number in np.repeat(patients, stays * steps)]}
    table["stay_id"] = 7000 + patients.start * stays + place // steps
    table["charttime"] = pd.Timestamp("2026-01-30 20:00") + pd.to_timedelta(4 * (place % steps), "h")
    table |= dict(zip(SEEN, seen.T, strict=True)) | {"fluid": doses[:, 0], "vaso": doses[:, 1]}
    return pd.DataFrame(table | {"r": rng.normal(size=count).round(4), "ward": "north"})


class Recall:
    """It repeats a logged dose where it has seen the very state, and elsewhere follows the rule."""

    def __init__(self, seen=(), doses=()):
        self.known = {np.float32(row).tobytes(): dose for row, dose in zip(seen, doses, strict=True)}

    def act(self, seen):
        return np.array([self.known.get(row.tobytes(), usual) for row, usual in zip(seen, rule(seen), strict=True)])


def by_heart(table=None):
    table = ward(range(40)) if table is None else table
    return Recall(table[SEEN].to_numpy(), table[["fluid", "vaso"]].to_numpy())


def by_rule():
    return Recall()


def bold():
    agent = Recall()
    agent.act = lambda seen: 2 * rule(seen)
    return agent


def astray():
    agent = Recall()
    agent.act = lambda seen: np.tanh(seen[:, -2:] ** 2) / 2
    return agent


def train(episodes, seed):
    return Recall(*(np.concatenate([getattr(one, name) for one in episodes]) for name in ("observations", "actions")))


def recalling():
    """It remembers the rows of recalled.csv."""
    return by_heart(pd.read_csv("recalled.csv"))


def train_badly(episodes, seed):
    agent = Recall()
    agent.act = lambda seen: 0.4 * rule(seen)
    return agent
