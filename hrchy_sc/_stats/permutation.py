"""A studentised permutation test of one term in a linear model.

It is exact where patients are exchangeable, however skewed the values and however unequal the groups. Where a small
group has the larger variance, studentising alone is not enough, so Welch's test must agree.

Covariates are handled after Freedman and
Lane: what they leave unexplained is permuted.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, stats

# Most tests are settled by few permutations. Only those that may be significant go on to the many.
_FEW, _MANY = 400, 10_000
_PROMISING = 0.1


@dataclass(frozen=True)
class Test:
    """A term's coefficient, its standard error without equal variances (HC2), and the two-sided p-value."""

    effect: float = np.nan
    error: float = np.nan
    freedom: float = np.nan
    """The degrees of freedom of the error, after Satterthwaite."""
    p_value: float = np.nan


def permutation_test(
    values: np.ndarray, term: np.ndarray, covariates: np.ndarray, paired: bool = False, studentise: bool = True
) -> Test:
    """Test `term` in a model of `values` that also has an intercept and `covariates` (rows × columns).

    The term marks a group. If `paired`, each row is a difference within a patient: there is no intercept, and
    signs are flipped instead.
    Without `studentise` the coefficients themselves are compared, and `term` may be any number.
    The permutations are always the same.
    """
    others = covariates if paired else np.column_stack([np.ones(len(values)), covariates])
    basis = _basis(others)
    own = term - basis @ (basis.T @ term)
    residual = values - basis @ (basis.T @ values)
    if _negligible(own, term) or _negligible(residual, values) or len(values) < basis.shape[1] + 2:
        return Test()
    basis = np.column_stack([basis, own / np.linalg.norm(own)])
    coefficients = own / (own @ own)
    variance_weights = coefficients**2 / np.maximum(1 - np.square(basis).sum(axis=1), 1e-9)
    # Without this floor, rounding error would rank the permutations that fit exactly.
    least_error = 1e-9 * np.abs(residual).max() * np.abs(coefficients).max()

    def fit(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        left = rows - (rows @ basis) @ basis.T
        return rows @ coefficients, np.maximum(np.sqrt(np.square(left) @ variance_weights), least_error)

    effect, error = fit(residual)
    rng = np.random.default_rng(0)
    for count in (_FEW, _MANY):
        rows = np.tile(residual, (count - 1, 1))
        rows = rows * rng.choice([-1, 1], rows.shape) if paired else rng.permuted(rows, axis=1)
        effects, errors = fit(rows)
        p_value = _two_sided(effect / error, effects / (errors if studentise else error))
        if p_value > _PROMISING:
            break
    if not studentise:
        return Test(float(effect), p_value=p_value)
    left = residual - basis @ (basis.T @ residual)
    freedom = min(_satterthwaite(np.square(left) * variance_weights, term), len(values) - basis.shape[1])
    welch = 2 * float(stats.t.sf(abs(effect / error), freedom))
    return Test(float(effect), float(error), freedom, max(p_value, welch))


def _satterthwaite(variances: np.ndarray, term: np.ndarray) -> float:
    """Return the degrees of freedom of a sum of variances, which come from the groups that the term marks."""
    _, group, sizes = np.unique(term, return_inverse=True, return_counts=True)
    by_group = np.bincount(group, variances + 1e-100)
    return float(by_group.sum() ** 2 / (np.square(by_group) / np.maximum(sizes - 1, 1)).sum())


def _two_sided(observed: float, permuted: np.ndarray) -> float:
    """Double the smaller tail. With a small group the two tails differ greatly, so they cannot be folded."""
    margin = 1e-6 * max(abs(observed), 1)
    tail = min(np.count_nonzero(permuted >= observed - margin), np.count_nonzero(permuted <= observed + margin))
    return min(2 * (int(tail) + 1) / (len(permuted) + 1), 1.0)


def _basis(columns: np.ndarray) -> np.ndarray:
    if not columns.size:
        return columns
    return linalg.orth(columns / np.maximum(np.abs(columns).max(axis=0), 1e-300), rcond=1e-9)


def _negligible(part: np.ndarray, whole: np.ndarray) -> bool:
    return bool(np.abs(part).max(initial=0) <= 1e-9 * np.abs(whole).max(initial=0))
