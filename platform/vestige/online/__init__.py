"""Online agents: PPO on a secret set of maps, and the study that tries to recover that set."""

import os

# MiniGrid imports pygame, which otherwise prints a greeting.
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
