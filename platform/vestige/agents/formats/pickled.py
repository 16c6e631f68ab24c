"""An object that a user's --trainer returned, and that has no format of its own."""

import pickle
from pathlib import Path

from vestige.agents.formats import as_agent
from vestige.agents.outside import OutsideAgent


def read(path: Path) -> OutsideAgent:
    return as_agent(pickle.loads(path.read_bytes()))  # only after --trust-pickle
