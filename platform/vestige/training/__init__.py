"""Trainers, which turn specs into agents."""
