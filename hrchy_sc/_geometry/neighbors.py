"""Nearest neighbours and spatial order within samples, the same in any unit of length."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from .threads import in_threads

if TYPE_CHECKING:
    from torch import Tensor


LEAF = 4
"""The spatial order stops at groups of this many cells."""
# Ties are broken by a shift of this share of the spacing: far above rounding error, far below any real distance.
_JITTER = 1e-6
# About this many cells touch a cell.
_TOUCHING = 6
_CHUNK = 20_000
# Cells that lie more than this many times as far apart as most do are debris on the glass.
_SPARSEST = 15


def rows_by_group(codes: np.ndarray) -> list[np.ndarray]:
    """Return the rows of each code from 0 to the largest."""
    order = np.argsort(codes, kind="stable")
    ends = np.cumsum(np.bincount(codes))
    return np.split(order, ends[:-1])


def untie(xy: np.ndarray) -> np.ndarray:
    """Shift the points so that no two distances are equal, in the same way for any scale, offset and order of rows.

    A KD-tree breaks ties by its own layout, which on a lattice favours one direction.
    """
    xy = xy - xy.min(axis=0)
    rough_spacing = (xy.max() or 1.0) / np.sqrt(len(xy))
    xy[_sorted_by_place(xy)] += rough_spacing * jitter(*xy.shape)
    return xy


def jitter(n_points: int, n_axes: int) -> np.ndarray:
    """Return the shifts that break ties, as shares of the spacing."""
    return _JITTER * np.random.default_rng(0).random((n_points, n_axes))


def longest_edge(max_distance: float | None) -> float:
    """Add a margin, which keeps a lattice's edges of exactly this length after `untie` has moved them a little."""
    return np.inf if max_distance is None else max_distance * (1 + 1e-4)


def _sorted_by_place(xy: np.ndarray) -> np.ndarray:
    """Sort by the last coordinate, then by the one before. Complex numbers sort so, and faster than by `lexsort`."""
    if xy.shape[1] > 2:
        return np.lexsort(xy.T)
    return np.argsort(xy[:, 1] + 1j * xy[:, 0], kind="stable")


def spatial_order(xy: np.ndarray) -> np.ndarray:
    """Order the points so that a run of them is a compact patch."""
    return KDTree(untie(xy), leafsize=LEAF).indices


def knn_distances(xy: np.ndarray, sample: np.ndarray, k: int, max_distance: float | None = None) -> sparse.csr_array:
    """Return the edge lengths of the undirected KNN graph, without self-loops or edges between samples."""
    groups = rows_by_group(sample)
    if len(groups) == 1:
        return _within_sample(xy, k, max_distance)

    def rows_of_graph(rows: np.ndarray) -> sparse.csr_array:
        block = _within_sample(xy[rows], k, max_distance)
        columns = rows.astype(np.int32)[block.indices]
        return sparse.csr_array((block.data, columns, block.indptr), shape=(len(rows), len(xy)))

    stacked = sparse.vstack(in_threads(rows_of_graph, groups), format="csr")
    in_order = (np.diff(sample) >= 0).all()
    return stacked if in_order else stacked[np.argsort(np.concatenate(groups))]


