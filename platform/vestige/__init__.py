"""Vestige measures what a reinforcement-learning agent reveals about its training data, and removes data from it.

The names below and those of `vestige.rllib` are the public interface. Every other submodule is internal.
"""

from vestige.api.audits import audit, protect
from vestige.api.deletions import (
    check_ledger,
    export,
    forget,
    load_agent,
    purge,
    report_ledger,
    train_sharded,
    update,
    verify,
)
from vestige.api.research import check_part, load_run
from vestige.api.studies import collect_dataset, compare, dataset_info, dry_run, report, run, save_dashboard, sweep
from vestige.runtime.jobs import PlannedAgent
from vestige.runtime.parts import Defence, method, signal
from vestige_analysis.errors import UserError

__all__ = ["PlannedAgent", "UserError", "protect", "report_ledger"]
__all__ += ["Defence", "check_part", "load_run", "method", "signal"]
__all__ += ["collect_dataset", "compare", "dataset_info", "dry_run", "report", "run", "save_dashboard", "sweep"]
__all__ += ["audit", "check_ledger", "export", "forget", "load_agent", "purge", "train_sharded", "update", "verify"]
