"""The presets, installed as `vestige.presets`."""
