"""Distance to the border between two sets of cells."""

import numpy as np
from scipy.spatial import KDTree

from .neighbors import local_reach, neighbor_distance


def border_points(xy: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return the midpoints between touching cells of the two sides. The tissue's edge and its holes have none."""
    sides = xy[inside], xy[~inside]
    if not all(map(len, sides)):
        return xy[:0]
    reach = 1.5 * local_reach(xy, neighbor_distance(xy, 6, 0.95))
    trees = [KDTree(side, balanced_tree=False) for side in sides]
    middles, halves = [], []
    for side, tree, own in zip(sides, reversed(trees), (reach[inside], reach[~inside]), strict=True):
        distance, nearest = tree.query(side, distance_upper_bound=reach.max(), workers=-1)
        near = distance <= own
        middles.append((side[near] + tree.data[nearest[near]]) / 2)
        halves.append(distance[near] / 2)
    middle, half = np.concatenate(middles), np.concatenate(halves)
    # Two cells touch if no third one is nearer to their midpoint.
    return middle[np.min([tree.query(middle)[0] for tree in trees], axis=0) >= half * (1 - 1e-6)]


def signed_distance(xy: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return each cell's distance to the border, negative inside, or NaN if the two sides do not touch."""
    if not len(border := border_points(xy, inside)):
        return np.full(len(xy), np.nan)
    distance = KDTree(border).query(xy, workers=-1)[0]
    return np.where(inside, -distance, distance)
