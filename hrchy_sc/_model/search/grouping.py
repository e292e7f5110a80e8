"""The search among groupings of structures. They are few, so all groupings can be tried, or all single moves."""

from collections.abc import Callable
from itertools import product

import numpy as np

Score = Callable[[np.ndarray], np.ndarray]
"""From candidates × structures × groups, one-hot, to a value for each candidate. Higher is better."""

_EXHAUSTIVE = 20_000


def best_grouping(score: Score, n: int, count: int) -> np.ndarray:
    """Return the group of each of n structures, using exactly `count` groups, or n if that is fewer."""
    if count >= n:
        return np.arange(n)

    def best(candidates: np.ndarray) -> tuple[float, np.ndarray]:
        member = np.eye(count)[candidates]
        complete = member.any(axis=1).all(axis=1)
        scores = np.nan_to_num(score(member[complete]), nan=-1e9)
        return float(scores.max()), candidates[complete][scores.argmax()]

    if count ** (n - 1) <= _EXHAUSTIVE:
        return best(np.array([(0, *rest) for rest in product(range(count), repeat=n - 1)]))[1]

    def climb(groups: np.ndarray) -> tuple[float, np.ndarray]:
        reached = -np.inf
        while True:
            moved = np.tile(groups, (n * count, 1))
            moved[np.arange(n * count), np.repeat(np.arange(n), count)] = np.tile(np.arange(count), n)
            value, groups = best(moved)
            if value <= reached + 1e-9:
                return value, groups
            reached = value

    rng = np.random.default_rng(0)
    starts = int(np.clip(2e8 / (n**4 * count**2), 2, 40))  # as many as take about a second
    ends = [climb(rng.permutation(n) % count) for _ in range(starts)]
    return max(ends, key=lambda end: end[0])[1]


def chain(n: int, parents: list[np.ndarray]) -> np.ndarray:
    """Return structures × levels, from the parent of each structure at each level."""
    columns = [np.arange(n)]
    for of_level in parents:
        columns.append(of_level[columns[-1]])
    return np.stack(columns, axis=1)
