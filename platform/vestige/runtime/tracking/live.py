"""Write the W&B run that shows agents while they train. Its order and then each report come as lines of JSON."""

import json
import sys
from typing import Any

import wandb

from vestige.runtime.tracking.mirror import RETICENT, SECONDS_TO_SYNC


def follow(run: dict[str, Any], online: bool) -> None:
    start: dict[str, Any] = {
        **run,
        "job_type": "training",
        "dir": ".",
        "settings": RETICENT | {"init_timeout": SECONDS_TO_SYNC},
    }
    try:
        live = wandb.init(**start, mode="online" if online else "offline")
    except wandb.Error:  # it is uploaded with the others, once W&B can be reached
        live = wandb.init(**start, mode="offline")
    with live:
        known = set[str]()
        for agent, metrics in map(json.loads, sys.stdin):
            # Agents train side by side, so each has an axis of its own.
            axis = "frames" if "frames" in metrics else "updates"
            named = {f"{name}/{agent}": value for name, value in metrics.items()}
            for name in named.keys() - known - {f"{axis}/{agent}"}:
                live.define_metric(name, step_metric=f"{axis}/{agent}")
            known |= named.keys()
            live.log(named)


if __name__ == "__main__":
    follow(**json.loads(sys.stdin.readline()))
