"""Greedy merging of structures, by what each merge costs in likelihood and saves in borders."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import entr
from torch import Tensor

from ..content.composition import Composition
from ..content.profiles import Counts
from ..data.products import to_numpy


@dataclass(frozen=True)
class Pooled:
    """All that merging and grouping need to know about a set of structures."""

    counts: Counts
    contact: np.ndarray
    """Structures × structures, symmetric: the weight of the edges between them. A row sums to its structure's size."""

    @classmethod
    def of(cls, content: Composition, soft: Tensor, around: Tensor) -> Self:
        """Sum types and edges by structure. `around` is the mean of `soft` over each row's neighbours."""
        contact = to_numpy((soft * content.weight[:, None]).T @ around)
        return cls(content.count(soft)[0], (contact + contact.T) / 2)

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
    """What a partition pays, in nats."""

    border: float
    """For a cell whose neighbours all lie in other structures."""
    labels: float
    """For each nat of a cell's label, so that a small, distinct niche goes before a chance split of a large region."""

    def of(self, pooled: Pooled) -> float:
        """Return the price of a partition, up to a constant."""
        return self.border * pooled.border + self.labels * float(entr(pooled.sizes).sum())

    def saved_by_merging(self, pooled: Pooled) -> np.ndarray:
        """Return, for each pair of structures, by how much merging them lowers the price."""
        sizes = pooled.sizes
        entropy = entr(sizes) + entr(sizes)[:, None] - entr(sizes + sizes[:, None])
        return 2 * self.border * pooled.contact + self.labels * entropy


def merge_to(pooled: Pooled, count: int, prices: Prices, room: np.ndarray, family: np.ndarray) -> np.ndarray:
    """Merge the cheapest pair until at most `count` structures remain. Return each structure's group.

    `room` is each structure's size over the least that is allowed. Those below 1 go first, however few remain.
    Only structures of the same `family` can merge.
    """
    groups = np.arange(len(pooled))
    losses = np.array([pooled.losses(structure) for structure in range(len(pooled))])
    while len(pooled) > 1:
        cost = losses - prices.saved_by_merging(pooled)
        np.fill_diagonal(cost, np.inf)
        cost[family[:, None] != family] = np.inf
        has_partner = np.isfinite(cost).any(axis=1)
        if (room[has_partner] < 1).any():
            first = int(np.where(has_partner, room, np.inf).argmin())
            second = int(cost[first].argmin())
        elif len(pooled) > count and has_partner.any():
            first, second = divmod(int(cost.argmin()), len(pooled))
        else:
            break
        kept, gone = sorted([first, second])
        step = np.insert(np.arange(len(pooled) - 1), gone, kept)
        groups = step[groups]
        pooled = pooled.grouped(step)
        room = np.bincount(step, room)
        family = np.delete(family, gone)
        losses = np.delete(np.delete(losses, gone, axis=0), gone, axis=1)
        losses[kept] = losses[:, kept] = pooled.losses(kept)
    return groups