def _within_sample(xy: np.ndarray, k: int, max_distance: float | None) -> sparse.csr_array:
    n = len(xy)
    k = min(k, n - 1)
    if k < 1:
        return sparse.csr_array((n, n), dtype=np.float32)
    xy = untie(xy)
    tree = KDTree(xy, balanced_tree=False)
    lengths = np.empty((n, k), np.float32)
    columns = np.empty((n, k), np.int32)

    def query(rows: np.ndarray) -> None:
        distance, index = tree.query(xy[rows], k + 1)
        lengths[rows] = distance[:, 1:]
        columns[rows] = index[:, 1:]

    # Queries in the tree's own order stay in the cache.
    in_threads(query, np.array_split(tree.indices, 1 + n // _CHUNK))
    if max_distance is not None:
        lengths[lengths > longest_edge(max_distance)] = 0
    starts = np.arange(0, n * k + 1, k, dtype=np.int32)
    directed = sparse.csr_array((lengths.ravel(), columns.ravel(), starts), shape=(n, n))
    incoming = directed.T.tocsr()

    def undirected(first: int) -> sparse.csr_array:
        outgoing = directed[first : first + _CHUNK]
        outgoing.sort_indices()
        return outgoing.maximum(incoming[first : first + _CHUNK])

    return sparse.vstack(in_threads(undirected, range(0, n, _CHUNK)), format="csr")


def radius_for[Array: (np.ndarray, Tensor)](n_edges: float, total_length: Array, degree: Array) -> Array:
    """Return the radius that holds about `n_edges` of each cell's edges, given their total length and their number."""
    degree = degree.clip(min=1)
    # Points that fill a disc lie at 2/3 of its radius on average, and their number grows with its area.
    full_radius = 1.5 * total_length / degree
    return full_radius * (n_edges / degree) ** 0.5


def probe_rows(n: int, most: int = 1000) -> np.ndarray:
    """Pick a repeatable random subset of rows, enough to estimate a quantile."""
    if n <= most:
        return np.arange(n)
    rng = np.random.default_rng(0)
    return np.sort(rng.choice(n, most, replace=False))


def tree_for(xy: np.ndarray, n_queries: int) -> KDTree:
    """Return a KD-tree for this many queries. The fewer they are, the shallower it is, and the sooner built."""
    return KDTree(xy, leafsize=max(len(xy) // n_queries, 16), compact_nodes=False, balanced_tree=False)


def neighbor_distance(xy: np.ndarray, k: int, quantile: float = 0.5) -> float:
    """Return a quantile of the distance to the k-th neighbour, or 1 where all points coincide."""
    k = min(k, len(xy) - 1)
    probes = xy[probe_rows(len(xy))]
    distance, _ = tree_for(xy, len(probes)).query(probes, [k + 1])
    return float(np.quantile(distance[distance > 0], quantile)) if distance.any() else 1.0


def spacing(xy: np.ndarray) -> float:
    """Return the side of the square that a typical cell has to itself."""
    # A disc that reaches the 20th neighbour holds about 20 cells, on a lattice and among random points alike.
    k = min(20, max(len(xy) - 1, 1))
    return neighbor_distance(xy, k) * float(np.sqrt(np.pi / k))


def local_reach(xy: np.ndarray, least: float) -> np.ndarray:
    """Return, for each cell, how far away a cell that touches it can be: `least`, or more in a sparse region.

    It is the median over a cell's neighbours, so a stray cell beside dense tissue makes no sparse region.
    """
    reach = np.full(len(xy), least)
    # Only cells in thinly filled squares of a grid can need more, so only their neighbours are searched.
    square = ((xy - xy.min(axis=0)) // (2 * least)).astype(np.int64)
    grid_shape = square.max(axis=0) + 1
    strides = np.cumprod([1, *grid_shape[:-1]])
    _, square_of_cell, square_sizes = np.unique(square @ strides, return_inverse=True, return_counts=True)
    isolated = np.flatnonzero(square_sizes[square_of_cell] <= _TOUCHING)
    if len(xy) > 3 * _TOUCHING and len(isolated):
        tree = tree_for(xy, 2 * _TOUCHING * len(isolated))
        neighbors = tree.query(xy[isolated], 2 * _TOUCHING + 1)[1]
        distinct, position = np.unique(neighbors, return_inverse=True)
        distance = tree.query(xy[distinct], [_TOUCHING + 1])[0][:, 0]
        typical = np.median(distance[position].reshape(neighbors.shape), axis=1)
        reach[isolated] = np.clip(1.5 * typical, least, _SPARSEST * least)
    return reach
