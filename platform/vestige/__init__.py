"""Vestige measures what a reinforcement-learning agent reveals about its training data.

The names below are the public interface. Every submodule is internal.
"""

from vestige.commands import PlannedAgent, dry_run, report, run
from vestige_analysis.errors import UserError

__all__ = ["PlannedAgent", "UserError", "dry_run", "report", "run"]
