"""What every workflow stands on: the store, the scheduler, Ray, settings, users' own code and W&B."""

from vestige.runtime.patches import before_imports

before_imports()
