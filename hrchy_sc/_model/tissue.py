"""The cells that the model sees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from hrchy_sc._geometry.neighbors import rows_by_group, spatial_order

# Small samples are processed together, up to this many cells, to spare the cost of each call.
_BLOCK = 100_000


@dataclass(frozen=True)
class Tissue:
    """One or more samples."""

    graph: sparse.csr_array
    """Symmetric, without self-loops or edges between samples. Only its pattern is read."""
    types: sparse.csr_array
    """Cells × types. Rows sum to 1, or to 0 where the type is missing."""
    xy: np.ndarray
    sample: np.ndarray
    """Each cell's sample, numbered from 0 without gaps."""

    def __len__(self) -> int:
        return len(self.sample)

    def take(self, rows: np.ndarray) -> Self:
        """Keep these cells, in this order, and the edges among them."""
        sample = np.unique(self.sample[rows], return_inverse=True)[1]
        return type(self)(self.graph[rows][:, rows], self.types[rows], self.xy[rows], sample)

    def with_types(self, types: sparse.csr_array) -> Self:
        """Put other types on the same cells."""
        return replace(self, types=types)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put tissues side by side."""
        if len(parts) == 1:
            return parts[0]
        first = np.cumsum([0, *(part.sample.max() + 1 for part in parts)])
        return cls(
            sparse.csr_array(sparse.block_diag([part.graph for part in parts], format="csr")),
            sparse.vstack([part.types for part in parts], format="csr"),
            np.concatenate([part.xy for part in parts]),
            np.concatenate([part.sample + offset for part, offset in zip(parts, first, strict=False)]),
        )

    def blocks(self) -> list[np.ndarray]:
        """Split the rows into runs of whole samples, with each sample's cells in spatial order.

        The rest of the model expects that order. It makes a run of rows a tile, and keeps sparse products in the cache.
        """
        ordered = [rows[spatial_order(self.xy[rows])] for rows in rows_by_group(self.sample)]
        return [np.concatenate(run) for run in _runs(ordered)]


def _runs(samples: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
    run: list[np.ndarray] = []
    cells = 0
    for rows in samples:
        if run and cells + len(rows) > _BLOCK:
            yield run
            run, cells = [], 0
        run.append(rows)
        cells += len(rows)
    yield run
