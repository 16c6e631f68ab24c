"""`vestige audit`."""
