"""Spatial programs: the combinations of components in which neighbours are most alike.

They are maximum autocorrelation factors (Switzer and Green 1984). The model reads a program as two cell types, "high"
and "low", between which each cell is divided.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit
from threadpoolctl import threadpool_limits

from .. import constants
from ..data.neighborhoods import walk
from ..data.tissue import group_means, renumber
from .components import Components

# The powers of the logarithm of the depth, from 0, that are regressed out when structure is tested for.
_DEPTH_TERMS = 4


@dataclass(frozen=True)
class Scores:
    """The cells on the components."""

    values: np.ndarray
    """Cells × components."""
    depth: np.ndarray
    """Each cell's counts, or 1 where the values are no counts, or 0 where it has no values."""

    @property
    def known(self) -> np.ndarray:
        """Say which cells have values."""
        return self.depth > 0


@dataclass(frozen=True)
class Moments:
    """Sums over cells, for the components followed by the terms of the depth. Those of several files add up."""

    own: np.ndarray
    """Of the products within a cell."""
    neighbors: np.ndarray
    """Of the products of a cell with the mean of its neighbours."""
    n_cells: int
    n_edges: int

    @classmethod
    @threadpool_limits.wrap(limits=1)
    def of(cls, scores: Scores, graph: sparse.csr_array, batch: np.ndarray | None) -> Self:
        """Sum over the cells that have values, within the batches if there are any."""
        known = scores.known
        if not known.all():
            graph = graph[known][:, known]
        log_depth = np.log(scores.depth[known])
        depth_terms = np.vander((log_depth - log_depth.mean()).astype(np.float32), _DEPTH_TERMS)
        columns = np.hstack([scores.values[known], depth_terms])
        if batch is not None:
            codes = renumber(batch[known])
            columns -= group_means(columns, codes)[codes]
        around = walk(graph) @ columns
        own = (columns.T @ columns).astype(np.float64)
        cross = (columns.T @ around).astype(np.float64)
        return cls(own, (cross + cross.T) / 2, len(columns), graph.nnz)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Add up the moments of several files."""
        return cls(
            np.sum([part.own for part in parts], axis=0),
            np.sum([part.neighbors for part in parts], axis=0),
            sum(part.n_cells for part in parts),
            sum(part.n_edges for part in parts),
        )

    def factors(self, without_depth: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return components × factors of variance 1, the smoothest first, and their autocorrelation over chance."""
        n_components = len(self.own) - _DEPTH_TERMS
        basis = np.eye(len(self.own), n_components)
        if without_depth:
            depth = slice(n_components, None)
            depth_with_depth = self.own[depth, depth]
            depth_with_components = self.own[depth, :n_components]
            coefficients, *_ = np.linalg.lstsq(depth_with_depth, depth_with_components, rcond=1e-6)
            basis[depth] = -coefficients
        covariance = basis.T @ self.own @ basis / self.n_cells
        variance, axes = linalg.eigh(covariance)
        varies = variance > max(1e-6 * variance.max(), 1e-30)
        if not varies.any():
            return np.zeros((n_components, 0)), np.zeros(0)
        whitening = basis @ axes[:, varies] / np.sqrt(variance[varies])
        autocovariance = whitening.T @ self.neighbors @ whitening / self.n_cells
        correlation, rotation = linalg.eigh(autocovariance)

        # Without structure the correlations fill Wigner's semicircle, and the negative ones show how wide it is.
        semicircle_radius = 2 * np.sqrt(len(correlation) / max(self.n_edges, 1))
        by_chance = max(semicircle_radius, -correlation.min())
        factors = (whitening @ rotation)[:n_components]
        return factors[:, ::-1], correlation[::-1] / by_chance


@dataclass(frozen=True)
class Programs:
    """All that is needed to describe a cell's expression to the model."""

    components: Components
    factors: np.ndarray
    """Components × factors, the smoothest first."""
    count: int
    """How many of the factors are programs. It is 0 where only the depth varies in space, or nothing."""

    @classmethod
    @threadpool_limits.wrap(limits=1)
    def learn(cls, components: Components, moments: Moments) -> Self:
        """Find the programs. The depth is regressed out only for the test, since real regions differ in it too."""
        factors, smoothness = moments.factors(without_depth=False)
        _, beyond_depth = moments.factors(without_depth=True)
        if not (beyond_depth > constants.BEYOND_CHANCE).any():
            return cls(components, factors, 0)
        count = int(np.count_nonzero(smoothness > constants.BEYOND_CHANCE / 2))
        return cls(components, factors, min(count, constants.MOST_PROGRAMS))

    @threadpool_limits.wrap(limits=1)
    def fractions(self, scores: Scores, batch: np.ndarray | None) -> np.ndarray:
        """Return cells × the "high" and "low" of each program. A pair sums to 1, and is even for an empty cell."""
        factors = self.factors.astype(np.float32)
        programs = scores.values @ factors[:, : self.count]
        known = scores.known
        if batch is not None and self.count:
            codes = renumber(batch[known])
            # Along axes of length 1, a random shift of the genes moves all factors equally.
            lengths = np.linalg.norm(factors, axis=0)
            shifts = group_means(scores.values[known], codes) @ factors / lengths
            programs[known] -= (_technical_shifts(shifts) * lengths)[codes, : self.count]
        programs[~known] = 0
        high = expit(programs)
        return np.hstack([high, 1 - high])


def _technical_shifts(shifts: np.ndarray) -> np.ndarray:
    """Return the part of each batch's mean (batches × factors) that is put down to the batch.

    Another mix of structures moves only the smooth factors. So the rough half shows how far staining or chemistry
    has moved a batch, and a shift far beyond that, such as a pure tumour's, stays.
    """
    rough = shifts[:, shifts.shape[1] // 2 :]
    bound = constants.TECHNICAL_SHIFT * np.sqrt(np.square(rough).mean(axis=1, keepdims=True))
    return shifts.clip(-bound, bound)
