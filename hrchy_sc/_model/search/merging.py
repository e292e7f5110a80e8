"""Greedy merging of structures, by what each merge costs in likelihood and saves in borders."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import entr
from torch import Tensor

from ..content.composition import Composition
from ..content.profiles import Counts
from ..data.products import to_numpy


def contact_matrix(weight: Tensor, soft: Tensor, around: Tensor) -> np.ndarray:
    """Return `Pooled.contact`. `around` is the mean of `soft` over each row's neighbours."""
    directed = to_numpy((soft * weight[:, None]).T @ around)
    return (directed + directed.T) / 2


@dataclass(frozen=True)
class Pooled:
    """All that merging and grouping need to know about a set of structures."""

    counts: Counts
    contact: np.ndarray
    """Structures × structures, symmetric: the weight of the edges between them. A row sums to its structure's size."""

    @classmethod
    def of(cls, content: Composition, soft: Tensor, around: Tensor) -> Self:
        """Sum types and edges by structure. `around` is the mean of `soft` over each row's neighbours."""
        counts, _ = content.count(soft)
        return cls(counts, contact_matrix(content.weight, soft, around))

    def __len__(self) -> int:
        return len(self.contact)

    @property
    def sizes(self) -> np.ndarray:
        """Return the weight of each structure's cells."""
        return self.contact.sum(axis=1)

    @property
    def border(self) -> float:
        """Return the weight of the edges between different structures."""
        return float(self.contact.sum() - self.contact.trace())

    def grouped(self, groups: np.ndarray) -> Self:
        """Add the structures up by group."""
        member = np.eye(groups.max() + 1)[groups]
        return type(self)(self.counts.grouped(member), member.T @ self.contact @ member)

    def losses(self, structure: int) -> np.ndarray:
        """Return the log-likelihood that is lost by merging one structure with each."""
        gain = self.counts.gain()
        return gain + gain[structure] - self.counts.joined_with(structure).gain()


@dataclass(frozen=True)
class Prices:
    """The penalties of the objective, in nats."""

    border: float
    """For a cell whose neighbours all lie in other structures."""
    labels: float
    """For each nat of a cell's label, so that a chance split of a large area merges before a small, distinct CN."""

    def of(self, pooled: Pooled) -> float:
        """Return the price of a partition, up to a constant."""
        label_entropy = float(entr(pooled.sizes).sum())
        return self.border * pooled.border + self.labels * label_entropy

    def saved_by_merging(self, pooled: Pooled) -> np.ndarray:
        """Return, for each pair of structures, by how much merging them lowers the price."""
        sizes = pooled.sizes
        entropy_apart = entr(sizes) + entr(sizes)[:, None]
        entropy_merged = entr(sizes + sizes[:, None])
        return 2 * self.border * pooled.contact + self.labels * (entropy_apart - entropy_merged)


def merge_to(
    pooled: Pooled, n_structures: int, prices: Prices, relative_size: np.ndarray, region: np.ndarray
) -> np.ndarray:
    """Merge the cheapest pair until at most `n_structures` remain. Return each structure's group.

    `relative_size` is each structure's size over the least that is allowed. Those below 1 are merged first, however
    few structures remain. Only structures in the same `region` of a guide can merge.
    """
    groups = np.arange(len(pooled))
    losses = np.array([pooled.losses(structure) for structure in range(len(pooled))])
    while len(pooled) > 1:
        cost = losses - prices.saved_by_merging(pooled)
        np.fill_diagonal(cost, np.inf)
        cost[region[:, None] != region] = np.inf
        has_partner = np.isfinite(cost).any(axis=1)
        if (relative_size[has_partner] < 1).any():
            first = int(np.where(has_partner, relative_size, np.inf).argmin())
            second = int(cost[first].argmin())
        elif len(pooled) > n_structures and has_partner.any():
            first, second = divmod(int(cost.argmin()), len(pooled))
        else:
            break

        kept, removed = sorted([first, second])
        new_index = np.insert(np.arange(len(pooled) - 1), removed, kept)
        groups = new_index[groups]
        pooled = pooled.grouped(new_index)
        relative_size = np.bincount(new_index, relative_size)
        region = np.delete(region, removed)
        losses = np.delete(losses, removed, axis=0)
        losses = np.delete(losses, removed, axis=1)
        losses[kept] = losses[:, kept] = pooled.losses(kept)
    return groups
