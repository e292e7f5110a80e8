"""Distance to the border between two sets of cells."""

import numpy as np
from scipy.spatial import KDTree

from .neighbors import local_reach, neighbor_distance


def _border_points(xy: np.ndarray, inside: np.ndarray, usual_reach: float) -> np.ndarray:
    """Return the midpoints between touching cells of the two sides. The tissue's edge and its holes have none."""
    inner, outer = xy[inside], xy[~inside]
    reach = 1.5 * local_reach(xy, usual_reach)
    inner_tree = KDTree(inner, balanced_tree=False)
    outer_tree = KDTree(outer, balanced_tree=False)

    midpoints_by_side, radii_by_side = [], []
    for side, side_reach, other_side in ((inner, reach[inside], outer_tree), (outer, reach[~inside], inner_tree)):
        distance, nearest = other_side.query(side, distance_upper_bound=reach.max(), workers=-1)
        near = distance <= side_reach
        midpoints_by_side.append((side[near] + other_side.data[nearest[near]]) / 2)
        radii_by_side.append(distance[near] / 2)
    midpoints = np.concatenate(midpoints_by_side)
    radii = np.concatenate(radii_by_side)

    # Two cells touch if no third one is nearer to their midpoint, as in a Gabriel graph.
    to_inner, _ = inner_tree.query(midpoints)
    to_outer, _ = outer_tree.query(midpoints)
    touching = np.minimum(to_inner, to_outer) >= radii * (1 - 1e-6)
    return midpoints[touching]


def signed_distance(xy: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return each cell's distance to the border, negative inside, or NaN if the two sides do not touch."""
    if inside.all() or not inside.any():
        return np.full(len(xy), np.nan)
    # This samples rows, so it comes first: the sorting is only for speed, and must not change the result.
    usual_reach = neighbor_distance(xy, 6, 0.95)
    # Searches in spatial order stay in the cache.
    order = KDTree(xy, leafsize=256, compact_nodes=False, balanced_tree=False).indices
    xy, inside = xy[order], inside[order]
    border = _border_points(xy, inside, usual_reach)
    if not len(border):
        return np.full(len(xy), np.nan)
    distance = KDTree(border).query(xy, workers=-1)[0]
    signed = np.empty(len(xy))
    signed[order] = np.where(inside, -distance, distance)
    return signed
