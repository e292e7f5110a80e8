"""Greedy merging of structures under the objective of the default preset."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from .field import Pooled


@dataclass(frozen=True)
class Prices:
    """What a partition pays, in nats."""

    border: float
    """For a cell whose neighbours all lie in other structures."""
    labels: float
    """For each nat of the labels' entropy, so that a small, distinct niche goes before half of a large region."""


def _worth(counts: np.ndarray, prices: Prices) -> np.ndarray:
    """Return Σ C log(C / row sum), less the price of the label, for each row of type counts."""
    size = counts.sum(axis=-1)
    return xlogy(counts, counts).sum(axis=-1) - (1 - prices.labels) * xlogy(size, size)


def objective(pooled: Pooled, prices: Prices) -> float:
    """Return the likelihood of the types given the structures, less the prices."""
    return float(_worth(pooled.counts, prices).sum() - prices.border * (pooled.contact.sum() - pooled.contact.trace()))


def merge_to(pooled: Pooled, count: int, prices: Prices, smallest: float) -> np.ndarray:
    """Merge the pair that costs the least objective, until at most `count` remain. Return each structure's group.

    Structures that weigh less than `smallest` go first, however few remain.
    """
    counts, contact = pooled.counts.copy(), pooled.contact.copy()
    n = len(counts)
    alive, owner, own = np.ones(n, bool), np.arange(n), _worth(counts, prices)

    def costs(i: int) -> np.ndarray:
        row = own[i] + own - _worth(counts[i] + counts, prices) - 2 * prices.border * contact[i]
        return np.where(alive & (np.arange(n) != i), row, np.inf)

    cost = np.array([costs(i) for i in range(n)])
    for remaining in range(n, 1, -1):
        size = np.where(alive, contact.sum(axis=1), np.inf)
        if size.min() < smallest:
            j = int(size.argmin())
            i = int(cost[j].argmin())
        elif remaining > count:
            i, j = divmod(int(cost.argmin()), n)
        else:
            break
        counts[i] += counts[j]
        contact[i] += contact[j]
        contact[:, i] += contact[:, j]
        contact[j] = contact[:, j] = 0
        alive[j], owner[owner == j], own[i] = False, i, _worth(counts[i], prices)
        cost[j] = cost[:, j] = np.inf
        cost[i] = cost[:, i] = costs(i)
    return (np.cumsum(alive) - 1)[owner]
