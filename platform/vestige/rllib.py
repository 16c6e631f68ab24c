"""Two parts for a PPO config in your own RLlib project. Importing this imports RLlib."""

from vestige.agents.critic_defense import CriticDefense
from vestige.training.rllib.advantages import Advantages

__all__ = ["Advantages", "CriticDefense"]
