"""d3rlpy's algorithms."""
