"""The removal of episodes from an agent that learned from a log."""
