"""Weights & Biases, as a mirror of the public results."""
