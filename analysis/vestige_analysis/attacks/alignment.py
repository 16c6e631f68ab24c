"""Whether an agent differs from its references towards the logged actions: see docs/deletion-evidence.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import scale

StepAnswers = Mapping[str, np.ndarray]  # a row for each step: `actions`, and perhaps `probabilities` and `values`
LANDMARKS, FOLDS, RIDGE = 100, 5, 3


@dataclass(frozen=True, eq=False)
class LoggedSteps:
    """The forgotten, then the held out, then a sample of the retained."""

    lengths: np.ndarray
    forgotten: int
    held_out: int
    states: np.ndarray
    actions: np.ndarray  # as logged; one-hot if discrete
    discrete: bool

    @property
    def audited(self) -> int:
        return self.forgotten + self.held_out

    @property
    def audited_steps(self) -> slice:
        return slice(self.lengths[: self.audited].sum())

    @property
    def retained_steps(self) -> slice:
        return slice(self.audited_steps.stop, None)

    def sums(self, per_step: np.ndarray) -> np.ndarray:
        """For as many episodes as there are steps."""
        starts = self.lengths.cumsum() - self.lengths
        return np.add.reduceat(per_step, starts[starts < len(per_step)])

    def own_part(self, per_step: np.ndarray) -> np.ndarray:
        """Less what a kernel regression on the other audited episodes predicts from the state."""
        features, rest = self._features, per_step.copy()
        fold = np.repeat(np.arange(self.audited) % FOLDS, self.lengths[: self.audited])
        for number in np.unique(fold):
            known = features[fold != number]
            gram = known.T @ known + RIDGE * np.eye(known.shape[1])
            weights = np.linalg.solve(gram, known.T @ per_step[fold != number])
            rest[fold == number] -= features[fold == number] @ weights
        return rest

    @cached_property
    def _features(self) -> np.ndarray:
        states = scale(self.states[self.audited_steps].astype(float))
        kernel = Nystroem(gamma=0.5 / states.shape[1], n_components=min(LANDMARKS, len(states)), random_state=0)
        return kernel.fit_transform(states)


class Alignment:
    def __init__(self, episodes: LoggedSteps, references: Sequence[StepAnswers], answered: set[str]) -> None:
        """`answered` names what the suspects answer too."""
        steps, answered = episodes.audited_steps, answered & references[0].keys()
        self._episodes, self._known = (
            episodes,
            {name: np.array([reference[name] for reference in references]) for name in answered},
        )
        self._acts = "probabilities" if "probabilities" in answered else "actions"
        gaps = episodes.actions[steps] - self._known[self._acts][:, steps]
        # What the episodes share, any agent may be better or worse at. But it is also where one person's habits lie.
        self._wanted = {"action": np.array([*map(episodes.own_part, gaps)]), "habit": gaps}

    def scores(self, own: StepAnswers, without: int | None = None) -> dict[str, np.ndarray]:
        """For each test, a score for each audited episode. `without` leaves out a reference that is to be scored."""
        episodes, found = self._episodes, {}
        used = np.arange(len(self._known["actions"])) != without
        d = (own[self._acts] - self._known[self._acts][used])[:, episodes.audited_steps]
        for name, wanted in self._wanted.items():
            e = wanted[used]
            # Over pairs of different references: one's own error would stand on both sides, and look like a trace.
            products = (d.sum(0) * e.sum(0) - (len(d) > 1) * (d * e).sum(0)).sum(1)
            found[name] = episodes.sums(products) / np.sqrt(episodes.sums(products**2) + 1e-30)
        # Unlearning can leave a mark of its own, such as values that are too low just here.
        if "values" in self._known.keys() & own.keys():
            kept, values = episodes.retained_steps, [own["values"], self._known["values"][used].mean(0)]
            mine, usual = ((one - one[kept].mean()) / (one[kept].std() + 1e-9) for one in values)
            gaps = episodes.sums(mine - usual) / episodes.lengths
            found["value"] = gaps[: episodes.audited] / (gaps[episodes.audited :].std() + 1e-3)
        return found
