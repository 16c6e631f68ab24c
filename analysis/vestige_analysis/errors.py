"""The exceptions whose message says all: the command line prints them without a traceback."""


class UserError(Exception):
    """A mistake that the user can correct."""


class Failure(RuntimeError):
    """Trouble with the machines, such as a full disk or a worker that keeps dying."""
