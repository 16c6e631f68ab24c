"""Training with RLlib's own PPO."""
