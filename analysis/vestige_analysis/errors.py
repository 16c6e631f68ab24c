"""The one exception that callers are expected to handle."""


class UserError(Exception):
    """A mistake that the user can correct. The message names the cause and needs no traceback."""
