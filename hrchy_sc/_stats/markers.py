"""The genes that set a structure apart from others, from sums over each patient's cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy  # loads `scipy.stats`, which is slow to import, when it is first used

LEAST_CELLS = 10
"""A patient takes part in a comparison with this many cells on both sides."""


@dataclass(frozen=True)
class Sums:
    """Patients × structures × genes."""

    n_cells: np.ndarray
    """With one column for all genes."""
    values: np.ndarray
    squares: np.ndarray
    detected: np.ndarray

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Stack the patients of several files."""
        return cls(
            n_cells=np.concatenate([part.n_cells for part in parts]),
            values=np.concatenate([part.values for part in parts]),
            squares=np.concatenate([part.squares for part in parts]),
            detected=np.concatenate([part.detected for part in parts]),
        )

    def grouped(self, member: np.ndarray) -> Self:
        """Add the structures up. `member` is groups × structures."""
        return type(self)(member @ self.n_cells, member @ self.values, member @ self.squares, member @ self.detected)


@dataclass(frozen=True)
class _Moments:
    """Patients × genes, over the cells of one structure."""

    n_cells: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    fraction: np.ndarray
    """The share of the cells with the gene."""

    @classmethod
    def of(cls, sums: Sums, structure: int, patients: np.ndarray) -> Self:
        n_cells = sums.n_cells[patients, structure]
        values = sums.values[patients, structure]
        mean = values / n_cells
        squared_deviations = (sums.squares[patients, structure] - values * mean).clip(0)
        fraction = sums.detected[patients, structure] / n_cells
        return cls(n_cells, mean, squared_deviations / (n_cells - 1), fraction)

    @property
    def variance_of_mean(self) -> np.ndarray:
        return self.variance / self.n_cells


def compare(sums: Sums, structure: int, others: np.ndarray) -> dict[str, np.ndarray] | None:
    """Compare one structure with those in a mask. Return a value for each gene, or None if no patient has both.

    Several patients get a paired t-test of their differences, and a single one Welch's test of its cells. Where only
    one of several patients has both sides, there is no test.
    """
    is_structure = np.arange(len(others)) == structure
    sides = sums.grouped(np.array([is_structure, others], float))
    has_both = sides.n_cells[..., 0].min(axis=1) >= LEAST_CELLS
    n_patients = int(has_both.sum())
    if n_patients == 0:
        return None
    own = _Moments.of(sides, 0, has_both)
    other = _Moments.of(sides, 1, has_both)

    with np.errstate(divide="ignore", invalid="ignore"):
        pooled_variance = (own.variance + other.variance).mean(axis=0) / 2
        score = (own.mean - other.mean).mean(axis=0) / np.sqrt(pooled_variance + 1e-12)
        if n_patients > 1:
            p_value = _paired_t_test(own, other)
        elif len(has_both) == 1:
            p_value = _welch_test(own, other)[0]
        else:
            p_value = np.full(len(score), np.nan)
    return {
        "mean": own.mean.mean(axis=0),
        "mean_other": other.mean.mean(axis=0),
        "fraction": own.fraction.mean(axis=0),
        "fraction_other": other.fraction.mean(axis=0),
        "score": score,
        "p_value": p_value,
        "n_patients": np.full(len(score), n_patients),
    }


def _paired_t_test(own: _Moments, other: _Moments) -> np.ndarray:
    """Return each gene's p-value, from one difference of means for each patient."""
    difference = own.mean - other.mean
    n_patients = len(difference)
    # Patients cannot agree more closely than their cells allow, except by chance.
    sampling_variance = (own.variance_of_mean + other.variance_of_mean).mean(axis=0)
    variance = np.maximum(difference.var(axis=0, ddof=1), sampling_variance)
    statistic = difference.mean(axis=0) / np.sqrt(variance / n_patients)
    return 2 * scipy.stats.t.sf(np.abs(statistic), n_patients - 1)


def _welch_test(own: _Moments, other: _Moments) -> np.ndarray:
    """Return patients × genes of p-values, from each patient's cells."""
    variance = own.variance_of_mean + other.variance_of_mean
    statistic = (own.mean - other.mean) / np.sqrt(variance)
    own_term = own.variance_of_mean**2 / (own.n_cells - 1)
    other_term = other.variance_of_mean**2 / (other.n_cells - 1)
    degrees_of_freedom = variance**2 / (own_term + other_term)
    return 2 * scipy.stats.t.sf(np.abs(statistic), degrees_of_freedom)
