"""The genes that set a structure apart from others, from sums over each patient's cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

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

    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.n_cells, self.values, self.squares, self.detected

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Stack the patients of several files."""
        return cls(*map(np.concatenate, zip(*(part._arrays() for part in parts), strict=True)))

    def grouped(self, member: np.ndarray) -> Self:
        """Add the structures up. `member` is groups × structures."""
        return type(self)(*(member @ array for array in self._arrays()))

    def means(self, structure: int, patients: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return patients × genes of the cells, the mean, the variance and the share of cells with the gene."""
        n_cells, values, squares, detected = (array[patients, structure] for array in self._arrays())
        mean = values / n_cells
        variance = (squares - values * mean).clip(0) / (n_cells - 1)
        return n_cells, mean, variance, detected / n_cells


def compare(sums: Sums, structure: int, others: np.ndarray) -> dict[str, np.ndarray] | None:
    """Compare one structure with those in a mask. Return a value for each gene, or None if no patient has both.

    Several patients get a paired t-test of their differences, and a single one Welch's test of its cells.
    """
    sides = sums.grouped(np.array([np.arange(len(others)) == structure, others], float))
    patients = sides.n_cells[..., 0].min(axis=1) >= LEAST_CELLS
    if not patients.any():
        return None
    size, mean, variance, fraction = sides.means(0, patients)
    size_other, mean_other, variance_other, fraction_other = sides.means(1, patients)
    difference = mean - mean_other
    error, error_other = variance / size, variance_other / size_other
    n_patients = int(patients.sum())

    with np.errstate(divide="ignore", invalid="ignore"):
        if n_patients > 1:
            # Patients cannot agree more closely than their cells allow, except by chance.
            spread = np.maximum(difference.var(axis=0, ddof=1), (error + error_other).mean(axis=0))
            statistic, freedom = difference.mean(axis=0) / np.sqrt(spread / n_patients), n_patients - 1
        else:
            statistic = difference[0] / np.sqrt(error + error_other)[0]
            freedom = ((error + error_other) ** 2 / (error**2 / (size - 1) + error_other**2 / (size_other - 1)))[0]
        p_value = 2 * stats.t.sf(np.abs(statistic), freedom)
        score = difference.mean(axis=0) / np.sqrt((variance + variance_other).mean(axis=0) / 2 + 1e-12)
    if n_patients == 1 < len(patients):
        p_value[:] = np.nan
    return {
        "mean": mean.mean(axis=0),
        "mean_other": mean_other.mean(axis=0),
        "fraction": fraction.mean(axis=0),
        "fraction_other": fraction_other.mean(axis=0),
        "score": score,
        "p_value": p_value,
        "n_patients": np.full(len(score), n_patients),
    }
