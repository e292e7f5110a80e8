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
from .merging import Pooled, Prices, contact_matrix, merge_to
from .scale import Scale

# The reaches at which the types are averaged for k-means, relative to `Scale.reach`.
_VIEW_REACHES = (0.5, 1, 2, 4)


class Patches:
    """The training cells pooled into patches, and the operations of the search on partitions of them.

    A partition is a tensor of patches × structures, with rows that sum to 1. A *view* is the composition around each
    patch at one reach. In a small training set, each cell is a patch.
    """

    def __init__(self, training: TrainingSet, cells: Composition, neighborhoods: Neighborhoods, scale: Scale) -> None:
        tissue = training.tissue
        self.scale = scale
        self._prices = Prices(scale.border_price, constants.LABEL_PRICE * scale.noise)
        region = np.zeros(len(tissue), int) if neighborhoods.region is None else neighborhoods.region
        self.of_cell = _patch_of_each_cell(tissue, neighborhoods.in_sheet, region)
        member = membership(self.of_cell)
        self._patch_mean = row_means(member)
        self._n_cells = member.sum(axis=1)
        self._weight = member @ training.weight
        first_cell = member.indices[member.indptr[:-1]]
        self._batch = tissue.batch[first_cell]
        self._region = region[first_cell].astype(int)
        self._types = tissue.types
        self.content = self.content_of(tissue.types)

        near = self._patch_mean @ neighborhoods.near.matrix @ member.T
        wide = self._patch_mean @ neighborhoods.wide.matrix @ member.T
        self._walk = SparseMatrix(scale.wide_share * wide + (1 - scale.wide_share) * near, CPU)
        self._hops = max(round(scale.smoothing), 1)
        self._uncentred_views = self._measure_views(cells, neighborhoods)

    @cached_property
    def views(self) -> list[np.ndarray]:
        """Return the composition around each patch at several reaches, as points for k-means."""
        batch_composition = self.content.coordinates(self.content.batch_rows())
        return [(view - constants.CENTRING * batch_composition).numpy() for view in self._uncentred_views]

    def in_one_batch(self) -> Self:
        """Return the same patches, without batches."""
        shared = copy(self)
        vars(shared).pop("views", None)  # the cached views were centred by batch
        shared._batch = np.zeros_like(self._batch)
        shared.content = shared.content_of(self._types)
        return shared

    def content_of(self, types: sparse.csr_array) -> Composition:
        """Return what the patches hold if their cells have these types."""
        return Composition(self._patch_mean @ types, self._weight, self._batch, self.scale.noise, CPU)

    def _measure_views(self, cells: Composition, neighborhoods: Neighborhoods) -> list[Tensor]:
        patch_mean = SparseMatrix(self._patch_mean, cells.weight.device)
        smoothed = cells.rows()
        views = []
        reaches: tuple[float, ...] = _VIEW_REACHES
        # A spot that weighs as much as a near neighbourhood is a view by itself, in place of the widest one.
        if self.scale.own_weight > constants.NEAR and not self.scale.continuous:
            views.append(patch_mean @ smoothed)
            reaches = reaches[:-1]

        hops_done = 0
        for reach in reaches:
            hops = round(reach * self.scale.reach)
            smoothed = neighborhoods.wide.repeat(smoothed, hops - hops_done)
            hops_done = hops
            if hops:
                views.append(patch_mean @ smoothed)
            else:
                views.append(patch_mean @ (neighborhoods.near @ smoothed))
        return [cells.coordinates(view.cpu()) for view in views]

    def cluster(self, points: np.ndarray, n_structures: int) -> Tensor:
        """Partition by k-means. Cells have equal weights, so that a rare structure in an unusual tile is found."""
        labels = kmeans(points, self._n_cells, n_structures)
        return self.partition(labels)

    def partition(self, labels: np.ndarray) -> Tensor:
        """Turn labels into a partition. In a guided fit, a label that occurs in several regions is split."""
        n_regions = self._region.max() + 1
        label_and_region = labels * n_regions + self._region
        return one_hot(renumber(label_and_region))

    def regions_of(self, soft: Tensor) -> np.ndarray:
        """Return the guide's region that each structure lies in. Without a guide they are all 0."""
        if not self._region.any():
            return np.zeros(soft.shape[1], int)
        overlap = one_hot(self._region).T @ soft
        return overlap.argmax(dim=0).numpy()

    def refine(self, soft: Tensor, rounds: int) -> Tensor:
        """Run rounds of mean-field updates: each patch weighs its neighbours' labels and the types in and around it."""
        content, scale = self.content, self.scale
        barred = None
        if self._region.any():
            barred = torch.as_tensor(self._region[:, None] != self.regions_of(soft))
        for _ in range(rounds):
            counts, baseline = content.count(soft)
            profiles = Profiles.of(counts, content.average)
            offsets = content.offsets(profiles, baseline, constants.ADAPTATION)
            evidence = content.evidence(profiles) - content.typed * offsets

            neighbor_labels = self._walk.repeat(soft, self._hops)
            neighbor_evidence = self._walk.repeat(evidence, self._hops)
            logits = neighbor_labels.add_(constants.FLOOR).log_().mul_(constants.LABEL_WEIGHT)
            logits.add_(neighbor_evidence, alpha=1 / (scale.information * scale.typed))
            # A single cell counts half, or structures would be drawn towards the cell types.
            logits.add_(evidence, alpha=scale.own_weight - 0.5)
            soft = softmax(logits, barred)
        return soft

    def merge(self, soft: Tensor, n_structures: int) -> Tensor:
        """Merge down to `n_structures`, and further until none is too small."""
        relative_size = self._n_cells @ soft.numpy() / self.scale.least_rows
        pooled = Pooled.of(self.content, soft, self._walk @ soft)
        groups = merge_to(pooled, n_structures, self._prices, relative_size, self.regions_of(soft))
        return soft @ one_hot(groups)

    def gain_by_chance(self) -> float:
        """Return the log-likelihood that a baseline for each batch gains where the batches do not differ."""
        degrees_of_freedom = (len(self.content.batch_sizes) - 1) * len(self.content.average)
        mean_cell_weight = self._weight.sum() / self._n_cells.sum()
        return float(degrees_of_freedom / 2 * self.scale.noise * mean_cell_weight)

    def score(self, soft: Tensor) -> float:
        """Return the objective: the log-likelihood of the types, less the prices."""
        hard = harden(soft)
        counts, baseline = self.content.count(hard)
        contact = contact_matrix(self.content.weight, hard, self._walk @ hard)
        log_likelihood = self.content.log_likelihood(hard, counts, baseline)
        return log_likelihood - self._prices.of(Pooled(counts, contact))


def harden(soft: Tensor) -> Tensor:
    """Give each patch to its likeliest structure, and drop the structures that win none."""
    labels = torch.argmax(soft, dim=1).numpy()
    return one_hot(renumber(labels))


def _patch_of_each_cell(tissue: Tissue, in_sheet: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Take evenly spaced rows as centres, and give each cell to the nearest centre.

    A patch never mixes samples, batches or regions, nor cells in a sheet with others.
    """
    patch_id = np.arange(len(tissue))
    patch_size = len(tissue) // constants.PATCHES
    if patch_size < 2:
        return patch_id
    keys = tissue.sample, tissue.batch, in_sheet, region
    n_values = [int(key.max()) + 1 for key in keys]
    _, group = np.unique(np.ravel_multi_index(keys, n_values), return_inverse=True)

    def assign(rows: np.ndarray) -> None:
        xy = untie(tissue.xy[rows])
        _, nearest = KDTree(xy[::patch_size]).query(xy, workers=workers(len(xy)))
        # Any row of this group will do as the patch's id, since no other group has it.
        patch_id[rows] = rows[nearest]

    in_threads(assign, rows_by_group(group))
    return renumber(patch_id)
