"""Averages over each cell's near and wide neighbourhood, of about the same size on any graph."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hrchy_sc._geometry import gpu
from hrchy_sc._geometry.neighbors import radius_for
from hrchy_sc._geometry.threads import in_threads

from .. import constants
from .products import SparseMatrix
from .sheets import in_sheets
from .tissue import Tissue, subgraph, with_edges

_CHUNK = 20_000


@dataclass(frozen=True)
class Neighborhoods:
    """The matrices of two random walks. A cell is no neighbour of itself, so neither average includes its own value."""

    near: SparseMatrix
    wide: SparseMatrix
    in_sheet: np.ndarray
    """Which cells lie in thin sheets. Their neighbours are the other such cells."""
    region: np.ndarray | None = None
    """In a guided fit, each cell's compartment."""

    @classmethod
    def of(cls, tissue: Tissue, device: torch.device) -> Self:
        """Derive both from the tissue's graph."""
        wide = wide_graph(tissue)
        if device.type == "cuda":
            near = gpu.shortest_edges(wide, tissue.xy, constants.NEAR, device)
        else:
            near = shortest_edges(wide, tissue.xy, constants.NEAR)
        return cls._from_graphs(near, wide, np.zeros(len(tissue), bool), device)

    def with_sheets(self, tissue: Tissue, sheet_types: np.ndarray) -> Self:
        """Cut the edges between the sheets of these types and all other cells."""
        if not sheet_types.any():
            return self
        in_sheet = in_sheets(tissue.types, self.near.matrix, sheet_types)

        def cut(graph: sparse.csr_array) -> sparse.csr_array:
            degree = np.diff(graph.indptr)
            same_side = np.repeat(in_sheet, degree) == in_sheet[graph.indices]
            return with_edges(graph, same_side)

        return self._from_graphs(cut(self.near.matrix), cut(self.wide.matrix), in_sheet, self.wide.device)

    def blend(self, values: Tensor, wide_share: float) -> Tensor:
        """Return a weighted mean of the near and the wide average."""
        return torch.lerp(self.near @ values, self.wide @ values, wide_share)

    def averages(self, values: Tensor, hops: Sequence[int]) -> Iterator[Tensor]:
        """Yield the near average, and then those over each of these rising numbers of hops."""
        yield self.near @ values
        for extra_hops in np.diff(hops, prepend=0):
            values = self.wide.repeat(values, int(extra_hops))
            yield values

    def take(self, rows: np.ndarray) -> Self:
        """Keep these cells, and the edges among them."""
        near = subgraph(self.near.matrix, rows)
        wide = subgraph(self.wide.matrix, rows)
        taken = self._from_graphs(near, wide, self.in_sheet[rows], self.wide.device)
        return taken if self.region is None else replace(taken, region=self.region[rows])

    @classmethod
    def _from_graphs(
        cls, near: sparse.csr_array, wide: sparse.csr_array, in_sheet: np.ndarray, device: torch.device
    ) -> Self:
        return cls(SparseMatrix(walk(near), device), SparseMatrix(walk(wide), device), in_sheet)


def walk(graph: sparse.csr_array) -> sparse.csr_array:
    """Return the matrix that averages over each cell's neighbours."""
    degree = np.diff(graph.indptr)
    weights = np.repeat(1 / np.maximum(degree, 1).astype(np.float32), degree)
    return sparse.csr_array((weights, graph.indices, graph.indptr), shape=graph.shape)


def wide_graph(tissue: Tissue) -> sparse.csr_array:
    """Add the neighbours' neighbours to a sparse graph, or drop the longest edges of a dense one."""
    graph = tissue.graph
    if _typical_degree(graph) < constants.WIDE / 2:
        step = walk(graph) + sparse.eye_array(len(tissue), dtype=np.float32, format="csr")
        graph = step @ step
        graph.setdiag(0)
        graph.eliminate_zeros()
    if _typical_degree(graph) > constants.WIDE * 1.5:
        graph = shortest_edges(graph, tissue.xy, constants.WIDE)
    return graph


def _typical_degree(graph: sparse.csr_array) -> float:
    return float(np.median(np.diff(graph.indptr)))


def shortest_edges(graph: sparse.csr_array, xy: np.ndarray, n_edges: float) -> sparse.csr_array:
    """Keep about `n_edges` edges of each cell: those within a radius, so that a lattice has no favoured direction."""
    coordinates = np.ascontiguousarray(xy.T)

    def shorten_chunk(first: int) -> sparse.csr_array:
        chunk = graph[first : first + _CHUNK]
        degree = np.diff(chunk.indptr)
        squared_lengths = np.zeros(chunk.nnz, xy.dtype)
        for coordinate in coordinates:
            of_sources = coordinate[first : first + _CHUNK]
            squared_lengths += (coordinate.take(chunk.indices) - of_sources.repeat(degree)) ** 2
        lengths = sparse.csr_array((np.sqrt(squared_lengths), chunk.indices, chunk.indptr), chunk.shape)
        radius = radius_for(n_edges, lengths.sum(axis=1), degree)
        return with_edges(chunk, lengths.data <= radius.repeat(degree))

    return sparse.vstack(in_threads(shorten_chunk, range(0, len(xy), _CHUNK)), format="csr")
