"""Errors whose message says all: the command line prints them without a traceback."""


class UserError(Exception):
    """A mistake that the user can correct."""


class Failure(RuntimeError):
    """Trouble with the machines, such as a full disk or a worker that keeps dying."""


def check_format(found: int, known: int, holder: object = "it") -> None:
    if found > known:
        raise UserError(f"{holder} has format {found}, from a newer Vestige: upgrade to read it")
