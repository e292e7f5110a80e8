"""One-sided tests of enrichment, in logarithms because p underflows on real samples."""

import numpy as np
from scipy import sparse
from scipy.special import gammaln, log_ndtr

_TERMS_AT_ONCE = 32


def totals(values: sparse.csr_array, structure: np.ndarray) -> np.ndarray:
    """Sum the rows by structure."""
    n = len(structure)
    membership = sparse.csc_array((np.ones(n), structure, np.arange(n + 1)))
    return (membership @ values).toarray()


def log_p_values(values: sparse.csr_array, structure: np.ndarray, fractions: bool) -> np.ndarray:
    """Return structures × types, by the paper's test for spots or for cells."""
    return rank_sum(values, structure) if fractions else hypergeometric(totals(values, structure))


def _log_choose(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def _log_far_tail(k: np.ndarray, total: np.ndarray, marked: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Sum the hypergeometric terms from k upward, where they only fall, as multiples of the first."""
    log_first_term = _log_choose(marked, k) + _log_choose(total - marked, drawn - k) - _log_choose(total, drawn)
    sums = np.ones(len(k))
    last_term = np.ones(len(k))
    active = np.arange(len(k))
    n_summed = 0
    while len(active):
        hits = k[active, None] + n_summed + np.arange(_TERMS_AT_ONCE)
        marked_left = marked[active, None] - hits
        misses = drawn[active, None] - hits
        unmarked_left = total[active, None] - marked[active, None] - misses
        # P(hits + 1) / P(hits)
        ratios = np.maximum(marked_left, 0) * np.maximum(misses, 0) / ((hits + 1) * (unmarked_left + 1))
        terms = last_term[active, None] * ratios.cumprod(axis=1)
        sums[active] += terms.sum(axis=1)
        last_term[active] = terms[:, -1]
        n_summed += _TERMS_AT_ONCE
        active = active[last_term[active] > 1e-17]
    return log_first_term + np.log(sums)


def hypergeometric(counts: np.ndarray) -> np.ndarray:
    """Return log P(at least so many) for each entry of structures × types, given the table's margins.

    scipy's `logsf` gives the same, but sums every term of every tail in a Python loop.
    """
    k = counts.astype(float)
    total = np.full(k.shape, float(counts.sum()))
    marked = np.broadcast_to(k.sum(axis=0), k.shape)
    drawn = np.broadcast_to(k.sum(axis=1, keepdims=True), k.shape)

    log_p = np.zeros(k.shape)
    high = k * total > marked * drawn
    log_p[high] = _log_far_tail(k[high], total[high], marked[high], drawn[high])
    # Below the mean, take the complement: fewer than k marked is more than drawn - k unmarked.
    least_possible = np.maximum(marked + drawn - total, 0)
    low = ~high & (k > least_possible)
    log_p_fewer = _log_far_tail((drawn - k + 1)[low], total[low], (total - marked)[low], drawn[low])
    log_p[low] = np.log1p(-np.exp(log_p_fewer))
    return np.minimum(log_p, 0)


def rank_sum(values: sparse.csr_array, structure: np.ndarray) -> np.ndarray:
    """Return log p of each structure's spots ranking above the others, for each column.

    This is the normal approximation with corrections for ties and continuity, as in scipy's `mannwhitneyu`, with one
    ranking for all structures.
    """
    n = len(structure)
    n_inside = np.bincount(structure).astype(float)
    n_pairs = n_inside * (n - n_inside)
    log_p = np.zeros((len(n_inside), values.shape[1]))
    columns = values.tocsc()
    for j in range(values.shape[1]):
        column = columns[:, [j]].toarray().ravel()
        _, value_code, ties = np.unique(column, return_inverse=True, return_counts=True)
        midranks = ties.cumsum() - (ties - 1) / 2
        u = np.bincount(structure, midranks[value_code]) - n_inside * (n_inside + 1) / 2
        tie_correction = (ties.astype(float) ** 3 - ties).sum() / max(n * (n - 1), 1)
        variance = n_pairs / 12 * (n + 1 - tie_correction)
        excess = u - n_pairs / 2 - 0.5
        testable = (variance > 0) & (len(ties) > 1)
        log_p[testable, j] = log_ndtr(-excess[testable] / np.sqrt(variance[testable]))
    return log_p
