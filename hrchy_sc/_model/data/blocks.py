"""Cells in spatial order, a block of samples at a time.

The rest of the model expects that order. It makes a run of rows a tile, and keeps sparse products in the cache.
"""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components

from hrchy_sc._geometry import gpu
from hrchy_sc._geometry.neighbors import rows_by_group, spatial_order
from hrchy_sc._geometry.threads import in_threads

from .products import CPU
from .tissue import Tissue, membership

# Small samples are processed together, up to this many cells, to spare the cost of each call.
_BLOCK = 100_000


class Blocks:
    """A tissue with the spatial order of its cells."""

    def __init__(self, tissue: Tissue, device: torch.device = CPU) -> None:
        self.tissue = tissue
        self.samples = _samples_in_order(tissue, device)
        """The rows of each sample, in spatial order."""

    def __iter__(self) -> Iterator[tuple[np.ndarray, Tissue]]:
        """Yield the rows and the cells of each block. A block holds whole samples and whole batches."""
        for samples in self._samples_by_block():
            rows = np.concatenate(samples)
            yield rows, self.tissue.take(rows)

    def _samples_by_block(self) -> Iterator[list[np.ndarray]]:
        block: list[np.ndarray] = []
        block_size = 0
        for linked in self._linked_samples():
            samples = [self.samples[sample] for sample in linked]
            size = sum(len(rows) for rows in samples)
            if block and block_size + size > _BLOCK:
                yield block
                block = []
                block_size = 0
            block.extend(samples)
            block_size += size
        yield block

    def _linked_samples(self) -> list[np.ndarray]:
        """Return the groups of samples that share batches."""
        if len(self.samples) == 1:
            return [np.array([0])]
        overlap = membership(self.tissue.sample) @ membership(self.tissue.batch).T
        _, group = connected_components(overlap @ overlap.T, directed=False)
        return rows_by_group(group)


def _samples_in_order(tissue: Tissue, device: torch.device) -> list[np.ndarray]:
    sizes = np.bincount(tissue.sample)
    # The processor sorts a sample on each core, so only a large sample gains from a GPU.
    if device.type == "cuda" and sizes.max() > _BLOCK:
        rows = gpu.spatial_order(tissue.xy, tissue.sample, device)
        return np.split(rows, sizes.cumsum()[:-1])

    def in_spatial_order(rows: np.ndarray) -> np.ndarray:
        return rows[spatial_order(tissue.xy[rows])]

    return in_threads(in_spatial_order, rows_by_group(tissue.sample))
