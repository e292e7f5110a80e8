"""Greedy merging of structures under the objective of the default preset."""

import numpy as np
from scipy.special import xlogy

from .field import Pooled


def log_likelihood(counts: np.ndarray) -> np.ndarray:
    """Return Σ C log(C / row sum) for each row of type counts."""
    size = counts.sum(axis=-1)
    return xlogy(counts, counts).sum(axis=-1) - xlogy(size, size)


def objective(pooled: Pooled, border_price: float) -> float:
    """Return the likelihood of the types given the structures, less the price of the borders."""
    return float(log_likelihood(pooled.counts).sum() - border_price * (pooled.contact.sum() - pooled.contact.trace()))


def merge_to(pooled: Pooled, count: int, border_price: float, smallest: float) -> np.ndarray:
    """Merge the pair that costs the least objective, until at most `count` remain. Return each structure's group.

    Structures that weigh less than `smallest` go first, however few remain.
    """
    counts, contact = pooled.counts.copy(), pooled.contact.copy()
    n = len(counts)
    alive, owner, own = np.ones(n, bool), np.arange(n), log_likelihood(counts)

    def costs(i: int) -> np.ndarray:
        row = own[i] + own - log_likelihood(counts[i] + counts) - 2 * border_price * contact[i]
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
        alive[j], owner[owner == j], own[i] = False, i, log_likelihood(counts[i])
        cost[j] = cost[:, j] = np.inf
        cost[i] = cost[:, i] = costs(i)
    return (np.cumsum(alive) - 1)[owner]
