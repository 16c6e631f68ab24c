"""One interface for every agent, and a file for each format."""
