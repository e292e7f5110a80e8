"""One-sided tests of enrichment, in logarithms because p underflows on real samples."""

import numpy as np
from scipy import sparse, stats
from scipy.special import gammaln


def totals(values: sparse.csr_array, structure: np.ndarray) -> np.ndarray:
    """Sum the rows by structure."""
    n = len(structure)
    return (sparse.csc_array((np.ones(n), structure, np.arange(n + 1))) @ values).toarray()


def log_p_values(values: sparse.csr_array, structure: np.ndarray, fractions: bool) -> np.ndarray:
    """Return structures × types, by the paper's test for spots or for cells."""
    return rank_sum(values, structure) if fractions else hypergeometric(totals(values, structure))


def _log_choose(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def _log_far_tail(k: np.ndarray, total: np.ndarray, marked: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Sum the hypergeometric terms from k upward, where they only fall, as multiples of the first."""
    first = _log_choose(marked, k) + _log_choose(total - marked, drawn - k) - _log_choose(total, drawn)
    sums, term, active, done = np.ones(len(k)), np.ones(len(k)), np.arange(len(k)), 0
    while len(active):
        i = k[active, None] + done + np.arange(32)
        m, d, t = marked[active, None], drawn[active, None], total[active, None]
        ratios = np.maximum(m - i, 0) * np.maximum(d - i, 0) / ((i + 1) * (t - m - d + i + 1))
        terms = term[active, None] * ratios.cumprod(axis=1)
        sums[active] += terms.sum(axis=1)
        term[active], done = terms[:, -1], done + 32
        active = active[term[active] > 1e-17]
    return first + np.log(sums)


def hypergeometric(counts: np.ndarray) -> np.ndarray:
    """Return log P(at least so many) for each entry of structures × types, given the table's margins.

    scipy's `logsf` gives the same, but sums every term of every tail in a Python loop.
    """
    k, total, marked, drawn = np.broadcast_arrays(
        counts.astype(float), float(counts.sum()), counts.sum(axis=0) * 1.0, counts.sum(axis=1, keepdims=True) * 1.0
    )
    log_p = np.zeros(counts.shape)
    high = k * total > marked * drawn
    log_p[high] = _log_far_tail(k[high], total[high], marked[high], drawn[high])
    # Below the mean, take the complement: fewer than k marked is more than drawn - k unmarked.
    low = ~high & (k > np.maximum(marked + drawn - total, 0))
    fewer = _log_far_tail((drawn - k + 1)[low], total[low], (total - marked)[low], drawn[low])
    log_p[low] = np.log1p(-np.exp(fewer))
    return np.minimum(log_p, 0)


def rank_sum(values: sparse.csr_array, structure: np.ndarray) -> np.ndarray:
    """Return log p of each structure's spots ranking above the others, for each column.

    This is the normal approximation with corrections for ties and continuity, as in scipy's `mannwhitneyu`, with one
    ranking for all structures.
    """
    n, inside = len(structure), np.bincount(structure).astype(float)
    pairs = inside * (n - inside)
    log_p = np.zeros((len(inside), values.shape[1]))
    columns = values.tocsc()
    for j in range(values.shape[1]):
        _, level, ties = np.unique(columns[:, [j]].toarray().ravel(), return_inverse=True, return_counts=True)
        ranks = (ties.cumsum() - (ties - 1) / 2)[level]
        u = np.bincount(structure, ranks) - inside * (inside + 1) / 2
        variance = pairs / 12 * (n + 1 - (ties.astype(float) ** 3 - ties).sum() / max(n * (n - 1), 1))
        testable = (variance > 0) & (len(ties) > 1)
        log_p[testable, j] = stats.norm.logsf((u - pairs / 2 - 0.5)[testable] / np.sqrt(variance[testable]))
    return log_p
