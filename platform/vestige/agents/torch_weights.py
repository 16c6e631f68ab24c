"""Read what `torch.save` wrote into a user's file, and run no code from it."""

from pathlib import Path
from typing import IO, Any

import torch
from torch.torch_version import TorchVersion

from vestige_analysis.errors import UserError

SAFE_FROM = "2.10"  # before it, a crafted file can corrupt memory despite `weights_only`: CVE-2026-24747
NUMPY = ["numpy.ndarray", "numpy.dtype"]
NUMPY += [f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("_reconstruct", "scalar")]


class Unread:
    """It takes the place of NumPy's objects, whose own constructors trust the sizes and types that a file states."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def load_weights(file: Path | IO[bytes]) -> Any:
    if TorchVersion(torch.__version__) < SAFE_FROM:
        raise UserError(
            f"PyTorch {torch.__version__} cannot read weights safely (CVE-2026-24747): pip install 'torch>={SAFE_FROM}'"
        )
    with torch.serialization.safe_globals([(Unread, name) for name in NUMPY]):
        return torch.load(file, "cpu", weights_only=True)
