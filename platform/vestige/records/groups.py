"""Groups of people whose data appear in one another's observations, such as the players of one game."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components


def joined_groups(owners: Sequence[str], groups: Sequence[str]) -> list[str]:
    """For each episode, its group. Groups that share an owner become one, under the first of their names."""
    owner, (names, group) = np.unique(owners, return_inverse=True)[1], np.unique(groups, return_inverse=True)
    size = len(names) + owner.max() + 1
    links = sparse.coo_array((np.ones(len(group)), (group, len(names) + owner)), shape=(size, size))
    joined = connected_components(links, directed=False)[1][: len(names)]
    return names[np.unique(joined, return_index=True)[1][joined][group]].tolist()
