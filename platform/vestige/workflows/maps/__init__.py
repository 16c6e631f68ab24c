"""`vestige forget` for an agent that plays: remove maps, or other records that seeds give."""
