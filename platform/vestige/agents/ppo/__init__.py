"""The PPO agents that Vestige trains itself."""
