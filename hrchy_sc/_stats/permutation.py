"""A studentised permutation test of one term in a linear model.

It is exact where patients are exchangeable, however skewed the values and however unequal the groups. Where a small
group has the larger variance, studentising alone is not enough, so Welch's test must agree.

Covariates are handled after Freedman and Lane: what they leave unexplained is permuted.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy  # loads `scipy.stats`, which is slow to import, when it is first used
from scipy import linalg

# Most tests are settled by few permutations. Ten times as many follow while few of them are as extreme as the data.
_FIRST = 1000
_ENOUGH_EXTREME = 50
_MOST = 10_000
# In a screen, a single hit needs a p-value below the FDR over the number of tests.
_FOR_EACH_TEST = 100
_MOST_IN_SCREEN = 1_000_000
_CHUNK = 10_000


@dataclass(frozen=True)
class Test:
    """A term's coefficient, its standard error without equal variances (HC2), and the two-sided p-value."""

    effect: float = np.nan
    error: float = np.nan
    freedom: float = np.nan
    """The degrees of freedom of the error, after Satterthwaite."""
    p_value: float = np.nan


def permutation_test(
    values: np.ndarray,
    term: np.ndarray,
    covariates: np.ndarray,
    paired: bool = False,
    studentise: bool = True,
    n_tests: int = 1,
) -> Test:
    """Test `term` in a model of `values` that also has an intercept and `covariates` (rows × columns).

    The term marks a group, or is a number. If `paired`, each row is a difference within a patient: there is no
    intercept, and signs are flipped instead. Without `studentise` the coefficients themselves are compared.
    The permutations are always the same, and there are more of them among many tests.
    """
    nuisance = covariates if paired else np.column_stack([np.ones(len(values)), covariates])
    nuisance_basis = _basis(nuisance)
    adjusted_term = _residual(term, nuisance_basis)
    adjusted_values = _residual(values, nuisance_basis)
    too_few = len(values) < nuisance_basis.shape[1] + 2
    if too_few or _negligible(adjusted_term, term) or _negligible(adjusted_values, values):
        return Test()

    basis = np.column_stack([nuisance_basis, adjusted_term / np.linalg.norm(adjusted_term)])
    effect_weights = adjusted_term / (adjusted_term @ adjusted_term)
    leverage = np.square(basis).sum(axis=1)
    variance_weights = effect_weights**2 / np.maximum(1 - leverage, 1e-9)
    # Without this floor, rounding error would rank the permutations that fit exactly.
    least_error = 1e-9 * np.abs(adjusted_values).max() * np.abs(effect_weights).max()

    def fit(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the effect and its standard error for each row of values."""
        residuals = rows - (rows @ basis) @ basis.T
        errors = np.sqrt(np.square(residuals) @ variance_weights)
        return rows @ effect_weights, np.maximum(errors, least_error)

    effect, error = map(float, fit(adjusted_values))
    freedom = np.nan
    least_p = 0.0
    if studentise:
        freedom = len(values) - basis.shape[1]
        if len(np.unique(term)) <= 2:
            variances = np.square(_residual(adjusted_values, basis)) * variance_weights
            freedom = min(_satterthwaite(variances, term), freedom)
        least_p = 2 * float(scipy.stats.t.sf(abs(effect / error), freedom))

    rng = np.random.default_rng(0)

    def permuted_statistics(count: int) -> np.ndarray:
        rows = np.tile(adjusted_values, (count, 1))
        if paired:
            rows *= rng.choice([-1, 1], rows.shape)
        else:
            rows = rng.permuted(rows, axis=1)
        effects, errors = fit(rows)
        return effects / errors if studentise else effects / error

    most_permutations = int(np.clip(_FOR_EACH_TEST * n_tests, _MOST, _MOST_IN_SCREEN))
    p_value = _two_sided(effect / error, permuted_statistics, most_permutations, least_p)
    return Test(effect, error, freedom, p_value)


def _satterthwaite(variances: np.ndarray, term: np.ndarray) -> float:
    """Return the degrees of freedom of a sum of variances, which come from the groups that the term marks."""
    _, group, sizes = np.unique(term, return_inverse=True, return_counts=True)
    by_group = np.bincount(group, variances + 1e-100)
    group_freedom = np.maximum(sizes - 1, 1)
    return float(by_group.sum() ** 2 / (np.square(by_group) / group_freedom).sum())


def _two_sided(observed: float, permuted: Callable[[int], np.ndarray], most: int, least_p: float) -> float:
    """Double the smaller tail. With a small group the two tails differ greatly, so they cannot be folded."""
    tolerance = 1e-6 * max(abs(observed), 1)
    # The data count as the first permutation, in both tails.
    n_above = n_below = n_done = 1
    goal = _FIRST
    while True:
        while n_done < goal:
            statistics = permuted(min(goal - n_done, _CHUNK))
            n_above += int(np.count_nonzero(statistics >= observed - tolerance))
            n_below += int(np.count_nonzero(statistics <= observed + tolerance))
            n_done += len(statistics)
        n_extreme = min(n_above, n_below)
        p_value = min(2 * n_extreme / n_done, 1.0)
        enough = _ENOUGH_EXTREME if n_done < _MOST else _ENOUGH_EXTREME // 10
        if n_extreme >= enough or n_done >= most or 2 * p_value < least_p:
            return max(p_value, least_p)
        goal = min(10 * goal, most)


def _residual(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return values - basis @ (basis.T @ values)


def _basis(columns: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the columns, whatever their scales."""
    if not columns.size:
        return columns
    largest = np.abs(columns).max(axis=0)
    return linalg.orth(columns / np.maximum(largest, 1e-300), rcond=1e-9)


def _negligible(part: np.ndarray, whole: np.ndarray) -> bool:
    return bool(np.abs(part).max(initial=0) <= 1e-9 * np.abs(whole).max(initial=0))
