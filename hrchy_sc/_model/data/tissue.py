"""The cells that the model sees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from hrchy_sc._geometry.threads import in_threads

_CHUNK = 20_000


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
    batch: np.ndarray
    """Each cell's batch, numbered likewise."""
    region: np.ndarray
    """The compartment that the user has drawn around each cell, or -1."""

    def __len__(self) -> int:
        return len(self.sample)

    def take(self, rows: np.ndarray) -> Self:
        """Keep these cells, in this order, and the edges among them."""
        graph = subgraph(self.graph, rows)
        sample = renumber(self.sample[rows])
        batch = renumber(self.batch[rows])
        return type(self)(graph, self.types[rows], self.xy[rows], sample, batch, self.region[rows])

    def hiding(self, hidden: np.ndarray) -> Self:
        """Return the same cells, without the types of those in the mask."""
        types = sparse.diags_array((~hidden).astype(np.float32)) @ self.types
        types.eliminate_zeros()
        return replace(self, types=types)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put tissues side by side. Each keeps its own samples and batches."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            sparse.csr_array(sparse.block_diag([part.graph for part in parts], format="csr")),
            sparse.vstack([part.types for part in parts], format="csr"),
            np.concatenate([part.xy for part in parts]),
            join_codes([part.sample for part in parts]),
            join_codes([part.batch for part in parts]),
            np.concatenate([part.region for part in parts]),
        )


def subgraph(graph: sparse.csr_array, rows: np.ndarray) -> sparse.csr_array:
    """Return the edges among these rows, in their order."""
    position = np.full(graph.shape[0], -1, np.int32)
    position[rows] = np.arange(len(rows))

    def subgraph_chunk(first: int) -> sparse.csr_array:
        chunk = graph[rows[first : first + _CHUNK]]
        columns = position.take(chunk.indices)  # -1 for a neighbour that is left out
        renumbered = sparse.csr_array((chunk.data, columns, chunk.indptr), shape=(chunk.shape[0], len(rows)))
        if columns.min(initial=0) >= 0:
            return renumbered
        return with_edges(renumbered, columns >= 0)

    return sparse.vstack(in_threads(subgraph_chunk, range(0, len(rows), _CHUNK)), format="csr")


def with_edges(graph: sparse.csr_array, mask: np.ndarray) -> sparse.csr_array:
    """Keep the edges in a mask."""
    kept = np.flatnonzero(mask)
    starts = np.searchsorted(kept, graph.indptr).astype(graph.indptr.dtype)
    return sparse.csr_array((graph.data.take(kept), graph.indices.take(kept), starts), graph.shape)


def renumber(codes: np.ndarray) -> np.ndarray:
    """Close the gaps between codes, keeping their order."""
    used = np.bincount(codes) > 0
    return (np.cumsum(used) - 1)[codes]


def membership(codes: np.ndarray, weight: np.ndarray | None = None) -> sparse.csr_array:
    """Return groups × cells, which sums over each group with these weights."""
    values = np.ones(len(codes), np.float32) if weight is None else weight.astype(np.float32)
    return sparse.csr_array((values, (codes, np.arange(len(codes)))))


def group_means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the mean of the rows of each group."""
    sizes = np.maximum(np.bincount(codes), 1)
    return membership(codes, 1 / sizes[codes]) @ values


def join_codes(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Join the codes, with the groups of each part after those of the parts before it."""
    ends = np.cumsum([codes.max() + 1 for codes in parts])
    starts = [0, *ends[:-1]]
    return np.concatenate([codes + start for codes, start in zip(parts, starts, strict=True)])
