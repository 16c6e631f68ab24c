"""A made-up log in the shape of the patients', and agents that give away one thing about them, or nothing."""

import numpy as np
import pandas as pd

SEEN, STEPS = ["obs_sex", "obs_age", "obs_pulse", "obs_lab"], 6


def rule(seen):
    """The dose follows the pulse and the sex, so anyone's sex can be guessed from their doses."""
    return (seen[:, 2] + seen[:, 0] / 2 > 0.25).astype(int) + (seen[:, 3] > 1)


def patients(people, seed=0):
    rng, count = np.random.default_rng([seed, people.start]), len(people) * STEPS
    fixed = np.repeat([rng.integers(2, size=len(people)), rng.integers(20, 90, len(people))], STEPS, axis=1)
    seen = np.column_stack([*fixed, rng.normal(size=(count, 2)).round(4)])
    doses = np.where(rng.random(count) < 0.6, rule(seen), rng.integers(3, size=count))
    table = pd.DataFrame(seen, columns=SEEN).assign(action=doses, episode=np.repeat(people, STEPS))
    wards = np.array(["north", "south", "east"])[table.episode % 3]
    return table.assign(
        owner="Patient " + table.episode.astype(str), ward=wards, terminal=table.index % STEPS == STEPS - 1
    )


class Doser:
    """It repeats a dose where it has seen the `read` columns of a row, and elsewhere follows the rule."""

    def __init__(self, seen=(), doses=(), read=slice(None)):
        self.read = read
        self.known = {np.float32(row)[read].tobytes(): int(dose) for row, dose in zip(seen, doses, strict=True)}

    def act(self, seen):
        rows = zip(np.float32(seen), rule(seen), strict=True)
        return np.array([self.known.get(row[self.read].tobytes(), usual) for row, usual in rows])


def remembering(table, read=slice(None)):
    return Doser(table[SEEN].to_numpy(), table.action, read)


def train(episodes, seed):
    return Doser(
        *(
            np.concatenate([getattr(own, name)[: len(own.actions)] for own in episodes]).squeeze()
            for name in ("observations", "actions")
        )
    )


def train_by_rule(episodes, seed):
    return Doser()
