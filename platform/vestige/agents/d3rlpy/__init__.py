"""d3rlpy's offline agents."""

from typing import Any

Blueprint = dict[str, Any]  # d3rlpy's own serialised config of an agent, from which one can be built
