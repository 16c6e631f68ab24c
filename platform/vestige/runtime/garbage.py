"""PyTorch and Ray make millions of lasting objects, and Python's collector would spend seconds on walking them."""

import atexit
import gc


def collect_less() -> None:
    """Only for a process of Vestige's own: the command line's, or a worker's."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
