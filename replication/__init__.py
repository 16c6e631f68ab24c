"""The published results: `make replicate` measures them, and `make results` writes their tables and figures."""
