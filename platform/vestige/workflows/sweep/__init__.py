"""Sweeps: many studies as the trials of one Ray Tune experiment."""
