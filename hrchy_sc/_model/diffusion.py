"""Averaging over neighbourhoods."""

import math
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

# Cells in the neighbourhood that is the unit of reach: a cell and its neighbours in the default 20-neighbour graph.
UNIT = 23


class Diffusion:
    """A random walk P on a graph, whose pace does not depend on how many neighbours the graph gives a cell."""

    def __init__(self, walk: sparse.csr_array, hops_per_unit: float, device: torch.device) -> None:
        self.hops_per_unit = hops_per_unit
        self._columns = torch.as_tensor(walk.indices, device=device)
        self._starts = torch.as_tensor(walk.indptr.astype(walk.indices.dtype), device=device)
        self._weights = torch.as_tensor(walk.data, dtype=torch.float32, device=device)

    @classmethod
    def on(cls, graph: sparse.csr_array, device: torch.device) -> Self:
        """Walk on a graph with self-loops added."""
        return cls(walk_matrix(graph), hops_per_unit(graph), device)

    def hop(self, values: Tensor) -> Tensor:
        """Return P @ values."""
        # This is a CSR product that every device has, and it is faster than torch's sparse one.
        return torch.nn.functional.embedding_bag(
            self._columns, values, self._starts, mode="sum", per_sample_weights=self._weights, include_last_offset=True
        )

    def __call__(self, values: Tensor, reach: float, times: int = 1) -> Tensor:
        """Spread the values over `reach` unit neighbourhoods, `times` times. Part of a hop moves part of the mass."""
        time = reach * self.hops_per_unit
        for _ in range(round(times * max(time, 1))):
            values = self.hop(values) if time >= 1 else torch.lerp(values, self.hop(values), time)
        return values


def walk_matrix(graph: sparse.csr_array) -> sparse.csr_array:
    """Return the row-normalised pattern of the graph with self-loops."""
    walk = graph + sparse.eye_array(graph.shape[0], dtype=np.float32, format="csr")
    size = np.diff(walk.indptr)
    walk.data = np.repeat((1 / size).astype(np.float32), size)
    return walk


def hops_per_unit(graph: sparse.csr_array) -> float:
    """Return the hops that cover one unit neighbourhood. The area that a walk covers grows with hops × degree."""
    ratio = UNIT / (np.median(np.diff(graph.indptr)) + 1)
    # Coarse steps give all samples with the same kind of graph the same pace.
    return min(2 ** (round(1.5 * math.log2(ratio)) / 1.5), 6.0)
