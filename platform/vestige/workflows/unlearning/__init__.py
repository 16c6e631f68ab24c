"""`vestige run` for unlearning methods."""
