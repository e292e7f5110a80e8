"""The search among groupings of structures. They are few, so all groupings can be tried, or all single moves."""

from collections.abc import Callable
from itertools import product

import numpy as np

Score = Callable[[np.ndarray], np.ndarray]
"""From candidates × structures × groups, one-hot, to a value for each candidate. Higher is better."""

# Up to this many groupings, all are tried.
_EXHAUSTIVE = 20_000


def best_grouping(score: Score, n_structures: int, n_groups: int) -> np.ndarray:
    """Return the group of each structure. No group is empty, so there are at most as many as structures."""
    if n_groups >= n_structures:
        return np.arange(n_structures)

    if n_groups ** (n_structures - 1) <= _EXHAUSTIVE:
        # The groups' numbers are arbitrary, so the first structure can stay in group 0.
        others = product(range(n_groups), repeat=n_structures - 1)
        candidates = np.array([(0, *groups) for groups in others])
        _, groups = _best_candidate(score, candidates, n_groups)
        return groups

    rng = np.random.default_rng(0)
    n_starts = int(np.clip(2e8 / (n_structures**4 * n_groups**2), 2, 40))  # as many as take about a second
    starts = [rng.permutation(n_structures) % n_groups for _ in range(n_starts)]
    optima = [_hill_climb(score, start, n_groups) for start in starts]
    _, groups = max(optima, key=lambda optimum: optimum[0])
    return groups


def _best_candidate(score: Score, candidates: np.ndarray, n_groups: int) -> tuple[float, np.ndarray]:
    """Return the highest score and its row of `candidates`, among the rows that leave no group empty."""
    member = np.eye(n_groups)[candidates]
    complete = member.any(axis=1).all(axis=1)
    scores = np.nan_to_num(score(member[complete]), nan=-1e9)
    return float(scores.max()), candidates[complete][scores.argmax()]


def _hill_climb(score: Score, groups: np.ndarray, n_groups: int) -> tuple[float, np.ndarray]:
    """Make the best move of one structure to another group, until none helps. Return the score and the groups."""
    n_structures = len(groups)
    n_moves = n_structures * n_groups
    moved_structure = np.repeat(np.arange(n_structures), n_groups)
    new_group = np.tile(np.arange(n_groups), n_structures)
    previous_value = -np.inf
    while True:
        candidates = np.tile(groups, (n_moves, 1))
        candidates[np.arange(n_moves), moved_structure] = new_group
        value, groups = _best_candidate(score, candidates, n_groups)
        if value <= previous_value + 1e-9:
            return value, groups
        previous_value = value


def ancestor_table(n_structures: int, parents: list[np.ndarray]) -> np.ndarray:
    """Return structures × levels, from the parent of each structure at each level."""
    columns = [np.arange(n_structures)]
    for parent in parents:
        columns.append(parent[columns[-1]])
    return np.stack(columns, axis=1)
