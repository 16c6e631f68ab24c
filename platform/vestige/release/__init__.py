"""The audit of an agent that was trained elsewhere."""
