"""PPO on RLlib."""
