"""What an agent may have trained on: maps, seeds and logged trajectories."""
