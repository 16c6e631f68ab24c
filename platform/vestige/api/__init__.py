"""The public functions. Imports that take seconds are inside them, so that `vestige --help` answers at once."""
