"""The one evaluation: train the shadows, probe every agent, and run the attacks.

Only this package imports the probes and the attacks.
"""
