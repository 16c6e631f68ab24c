"""Deletion requests: remove episodes from a user's d3rlpy agent, verify that, and keep the record."""
