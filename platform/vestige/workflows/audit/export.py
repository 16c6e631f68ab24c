"""Write an audited agent's policy alone, in its own format."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from vestige.agents.formats import open_agent
from vestige.agents.outside import NORM_SUFFIX
from vestige.workflows.audit.in_environment import InEnvironment
from vestige_analysis.errors import Failure

EXPORT_CHECKS = 50  # records on which an export must act the same


def export_policy(plan: InEnvironment, path: Path) -> None:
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
