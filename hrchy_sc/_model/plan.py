"""What can be settled before any graph is read: each sample's share of the training, and the smoothing."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

TILE = 512
"""Cells in a training tile."""

_TRAINING_CELLS = 160_000
# Fewer cells where there are so many types that cells × types would pass this.
_TRAINING_ENTRIES = 10_000_000
# Sections of this many cells or spots have room for a full unit of smoothing.
_ROOMY = 3000


@dataclass(frozen=True)
class Plan:
    """One entry for each sample, and the smoothing for all."""

    quota: np.ndarray
    """Cells that the sample gives to the training set."""
    weight: np.ndarray
    """The sample's total weight in the objective."""
    smoothing: float
    noise: float

    @classmethod
    def make(cls, sizes: np.ndarray, n_types: int, noise: float, smoothing: float | None = None) -> Self:
        """Share the training set out evenly, as far as the samples have cells to give."""
        budget = min(max(_TRAINING_ENTRIES // n_types, 20_000), _TRAINING_CELLS)
        ascending = np.sort(sizes)
        level = ((budget - np.cumsum(ascending) + ascending) / np.arange(len(sizes), 0, -1)).max()
        quota = np.minimum(sizes, max(int(level), TILE // 4))
        # A sample counts by the root of its size: a large one cannot drown the rest. Scraps count by their size.
        weight = sizes / np.sqrt(np.maximum(sizes, TILE))
        if smoothing is None:
            typical = np.average(sizes, weights=weight)
            smoothing = float(min(max(typical / _ROOMY, noise), 1.0))
        return cls(quota, weight / weight.sum(), smoothing, noise)


def noise_sums(types: sparse.csr_array) -> np.ndarray:
    """Sum how much consecutive rows differ, and how much single cells drawn from those rows would.

    For rows in spatial order the ratio of the two is 1 for cells, and about 1/m for spots of m cells.
    """
    known = types[np.diff(types.indptr) > 0]
    first, second = known[:-1], known[1:]
    overlap = first.multiply(second).sum(dtype=np.float64)
    squares = (np.square(first.data, dtype=np.float64).sum() + np.square(second.data, dtype=np.float64).sum()) / 2
    return np.array([squares - overlap, first.shape[0] - overlap])


def noise_level(sums: np.ndarray) -> float:
    """Turn the total of `noise_sums` into the noise of a row, relative to a single cell."""
    return float(np.clip(sums[0] / sums[1], 0.02, 1.0)) if sums[1] > 1e-6 else 1.0
