"""What only an unlearning study asks: the two papers' auditors, U-LiRA, and each signal by itself."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from vestige.agents.d3rlpy.ensemble import members
from vestige.agents.on_log import ask_log, best_actions
from vestige.records.trajectories import Trajectories
from vestige.runtime.jobs import Job
from vestige.runtime.keys import PROBE_VERSION, content_key
from vestige.runtime.store import Entry
from vestige.training.trainer import Trainer
from vestige_analysis.attacks.calibrated import residual_scores, u_lira
from vestige_analysis.attacks.fingerprints import orl_auditor, trajauditor
from vestige_analysis.signals import Shadow, Signals

__all__ = ["critic_job", "fingerprint_job", "further_scores", "orl_auditor", "trajauditor"]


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
    judge: tuple[Entry, int, float] | None,
    seed: int,
) -> Job:
    """ORL-Auditor's, from its `critic` under that key. TrajAuditor's too, given a `judge`, its draws and its noise."""

    def run() -> Iterator[Entry]:
        from vestige.agents.d3rlpy.algos import unpack
        from vestige.probes import orl_critic
        from vestige.probes.trajauditor import perturbed_values

        player, states = trainer.open(agent, pool, seed), pool.steps("observations")
        actions = best_actions(player, ask_log(player, pool, states))
        actions = actions.ravel() if actions.dtype.kind in "iu" else actions
        arrays = {"orl-auditor": orl_critic.values(critic[1], states, actions)[None]}
        if judge:
            judges, rng = [*map(unpack, members(judge[0]))], np.random.default_rng(seed)
            draws = (rng.normal(0, judge[2] * states.std(0), states.shape) for _ in range(judge[1]))  # alike for all
            values = [[perturbed_values(own, states, actions, draw) for own in judges] for draw in draws]
            arrays["trajauditor"] = np.mean(values, 1)
        yield Entry(arrays, {})

    how = {"agent": agent.facts["sha256"], "pool": pool.identity, "orl_critic": critic[0], "seed": seed}
    how["trajauditor"] = judge and [judge[0].facts["sha256"], *judge[1:]]
    traces = {name: sorted({*own, *agent.facts.get(name, ())}) for name, own in pool.traces.items()}
    return Job(label, content_key("probes", PROBE_VERSION, **how), run, facts=traces)


def further_scores(
    targets: Sequence[Signals], references: Sequence[Shadow], unlearned: Sequence[Shadow], contested: np.ndarray
) -> Mapping[str, np.ndarray]:
    """Each signal by itself, and U-LiRA if there are references that the method has `unlearned`."""
    found = residual_scores(references, targets)
    return found | ({"u-lira": u_lira(unlearned, targets, contested)} if unlearned else {})
