"""The tree above the finest level, searched one level at a time."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from .field import Field, Pooled
from .grouping import Kinship, best_grouping


def chain(units: int, parents: Sequence[np.ndarray]) -> np.ndarray:
    """Return units × levels, from the parent of each structure at each level."""
    columns = [np.arange(units)]
    for of_level in parents:
        columns.append(of_level[columns[-1]])
    return np.stack(columns, axis=1)


def search_tree(field: Field, baseline: Tensor, member: Tensor, counts: Sequence[int | None]) -> np.ndarray:
    """Group the units into upper levels of these sizes, where None is chosen. Return units × levels.

    `member` is cells × units, one-hot, and `baseline` has the type frequencies of each cell's sample.
    """
    used = member.any(dim=0)
    pooled, parents = field.pool(member[:, used]), []
    in_samples = ((member[:, used] * field.weight[:, None]).T @ baseline).double().cpu().numpy()
    for i, count in enumerate(counts):
        kinship = Kinship(pooled, in_samples)
        count = count or kinship.clearest_count(least=max(filter(None, counts[i:]), default=2))
        parents.append(groups := best_grouping(kinship, len(in_samples), count))
        summed = np.eye(groups.max() + 1)[groups].T
        pooled, in_samples = Pooled(summed @ pooled.counts, summed @ pooled.contact @ summed.T), summed @ in_samples
    # A unit without training cells, should it win a cell elsewhere, joins the unit before it.
    return chain(int(used.sum()), parents)[(used.cumsum(dim=0) - 1).clamp_min(0).cpu().numpy()]
