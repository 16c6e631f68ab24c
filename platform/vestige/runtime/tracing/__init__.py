"""Record one training step as PyTorch's operators, and replay it without the Python and the autograd around them.

It is to a CPU what a CUDA graph is to a GPU, and has the same condition: the step must do the same operations on the
same shapes each time. Whatever else has to happen at each step goes through `each_time`.
"""

from vestige.runtime.tracing.graph import each_time
from vestige.runtime.tracing.replay import Traced

__all__ = ["Traced", "each_time"]
