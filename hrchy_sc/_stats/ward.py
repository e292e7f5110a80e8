"""Ward clustering, plain and within given groups."""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, ward


def ward_groups(points: np.ndarray, count: int, within: np.ndarray | None = None) -> np.ndarray:
    """Cluster the rows into `count` groups that never join rows of different `within`.

    Each part has its own tree, and all trees are cut at one height. Equal rows are never split, so there may be fewer.
    """
    within = np.zeros(len(points), int) if within is None else within
    parts = [np.flatnonzero(within == part) for part in np.unique(within)]
    trees = [ward(points[rows]) if len(rows) > 1 else np.empty((0, 4)) for rows in parts]
    heights = np.concatenate([tree[:, 2] for tree in trees])
    owner = np.repeat(np.arange(len(parts)), [len(tree) for tree in trees])
    undone = np.argsort(-heights, kind="stable")[: max(count - len(parts), 0)]
    pieces = 1 + np.bincount(owner[undone[heights[undone] > 1e-12]], minlength=len(parts))
    groups = np.empty(len(points), int)
    for rows, tree, n, first in zip(parts, trees, pieces, pieces.cumsum() - pieces, strict=True):
        groups[rows] = first + (cut_tree(tree, n_clusters=n).ravel() if 1 < n < len(rows) else np.arange(len(rows)) % n)
    return groups
