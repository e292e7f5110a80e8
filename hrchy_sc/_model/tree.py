"""The tree above the finest level, searched one level at a time."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from . import losses
from .field import Pooled
from .grouping import Kinship, Score, best_grouping
from .network import structure_graph
from .settings import Settings


def chain(units: int, parents: Sequence[np.ndarray]) -> np.ndarray:
    """Return units × levels, from the parent of each structure at each level."""
    columns = [np.arange(units)]
    for of_level in parents:
        columns.append(of_level[columns[-1]])
    return np.stack(columns, axis=1)


def search_tree(pooled: Pooled, counts: Sequence[int | None], settings: Settings, cells: int) -> np.ndarray:
    """Group the units into upper levels of these sizes, where None is chosen. Return units × levels."""
    used = pooled.contact.sum(axis=1) > 0
    pooled, parents = Pooled(pooled.counts[used], pooled.contact[np.ix_(used, used)]), []
    for i, count in enumerate(counts):
        kinship = Kinship(pooled, cells)
        count = count or kinship.clearest_count(least=max(filter(None, counts[i:]), default=2))
        score = kinship if settings.objective == "likelihood" else _paper_score(pooled, settings)
        parents.append(best_grouping(score, len(pooled.counts), count))
        pooled = pooled.grouped(parents[-1])
    # A unit without training cells, should it win a cell elsewhere, joins the unit before it.
    return chain(used.sum(), parents)[np.maximum(np.cumsum(used) - 1, 0)]


def _paper_score(pooled: Pooled, settings: Settings) -> Score:
    """Score groupings by the loss that the paper's upper level is trained with."""
    graph = structure_graph(torch.tensor(pooled.contact).float(), settings.pruning)

    def loss(member: Tensor) -> Tensor:
        return losses.dense_mincut(50 * member, graph) + settings.balance * losses.imbalance(member)

    return lambda member: -torch.vmap(loss)(torch.tensor(member).float()).numpy()
