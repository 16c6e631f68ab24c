"""What only an unlearning study asks: the two papers' auditors, U-LiRA, and each signal by itself."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from vestige.agents.d3rlpy.ensemble import members
from vestige.agents.on_log import ask_log, best_actions
from vestige.records.trajectories import Trajectories
from vestige.runtime.jobs import Job
from vestige.runtime.keys import PROBE_VERSION, content_key
from vestige.runtime.store import Entry
from vestige.training.trainer import Trainer
from vestige_analysis.attacks import trajauditor_released as released
from vestige_analysis.attacks.calibrated import residual_scores, u_lira
from vestige_analysis.attacks.fingerprints import Audited, orl_auditor, trajauditor
from vestige_analysis.signals import Shadow, Signals

__all__ = [
    "Audited",
    "Judge",
    "critic_job",
    "fingerprint_job",
    "further_scores",
    "orl_auditor",
    "released",
    "trajauditor",
]


class Judge(NamedTuple):
    """A critic that values an agent's actions at perturbed states, for TrajAuditor."""

    agent: Entry
    draws: int
    noise: float | None  # in standard deviations of each coordinate. None is the noise of the authors' code


def critic_job(trajectories: Trajectories, hidden: list[int], choices: int, steps: int, seed: int) -> Job:
    def run() -> Iterator[Entry]:
        from vestige.probes import orl_critic  # only workers pay for importing PyTorch

        return orl_critic.fit(trajectories, hidden, choices, steps, seed)

    how = {"orl_critic": trajectories.identity, "hidden": hidden, "choices": choices, "steps": steps, "seed": seed}
    key = content_key("probes", PROBE_VERSION, **how)
    return Job("ORL-Auditor's critic", key, run, facts=trajectories.traces)


def fingerprint_job(
    label: str,
    agent: Entry,
    trainer: Trainer,
    pool: Trajectories,
    critic: tuple[str, Entry],
    judges: Mapping[str, Judge],
    seed: int,
) -> Job:
    """ORL-Auditor's, from its `critic` under that key; and TrajAuditor's under the name of each of the `judges`."""

    def run() -> Iterator[Entry]:
        from vestige.agents.d3rlpy.algos import unpack
        from vestige.probes import orl_critic
        from vestige.probes.trajauditor import perturbed_values

        player, states = trainer.open(agent, pool, seed), pool.steps("observations")
        actions = best_actions(player, ask_log(player, pool, states))
        actions = actions.ravel() if actions.dtype.kind in "iu" else actions
        arrays = {"orl-auditor": orl_critic.values(critic[1], states, actions)[None]}
        for name, judge in judges.items():
            critics = [*map(unpack, members(judge.agent))]
            draws = _noise(judge, states, seed, agent)
            values = [[perturbed_values(own, states, actions, draw) for own in critics] for draw in draws]
            arrays[name] = np.mean(values, 1)
        yield Entry(arrays, {})

    how = {"agent": agent.facts["sha256"], "pool": pool.identity, "orl_critic": critic[0], "seed": seed}
    how["judges"] = {name: [judge.agent.facts["sha256"], *judge[1:]] for name, judge in judges.items()}
    traces = {name: sorted({*own, *agent.facts.get(name, ())}) for name, own in pool.traces.items()}
    return Job(label, content_key("probes", PROBE_VERSION, **how), run, facts=traces)


def _noise(judge: Judge, states: np.ndarray, seed: int, agent: Entry) -> Iterator[np.ndarray]:
    """Ours is the same for every agent, so that only the agents differ. The authors' is drawn anew for each."""
    if judge.noise is None:
        rng = np.random.default_rng([seed, int(agent.facts["sha256"], 16)])
        return (rng.normal(released.NOISE_MEAN, released.NOISE_SPREAD, states.shape) for _ in range(judge.draws))
    rng, spread = np.random.default_rng(seed), judge.noise * states.std(0)
    return (rng.normal(0, spread, states.shape) for _ in range(judge.draws))


def further_scores(
    targets: Sequence[Signals], references: Sequence[Shadow], unlearned: Sequence[Shadow], contested: np.ndarray
) -> Mapping[str, np.ndarray]:
    """Each signal by itself, and U-LiRA if there are references that the method has `unlearned`."""
    found = residual_scores(references, targets)
    return found | ({"u-lira": u_lira(unlearned, targets, contested)} if unlearned else {})
