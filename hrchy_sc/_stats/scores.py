"""Agreement between two labellings, and their coherence in space."""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment


def crosstab(
    first: np.ndarray, second: np.ndarray, shape: tuple[int, int] | None = None, weights: np.ndarray | None = None
) -> np.ndarray:
    """Count the pairs of codes."""
    n_rows, n_columns = shape or (int(first.max()) + 1, int(second.max()) + 1)
    pair_code = first.astype(np.int64) * n_columns + second
    counts = np.bincount(pair_code, weights, minlength=n_rows * n_columns)
    return counts.reshape(n_rows, n_columns)


def macro_f1(truth: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean F1 over the true classes, each matched to at most one structure so that overlap is greatest."""
    overlap = crosstab(truth, labels)
    overlap = overlap[overlap.any(axis=1)]
    f1 = 2 * overlap / (overlap.sum(axis=1, keepdims=True) + overlap.sum(axis=0))
    classes, structures = linear_sum_assignment(-overlap)
    return float(f1[classes, structures].sum() / len(overlap))


def pair_agreement(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Return the Fowlkes-Mallows index and the adjusted Rand index. A labelling with one cluster scores 0."""
    table = crosstab(first, second).astype(float)
    sizes_first = table.sum(axis=1)
    sizes_second = table.sum(axis=0)
    if np.count_nonzero(sizes_first) < 2 or np.count_nonzero(sizes_second) < 2:
        return 0.0, 0.0
    in_first = _pairs_within(sizes_first)
    in_second = _pairs_within(sizes_second)
    if in_first == 0 or in_second == 0:
        return 0.0, 0.0
    in_both = _pairs_within(table)
    expected = in_first * in_second / _pairs_within(table.sum())
    fowlkes_mallows = in_both / np.sqrt(in_first * in_second)
    adjusted_rand = (in_both - expected) / ((in_first + in_second) / 2 - expected)
    return fowlkes_mallows, adjusted_rand


def _pairs_within(sizes: np.ndarray) -> float:
    """Count the ordered pairs of cells within groups of these sizes."""
    return (sizes * (sizes - 1)).sum()


def edges_within(graph: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """Count each cell's edges to cells of its own structure."""
    degree = np.diff(graph.indptr)
    same = np.repeat(labels, degree) == labels[graph.indices]
    # For a cell without edges `reduceat` gives the next entry, which must exist and must not count.
    padded = np.append(same, False)
    counts = np.add.reduceat(padded, graph.indptr[:-1], dtype=np.int32)
    return counts * (degree > 0)
