"""Small patches of cells, which stand in for the cells while many partitions are tried."""

import numpy as np
import torch
from scipy import sparse
from scipy.spatial import KDTree

from hrchy_sc._geometry.neighbors import rows_by_group, untie

from .diffusion import Diffusion, hops_per_unit, walk_matrix
from .field import SEARCH, Field, Scale
from .training_set import TrainingSet

_PATCHES = 8000


class Patches:
    """The training set at a coarser grain, on the CPU. A small one keeps its single cells."""

    def __init__(self, training: TrainingSet, scale: Scale) -> None:
        self.training, self.scale = training, scale
        tissue, n = training.tissue, len(training.tissue)
        self.of_cell = np.arange(n)
        if (size := n // _PATCHES) > 1:
            for rows in rows_by_group(tissue.sample):
                xy = untie(tissue.xy[rows])
                self.of_cell[rows] = rows[KDTree(xy[::size]).query(xy)[1]]
            self.of_cell = np.unique(self.of_cell, return_inverse=True)[1]
        member = sparse.csr_array((np.ones(n, np.float32), (self.of_cell, np.arange(n))))
        self.mean = (sparse.diags_array(1 / member.sum(axis=1)) @ member).astype(np.float32)
        """Patches × cells: averages over each patch."""
        self.weight = torch.as_tensor(member @ training.weight)
        walk = (self.mean @ walk_matrix(tissue.graph) @ member.T).tocsr()
        self.diffuse = Diffusion(walk, hops_per_unit(tissue.graph), torch.device("cpu"))

    def field(self, types: sparse.csr_array) -> Field:
        """Return the patches with these types for their cells."""
        return Field(torch.as_tensor((self.mean @ types).toarray()), self.weight, self.diffuse, self.scale, SEARCH)

    def scales(self) -> list[np.ndarray]:
        """Return the root of the composition around each patch, at each scale."""
        return [np.sqrt(self.mean @ np.square(at, dtype=np.float32)) for at in self.training.scales.swapaxes(0, 1)]
