"""Offline agents: datasets of trajectories, d3rlpy's algorithms, unlearning methods and their probes."""
