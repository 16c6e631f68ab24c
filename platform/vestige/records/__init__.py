"""What an agent may have trained on: maps, seeds and logged trajectories."""

import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # MiniGrid imports pygame, which would print a greeting
