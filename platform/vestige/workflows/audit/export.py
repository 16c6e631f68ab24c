"""Write an audited agent's policy alone, in its own format."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from vestige.agents.formats import open_agent
from vestige.agents.outside import NORM_SUFFIX, OutsideAgent
from vestige.agents.saved import Saved
from vestige.workflows.audit.in_environment import InEnvironment
from vestige_analysis.errors import Failure, UserError

EXPORT_CHECKS = 50  # records on which an export must act the same


def check(agent: OutsideAgent, path: Path) -> None:
    if taken := next(filter(Path.exists, (path, path.with_suffix(NORM_SUFFIX))), None):
        raise UserError(f"{taken} exists and would be overwritten: choose another --export-policy")
    if not agent.export:
        raise UserError(
            "--export-policy has no format to write for this agent. It takes the critic out of an actor-critic of "
            "Stable-Baselines3, rl-starter-files or Vestige, or one of RLlib without an LSTM or connectors"
        )


def export_policy(plan: InEnvironment, path: Path) -> list[Path]:
    """The files appear only once a copy that was loaded from them has played the very same episodes."""
    starts = plan.lists.starts[:EXPORT_CHECKS]
    before = plan.play(plan.agent, starts)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        assert plan.agent.export
        plan.agent.export(draft := Path(scratch, path.name))
        copy = open_agent(str(draft), next(Path(scratch).glob(f"*{NORM_SUFFIX}"), None), trust_pickle=True)
        after = plan.play(copy.fit(starts.task, plan.options.hints, starts[0].file), starts)
        if not np.array_equal(before["probabilities"], after["probabilities"]) or np.ptp(after.get("values", 0)):
            raise Failure("the exported policy does not act the same, or still has a critic, so it was not written")
        for file in Path(scratch).iterdir():
            shutil.move(file, path.parent)
    return Saved(path, {}, {}).files
