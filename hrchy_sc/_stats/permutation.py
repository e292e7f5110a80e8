"""A studentised permutation test of one term in a linear model.

It is exact where patients are exchangeable, however skewed the values and however unequal the groups. Where a small
group has the larger variance, studentising alone is not enough, so Welch's test must agree.

Covariates are handled after Freedman and Lane: what they leave unexplained is permuted.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, stats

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

    effect, error = (float(value) for value in fit(residual))
    freedom, least_p = np.nan, 0.0
    if studentise:
        left = residual - basis @ (basis.T @ residual)
        freedom = len(values) - basis.shape[1]
        if len(np.unique(term)) <= 2:
            freedom = min(_satterthwaite(np.square(left) * variance_weights, term), freedom)
        least_p = 2 * float(stats.t.sf(abs(effect / error), freedom))

    rng = np.random.default_rng(0)

    def permuted(count: int) -> np.ndarray:
        rows = np.tile(residual, (count, 1))
        effects, errors = fit(rows * rng.choice([-1, 1], rows.shape) if paired else rng.permuted(rows, axis=1))
        return effects / (errors if studentise else error)

    most = int(np.clip(_FOR_EACH_TEST * n_tests, _MOST, _MOST_IN_SCREEN))
    return Test(effect, error, freedom, _two_sided(effect / error, permuted, most, least_p))


def _satterthwaite(variances: np.ndarray, term: np.ndarray) -> float:
    """Return the degrees of freedom of a sum of variances, which come from the groups that the term marks."""
    _, group, sizes = np.unique(term, return_inverse=True, return_counts=True)
    by_group = np.bincount(group, variances + 1e-100)
    return float(by_group.sum() ** 2 / (np.square(by_group) / np.maximum(sizes - 1, 1)).sum())


def _two_sided(observed: float, permuted: Callable[[int], np.ndarray], most: int, least_p: float) -> float:
    """Double the smaller tail. With a small group the two tails differ greatly, so they cannot be folded."""
    margin = 1e-6 * max(abs(observed), 1)
    above = below = done = 1
    goal = _FIRST
    while True:
        while done < goal:
            statistics = permuted(min(goal - done, _CHUNK))
            above += int(np.count_nonzero(statistics >= observed - margin))
            below += int(np.count_nonzero(statistics <= observed + margin))
            done += len(statistics)
        extreme = min(above, below)
        p_value = min(2 * extreme / done, 1.0)
        enough = _ENOUGH_EXTREME if done < _MOST else _ENOUGH_EXTREME // 10
        if extreme >= enough or done >= most or 2 * p_value < least_p:
            return max(p_value, least_p)
        goal = min(10 * goal, most)


def _basis(columns: np.ndarray) -> np.ndarray:
    if not columns.size:
        return columns
    return linalg.orth(columns / np.maximum(np.abs(columns).max(axis=0), 1e-300), rcond=1e-9)


def _negligible(part: np.ndarray, whole: np.ndarray) -> bool:
    return bool(np.abs(part).max(initial=0) <= 1e-9 * np.abs(whole).max(initial=0))
