"""What a dry run lists."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PlannedAgent:
    """An agent that a command needs, and whether the store already holds it."""

    name: str
    records: int
    max_frames: int  # for an offline agent, its updates; 0 where a user's function decides
    stored: bool
