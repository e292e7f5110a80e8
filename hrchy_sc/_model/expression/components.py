"""The principal components of expression, learned from an excerpt of the cells and applied to any others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from threadpoolctl import threadpool_limits

from .. import constants
from ..data.products import row_means
from ..data.tissue import group_means, join_codes

Kind = Literal["counts", "intensities", "scaled values", "an embedding"]

# A gene that fewer cells of the excerpt have says nothing about any other cell.
_LEAST_CELLS = 3
_ABUNDANCE_BINS = 20


@dataclass(frozen=True)
class Excerpt:
    """Some cells, spread evenly over the rows."""

    kind: Kind
    genes: pd.Index
    values: sparse.csr_array
    batch: np.ndarray

    def thinned(self, n_cells: int) -> Self:
        """Keep at most this many cells."""
        step = int(np.ceil(len(self.batch) / n_cells))
        return replace(self, values=self.values[::step], batch=self.batch[::step])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Stack the excerpts of several files, with the genes that all of them have."""
        genes = parts[0].genes
        for part in parts[1:]:
            genes = genes[genes.isin(part.genes)]
        values = sparse.vstack([part.values[:, part.genes.get_indexer(genes)] for part in parts], format="csr")
        return cls(parts[0].kind, genes, values, join_codes([part.batch for part in parts]))


@dataclass(frozen=True)
class Components:
    """How a cell's values become its scores."""

    kind: Kind
    genes: np.ndarray
    share: np.ndarray
    """Each gene's share of the counts."""
    knee: np.ndarray
    """The value up to which each gene is taken about as it is. Beyond, it counts by its logarithm."""
    mean: np.ndarray
    spread: np.ndarray
    axes: np.ndarray
    """Genes × components, orthonormal."""

    @classmethod
    @threadpool_limits.wrap(limits=1)
    def learn(cls, excerpt: Excerpt) -> Self:
        """Choose the genes, scale them, and find their main axes within the batches."""
        chosen = _informative_genes(excerpt)
        values = excerpt.values[:, chosen]
        if excerpt.kind == "counts":
            values = row_means(values)
        n_cells = values.shape[0]
        share = values.sum(axis=0) / n_cells
        root_mean_square = np.sqrt(values.astype(np.float64).power(2).sum(axis=0) / n_cells)
        knee = constants.KNEE * np.maximum(root_mean_square, 1e-30)

        dense = _damped(values, knee, excerpt.kind).toarray()
        mean = dense.mean(axis=0, dtype=np.float64)
        # The columns of an embedding are already weighted.
        spread = np.ones(len(mean)) if excerpt.kind == "an embedding" else np.maximum(dense.std(axis=0), 1e-12)
        dense -= group_means(dense, excerpt.batch)[excerpt.batch]
        dense /= spread
        n_genes = len(mean)
        # `eigh` sorts by rising eigenvalue, so the principal axes are the last ones.
        first = max(n_genes - constants.COMPONENTS, 0)
        _, axes = linalg.eigh(dense.T @ dense, subset_by_index=[first, n_genes - 1])
        return cls(excerpt.kind, excerpt.genes[chosen].to_numpy(object), share, knee, mean, spread, axes)

    def restricted_to(self, present: np.ndarray) -> Self:
        """Keep the genes in this mask. Each axis is stretched to make up for those that it has lost."""
        axes = self.axes[present]
        axes = axes / np.maximum(np.square(axes).sum(axis=0), 0.1)
        by_gene = {name: getattr(self, name)[present] for name in ("genes", "share", "knee", "mean", "spread")}
        return replace(self, axes=axes, **by_gene)

    def project(self, values: sparse.csr_array) -> np.ndarray:
        """Return cells × components, from cells × these genes."""
        if self.kind == "counts":
            values = row_means(values) * np.float32(self.share.sum())
        loadings = self.axes / self.spread[:, None]
        return _damped(values, self.knee, self.kind) @ loadings.astype(np.float32) - self.mean @ loadings


def _damped(values: sparse.csr_array, knee: np.ndarray, kind: Kind) -> sparse.csr_array:
    """Damp only the outliers. The usual logarithm makes a rare gene's mean depend on the sequencing depth."""
    if kind not in {"counts", "intensities"}:
        return values
    damped = np.log1p(values.data / knee.astype(np.float32)[values.indices])
    return sparse.csr_array((damped, values.indices, values.indptr), shape=values.shape)


def _informative_genes(excerpt: Excerpt) -> np.ndarray:
    """Return the columns of the genes that are detected and, where those are too many, most variable."""
    cells_with = np.bincount(excerpt.values.indices, minlength=len(excerpt.genes))
    detected = np.flatnonzero(cells_with >= min(_LEAST_CELLS, int(cells_with.max())))
    if len(detected) <= constants.MOST_GENES:
        return detected
    values = excerpt.values[:, detected]
    if excerpt.kind == "counts":
        values = row_means(values)
    mean = values.mean(axis=0)
    variance = values.power(2).mean(axis=0) - mean**2
    if excerpt.kind in {"counts", "intensities"}:
        # Counting alone gives a variance in proportion to the mean.
        dispersion = variance / mean
        # Genes are compared with those of similar abundance, or rare genes in a few shallow cells would win.
        abundance_rank = mean.argsort().argsort()
        abundance_bin = pd.qcut(abundance_rank, _ABUNDANCE_BINS, labels=False)
        log_dispersion = pd.Series(np.log(dispersion + 1e-30))
        bin_median = log_dispersion.groupby(abundance_bin).transform("median")
        variability = (log_dispersion - bin_median).to_numpy()
    else:
        variability = variance
    most_variable = np.argsort(-variability, kind="stable")[: constants.MOST_GENES]
    return detected[np.sort(most_variable)]
