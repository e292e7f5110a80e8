"""Small patches of cells, which stand in for the cells while many partitions are tried."""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy import sparse
from scipy.spatial import KDTree
from torch import Tensor

from hrchy_sc._geometry.neighbors import rows_by_group, untie
from hrchy_sc._geometry.threads import in_threads, workers

from .. import constants
from ..content.composition import Composition
from ..content.profiles import Profiles
from ..data.neighborhoods import Neighborhoods
from ..data.products import CPU, SparseMatrix, one_hot, row_means, softmax
from ..data.tiles import TrainingSet
from ..data.tissue import Tissue, membership, renumber
from .kmeans import kmeans
from .merging import Pooled, Prices, merge_to
from .scale import Scale

# The reaches at which the types are averaged for k-means, in units of the tissue's own.
_VIEWS = (0.5, 1, 2, 4)


class Patches:
    """The training set at a coarser grain, and the moves between its partitions. A small set keeps its single cells.

    A partition is a tensor of patches × structures, with rows that sum to 1.
    """

    def __init__(self, training: TrainingSet, cells: Composition, neighborhoods: Neighborhoods, scale: Scale) -> None:
        tissue = training.tissue
        self.scale = scale
        self._prices = Prices(scale.border_price, constants.LABEL_PRICE * scale.noise)
        region = np.zeros(len(tissue), int) if neighborhoods.region is None else neighborhoods.region
        self.of_cell = _patch_of_each_cell(tissue, neighborhoods.in_sheet, region)
        member = membership(self.of_cell)
        self._mean = mean = row_means(member)
        self._n_cells = member.sum(axis=1)
        self._weight = member @ training.weight
        first_cell = member.indices[member.indptr[:-1]]
        self._batch = tissue.batch[first_cell]
        self._region = region[first_cell].astype(int)
        self._types = tissue.types
        self.content = self.content_of(tissue.types)

        near, wide = (mean @ walk.matrix @ member.T for walk in (neighborhoods.near, neighborhoods.wide))
        self._walk = SparseMatrix(scale.wide_share * wide + (1 - scale.wide_share) * near, CPU)
        self._hops = max(round(scale.smoothing), 1)
        self._around = self._surroundings(cells, neighborhoods, SparseMatrix(mean, cells.weight.device))

    @cached_property
    def views(self) -> list[np.ndarray]:
        """Return the composition around each patch at several reaches, as points for k-means."""
        in_batch = self.content.coordinates(self.content.batch_rows())
        return [(around - constants.CENTRING * in_batch).numpy() for around in self._around]

    def in_one_batch(self) -> Self:
        """Return the same patches, without batches."""
        shared = copy(self)
        vars(shared).pop("views", None)
        shared._batch = np.zeros_like(self._batch)
        shared.content = shared.content_of(self._types)
        return shared

    def content_of(self, types: sparse.csr_array) -> Composition:
        """Return what the patches hold if their cells have these types."""
        return Composition(self._mean @ types, self._weight, self._batch, self.scale.noise, CPU)

    def _surroundings(self, cells: Composition, neighborhoods: Neighborhoods, mean: SparseMatrix) -> list[Tensor]:
        around = cells.rows()
        # A spot that weighs as much as a near neighbourhood is a view by itself.
        own_view = self.scale.own_weight > constants.NEAR and not self.scale.continuous
        sums = [mean @ around] if own_view else []
        done = 0
        for reach in _VIEWS[: len(_VIEWS) - len(sums)]:
            hops = round(reach * self.scale.reach)
            around = neighborhoods.wide.repeat(around, hops - done)
            done = hops
            sums.append(mean @ (around if hops else neighborhoods.near @ around))
        return [cells.coordinates(view.cpu()) for view in sums]

    def cluster(self, points: np.ndarray, count: int) -> Tensor:
        """Partition by k-means. Cells count alike here, so that a rare structure in an unusual tile gets a cluster."""
        return self.partition(kmeans(points, self._n_cells, count))

    def partition(self, labels: np.ndarray) -> Tensor:
        """Turn labels into a partition. In a guided fit, one that crosses the user's compartments is split."""
        return one_hot(renumber(labels * (self._region.max() + 1) + self._region))

    def regions_of(self, soft: Tensor) -> np.ndarray:
        """Return the user's compartment that each structure lies in. Without a guide they are all 0."""
        if not self._region.any():
            return np.zeros(soft.shape[1], int)
        return (one_hot(self._region).T @ soft).argmax(dim=0).numpy()

    def settle(self, soft: Tensor, rounds: int) -> Tensor:
        """Move the borders: each patch weighs its neighbours' labels against the types in and around it."""
        content, scale = self.content, self.scale
        barred = torch.as_tensor(self._region[:, None] != self.regions_of(soft)) if self._region.any() else None
        for _ in range(rounds):
            counts, baseline = content.count(soft)
            profiles = Profiles.of(counts, content.average)
            evidence = content.evidence(profiles) - content.typed * content.offsets(
                profiles, baseline, constants.ADAPTATION
            )
            logits = self._walk.repeat(soft, self._hops).add_(constants.FLOOR).log_().mul_(constants.LABEL_WEIGHT)
            logits.add_(self._walk.repeat(evidence, self._hops), alpha=1 / (scale.information * scale.typed))
            # A single cell counts half, or structures would be drawn towards the cell types.
            logits.add_(evidence, alpha=scale.own_weight - 0.5)
            soft = softmax(logits, barred)
        return soft

    def pool(self, soft: Tensor) -> Pooled:
        """Sum types and edges by structure."""
        return Pooled.of(self.content, soft, self._walk @ soft)

    def merge(self, soft: Tensor, count: int) -> Tensor:
        """Merge down to `count` structures, and until none is too small."""
        room = self._n_cells @ soft.numpy() / self.scale.least_rows
        return soft @ one_hot(merge_to(self.pool(soft), count, self._prices, room, self.regions_of(soft)))

    def gain_by_chance(self) -> float:
        """Return the log-likelihood that a baseline for each batch gains where the batches do not differ."""
        free_rates = (len(self.content.batch_sizes) - 1) * len(self.content.average)
        cell_weight = self._weight.sum() / self._n_cells.sum()
        return float(free_rates / 2 * self.scale.noise * cell_weight)

    def score(self, soft: Tensor) -> float:
        """Return the objective: the log-likelihood of the types, less the prices."""
        hard = harden(soft)
        return self.content.log_likelihood(hard) - self._prices.of(self.pool(hard))


def harden(soft: Tensor) -> Tensor:
    """Give each patch to its likeliest structure, and drop the structures that win none."""
    return one_hot(renumber(torch.argmax(soft, dim=1).numpy()))


def _patch_of_each_cell(tissue: Tissue, in_sheet: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Take every so-many-th cell as a centre, and give each cell to the nearest one of its own kind."""
    centre = np.arange(len(tissue))
    size = len(tissue) // constants.PATCHES
    if size < 2:
        return centre
    kinds = tissue.sample, tissue.batch, in_sheet, region
    _, group = np.unique(np.ravel_multi_index(kinds, [int(kind.max()) + 1 for kind in kinds]), return_inverse=True)

    def assign(rows: np.ndarray) -> None:
        xy = untie(tissue.xy[rows])
        centre[rows] = rows[KDTree(xy[::size]).query(xy, workers=workers(len(xy)))[1]]

    in_threads(assign, rows_by_group(group))
    return renumber(centre)
