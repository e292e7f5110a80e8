"""Cell types or spot fractions. The search and the default network read the cells only through this class."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..data.products import SparseMatrix, shares, to_numpy
from ..data.tissue import membership
from .profiles import Counts, Profiles, average_of, first_baseline, fit_counts, log_likelihood, normalised


class Composition:
    """The types of some cells or patches, with their weights and batches.

    `noise` is the variance of a row relative to that of a single cell: 1/m for a spot of m cells.
    """

    def __init__(
        self, types: sparse.csr_array, weight: np.ndarray, batch: np.ndarray, noise: float, device: torch.device
    ) -> None:
        self.noise = noise
        self.weight = torch.as_tensor(weight, dtype=torch.float32, device=device)
        self.batch = torch.as_tensor(batch, device=device)
        self.typed = torch.as_tensor(types.sum(axis=1), dtype=torch.float32, device=device)[:, None]
        """Rows × 1: the share of each row that has a type."""
        self._types = SparseMatrix(types, device)
        by_batch = membership(batch, weight)
        self._by_batch = SparseMatrix(by_batch, device)
        self._totals = (by_batch @ types).toarray().astype(np.float64)
        self.average = average_of(self._totals)
        self.batch_sizes = self._totals.sum(axis=1)

    def rows(self) -> Tensor:
        """Return rows × types as a dense tensor."""
        return self._tensor(self._types.matrix.toarray())

    def batch_rows(self) -> Tensor:
        """Return, for each row, the composition of its batch."""
        return self._tensor(normalised(self._totals))[self.batch]

    @staticmethod
    def coordinates(rows: Tensor) -> Tensor:
        """Return the square roots of the rows' shares (the Hellinger transform), which evens out sampling noise."""
        return shares(rows).sqrt_()

    def count(self, soft: Tensor) -> tuple[Counts, np.ndarray]:
        """Return the counts of the structures, and the baseline of each batch."""
        observed = self._types.transposed @ (soft * self.weight[:, None])
        return fit_counts(to_numpy(observed).T, self._totals, self._sizes(soft), self.noise)

    def log_likelihood(self, soft: Tensor, counts: Counts, baseline: np.ndarray) -> float:
        """Return the log-probability of all types under these assignments, given what `count` returns for them."""
        return log_likelihood(counts, baseline, self._totals, self._sizes(soft))

    def mean_log_probability(self, soft: Tensor, profiles: Profiles, baseline: np.ndarray) -> float:
        """Return how well structures and baselines that were fitted to other cells predict these."""
        enrichment = self._tensor(profiles.shrunk())
        predicted = shares((soft @ enrichment) * self._tensor(baseline)[self.batch])
        by_row = (self.rows() * (predicted + 1e-12).log()).sum(dim=1)
        typed_weight = (self.weight @ self.typed).clamp_min(1e-12)
        return float(self.weight @ by_row / typed_weight)

    def sum_by_batch(self, values: Tensor) -> np.ndarray:
        """Return the weighted sum over each batch of a value for each row."""
        return to_numpy(self._by_batch @ values[:, None])[:, 0]

    def baseline_gain(self, profiles: Profiles, soft: Tensor, baseline: np.ndarray) -> np.ndarray:
        """Return what each batch's baseline adds to its log-likelihood, beyond what it would by chance."""
        gain = profiles.baseline_gain(self._totals, self._sizes(soft), baseline)
        by_chance = self.noise * len(self.average) / 2
        return gain - by_chance

    def first_baseline(self) -> np.ndarray:
        """Return a guess of each batch's baseline that needs no labels: its composition."""
        return first_baseline(self._totals)

    def baseline(self, profiles: Profiles, soft: Tensor) -> np.ndarray:
        """Return the baseline of each batch, for structures that are already known."""
        return profiles.baseline(self._totals, self._sizes(soft))

    def evidence(self, profiles: Profiles) -> Tensor:
        """Return rows × structures: the log-likelihood of each row's types, less that in the average tissue."""
        return self._types @ self._tensor(np.log(profiles.shrunk()).T)

    def offsets(
        self, profiles: Profiles, baseline: np.ndarray, share: float, groups: np.ndarray | None = None
    ) -> Tensor:
        """Return rows × structures: what each typed cell's evidence loses in its batch."""
        return self._tensor(profiles.offsets(baseline, share, groups))[self.batch]

    def _sizes(self, soft: Tensor) -> np.ndarray:
        """Return batches × structures: the weight of the typed cells."""
        return to_numpy(self._by_batch @ (soft * self.typed))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.weight.device)


def noise_level(types: sparse.csr_array) -> float:
    """Return how much consecutive rows differ, over how much single cells drawn from those rows would.

    For rows in spatial order that is 1 for cells, and about 1/m for spots of m cells.
    """
    known = types[np.diff(types.indptr) > 0].astype(np.float64)
    first, second = known[:-1], known[1:]
    overlap = first.multiply(second).sum()
    squares = (np.square(first.data).sum() + np.square(second.data).sum()) / 2
    # Both are half the sum of the squared distances between consecutive rows.
    between_rows = squares - overlap
    between_cells = first.shape[0] - overlap
    if between_cells > 1e-6:
        return float(np.clip(between_rows / between_cells, 0.01, 1))
    return 1.0
