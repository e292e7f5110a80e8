"""Ward clustering, plain and within given groups."""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, ward


def ward_groups(points: np.ndarray, count: int, within: np.ndarray | None = None) -> np.ndarray:
    """Cluster the rows into `count` groups that never join rows of different `within`.

    Each part has its own tree, and all trees are cut at one height. Equal rows are never split, so there may be fewer.
    """
    if within is None:
        within = np.zeros(len(points), int)
    parts = [np.flatnonzero(within == part) for part in np.unique(within)]
    trees = [_linkage(points[rows]) for rows in parts]

    groups = np.empty(len(points), int)
    first_group = 0
    for rows, tree, n_groups in zip(parts, trees, _groups_in_each(trees, count), strict=True):
        groups[rows] = first_group + _cut(tree, n_groups)
        first_group += n_groups
    return groups


def _linkage(points: np.ndarray) -> np.ndarray:
    if len(points) < 2:
        return np.empty((0, 4))
    return ward(points)


def _groups_in_each(trees: list[np.ndarray], count: int) -> np.ndarray:
    """Return the number of groups in each tree once the highest merges of all are undone, to give `count` in all."""
    heights = np.concatenate([tree[:, 2] for tree in trees])
    tree_of_merge = np.repeat(np.arange(len(trees)), [len(tree) for tree in trees])
    n_splits = max(count - len(trees), 0)
    highest = np.argsort(-heights, kind="stable")[:n_splits]
    undone = highest[heights[highest] > 1e-12]
    return 1 + np.bincount(tree_of_merge[undone], minlength=len(trees))


def _cut(tree: np.ndarray, n_groups: int) -> np.ndarray:
    n_points = len(tree) + 1
    if n_groups == 1:
        return np.zeros(n_points, int)
    if n_groups == n_points:
        return np.arange(n_points)
    return cut_tree(tree, n_clusters=n_groups).ravel()
