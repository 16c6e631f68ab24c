"""`vestige run` for online agents."""
