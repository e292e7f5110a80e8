"""Agreement between two labellings, and their coherence in space."""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment


def crosstab(
    first: np.ndarray, second: np.ndarray, shape: tuple[int, int] | None = None, weights: np.ndarray | None = None
) -> np.ndarray:
    """Count the pairs of codes."""
    rows, columns = shape or (int(first.max()) + 1, int(second.max()) + 1)
    return np.bincount(first.astype(np.int64) * columns + second, weights, minlength=rows * columns).reshape(
        rows, columns
    )


def macro_f1(truth: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean F1 over the true classes, each matched to at most one structure so that overlap is greatest."""
    overlap = crosstab(truth, labels)
    overlap = overlap[overlap.any(axis=1)]
    f1 = 2 * overlap / (overlap.sum(axis=1, keepdims=True) + overlap.sum(axis=0))
    return float(f1[linear_sum_assignment(-overlap)].sum() / len(overlap))


def pair_agreement(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Return the Fowlkes-Mallows index and the adjusted Rand index. A labelling with one cluster scores 0."""
    table = crosstab(first, second).astype(float)
    margins = table.sum(axis=1), table.sum(axis=0)
    both, in_first, in_second, pairs = ((n * (n - 1)).sum() for n in (table, *margins, table.sum()))
    if min(map(np.count_nonzero, margins)) < 2 or not in_first * in_second:
        return 0.0, 0.0
    chance = in_first * in_second / pairs
    return both / np.sqrt(in_first * in_second), (both - chance) / ((in_first + in_second) / 2 - chance)


def edges_within(graph: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """Count each cell's edges to cells of its own structure."""
    degree = np.diff(graph.indptr)
    same = np.repeat(labels, degree) == labels[graph.indices]
    return np.add.reduceat(np.append(same, False), graph.indptr[:-1], dtype=np.int32) * (degree > 0)
