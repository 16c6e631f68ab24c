"""CriticDefense's noise, and the wrapper that puts it on the value function of any RLModule."""

from typing import TYPE_CHECKING, Any

import numpy as np

from vestige_analysis.errors import UserError

if TYPE_CHECKING:  # the driver does not pay for it
    from torch import Tensor


def with_noise(values: np.ndarray, r: float, rng: np.random.Generator) -> np.ndarray:
    """(V + [u < R]·u·R) mod 1. A sigmoid can round up to 1, so a value without noise skips the modulo."""
    if not r:
        return values
    u = rng.random(values.shape)
    return np.where(u < r, (values + u * r) % 1, values).astype(values.dtype)


class CriticDefense:
    """Put it before a PyTorch RLModule among a class's bases, and every `compute_values` has CriticDefense's noise.

    Attributes:
        r: The share of the values that get noise, and its scale.
        value_range: The lowest and the highest discounted return of the task. A sigmoid squeezes the module's values
            between them, since the noise wraps around. With None, the module itself keeps them between 0 and 1.

    Example:
        class Defended(CriticDefense, DefaultPPOTorchRLModule):
            r = 0.3
    """

    r: float = 0.3
    value_range: tuple[float, float] | None = (0.0, 1.0)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        earlier = cls.__mro__[1 : cls.__mro__.index(CriticDefense)]
        if any("compute_values" in vars(base) and not issubclass(base, CriticDefense) for base in earlier):
            raise UserError(f"CriticDefense must come first among the bases of {cls.__name__}, or it adds no noise")
        if any("compute_values" in vars(base) for base in (cls, *earlier)):
            raise UserError(
                f"{cls.__name__} has its own compute_values, which would bypass CriticDefense. Move that to a base "
                "class that comes after CriticDefense"
            )
        if not 0 <= cls.r <= 1:
            raise UserError(f"{cls.__name__}.r must lie between 0 and 1, not {cls.r}")
        if cls.value_range and not cls.value_range[0] < cls.value_range[1]:
            raise UserError(f"{cls.__name__}.value_range must be (lowest, highest), not {cls.value_range}")

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> "Tensor":
        values = super().compute_values(batch, embeddings)  # type: ignore[misc]
        low, high = self.value_range or (0, 1)
        if self.value_range:
            _check_range(batch, low, high)
            values = values.sigmoid()
        exact = values.detach().cpu().numpy()
        # RLlib's `seed` reaches NumPy's global generator in each of its processes.
        noise = self.released(exact, np.random.default_rng(np.random.randint(2**31))) - exact  # noqa: NPY002
        return low + (high - low) * (values + values.new_tensor(noise))

    def released(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return with_noise(values, self.r, rng)


def _check_range(batch: dict[str, Any], low: float, high: float) -> None:
    """A target adds rewards to a value that may be wrong, so it may overshoot by as much as the range is wide."""
    if "value_targets" not in batch:
        return
    targets = batch["value_targets"][batch["loss_mask"]] if "loss_mask" in batch else batch["value_targets"]
    if len(outside := targets[(targets < low - (high - low)) | (targets > high + (high - low))]):
        raise UserError(
            f"CriticDefense keeps values between {low:g} and {high:g}, and the task gave a return of "
            f"{float(outside[0]):.3g}. Set value_range to its lowest and highest discounted return"
        )
