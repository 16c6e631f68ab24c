"""Estimates and their intervals. Nothing here gives a verdict."""
