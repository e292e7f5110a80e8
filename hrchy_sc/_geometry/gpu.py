"""The spatial order, the KNN graph and its shortest edges in torch, for a GPU, where scipy cannot run.

All samples are handled at once. `points` is always axes × cells, in double precision.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .neighbors import LEAF, jitter, longest_edge, radius_for
from .neighbors import knn_distances as knn_on_cpu

# The most cells in a box of the neighbour search.
_BOX = 192
# A box and the eight around it usually hold all neighbours of its cells.
_BOXES_AT_ONCE = 9
# The distances that are held at a time.
_MOST_DISTANCES = 2**26


def spatial_order(xy: np.ndarray, sample: np.ndarray, device: torch.device) -> np.ndarray:
    """Return the rows of one sample after the other, each in spatial order."""
    codes = torch.tensor(sample, device=device).long()
    order, _ = _split_at_medians(_untie(xy, codes), codes, LEAF)
    return order.cpu().numpy()


def knn_distances(
    xy: np.ndarray, sample: np.ndarray, k: int, max_distance: float | None, device: torch.device
) -> sparse.csr_array:
    """Return the edge lengths of the undirected KNN graph, without self-loops or edges between samples."""
    try:
        return _knn_distances(xy, sample, k, max_distance, device)
    except torch.cuda.OutOfMemoryError:  # the rest of a fit holds only a block of samples, so it may still fit
        return knn_on_cpu(xy, sample, k, max_distance)


def _knn_distances(
    xy: np.ndarray, sample: np.ndarray, k: int, max_distance: float | None, device: torch.device
) -> sparse.csr_array:
    codes = torch.tensor(sample, device=device).long()
    k = min(k, int(codes.bincount().max()))
    boxes = _Boxes.of(_untie(xy, codes), codes)
    lengths, neighbors = boxes.nearest(k + 1)
    # A cell's nearest is itself.
    return _undirected(lengths[:, 1:], neighbors[:, 1:], longest_edge(max_distance))


def shortest_edges(graph: sparse.csr_array, xy: np.ndarray, n_edges: float, device: torch.device) -> sparse.csr_array:
    """Keep about `n_edges` edges of each cell, those within a radius. Only the graph's pattern is read."""
    points = torch.tensor(xy, device=device)
    starts = torch.tensor(graph.indptr, device=device)
    targets = torch.tensor(graph.indices, device=device)
    degree = starts.diff()
    sources = torch.repeat_interleave(degree)
    squares = points.new_zeros(graph.nnz)
    for coordinate in points.T:
        squares += (coordinate[targets] - coordinate[sources]) ** 2
    lengths = squares.sqrt()
    total_length = torch.segment_reduce(lengths[:, None], "sum", lengths=degree)[:, 0]
    radius = radius_for(n_edges, total_length, degree.double())

    kept = torch.nonzero(lengths <= radius[sources])[:, 0]
    columns = targets[kept].cpu().numpy()
    new_starts = torch.searchsorted(kept, starts, out_int32=True).cpu().numpy()
    return sparse.csr_array((np.ones(len(kept), np.float32), columns, new_starts), shape=graph.shape)


def _untie(xy: np.ndarray, sample: Tensor) -> Tensor:
    """Return the points, shifted as `neighbors.untie` shifts each sample."""
    points = torch.tensor(xy, dtype=torch.float64, device=sample.device).T.contiguous()
    start, stop = _sample_ranges(sample)
    by_axis = _regroup(points.argsort(dim=1), start)
    lowest, highest = _bounds(points, by_axis, start, stop)
    points = points - lowest
    extent = (highest - lowest).amax(dim=0)

    by_place = torch.arange(len(sample), device=sample.device)
    for key in (*points, sample):
        by_place = by_place[key[by_place].argsort(stable=True)]
    rank = by_place.argsort() - start
    size = stop - start
    shifts = points.new_tensor(jitter(int(size.max()), len(points)))
    spacing = torch.where(extent > 0, extent, 1) / size.double().sqrt()
    return points + spacing * shifts[rank].T


def _split_at_medians(points: Tensor, sample: Tensor, leaf_size: int) -> tuple[Tensor, Tensor]:
    """Halve each sample along its longest side, again and again, as a KD-tree does.

    Return the cells in the order of the leaves, and the size of each leaf. A node is a range of that order, and each
    cell knows the `start` and `stop` of its own.
    """
    start, stop = _sample_ranges(sample)
    by_axis = _regroup(points.argsort(dim=1), start)
    while (too_large := stop - start > leaf_size).any():
        lowest, highest = _bounds(points, by_axis, start, stop)
        longest_axis = (highest - lowest).argmax(dim=0, keepdim=True)
        position = by_axis.argsort(dim=1).gather(0, longest_axis)[0]
        middle = torch.where(too_large, (start + stop) // 2, start)
        in_upper_half = position >= middle
        start = torch.where(in_upper_half, middle, start)
        stop = torch.where(in_upper_half, stop, middle)
        by_axis = _regroup(by_axis, start)
    _, leaf_sizes = start.unique(return_counts=True)
    return by_axis[0], leaf_sizes


def _sample_ranges(sample: Tensor) -> tuple[Tensor, Tensor]:
    """Return, for each cell, where its sample starts and stops once the cells are sorted by sample."""
    sizes = sample.bincount()
    stop = sizes.cumsum(dim=0)[sample]
    return stop - sizes[sample], stop


def _regroup(by_axis: Tensor, node: Tensor) -> Tensor:
    """Sort the cells by node. Within a node, each row of `by_axis` stays sorted along its own axis."""
    return by_axis.gather(1, node[by_axis].argsort(dim=1, stable=True))


def _bounds(points: Tensor, by_axis: Tensor, start: Tensor, stop: Tensor) -> tuple[Tensor, Tensor]:
    """Return the lowest and the highest coordinates in each cell's node."""
    return points.gather(1, by_axis[:, start]), points.gather(1, by_axis[:, stop - 1])


@dataclass(frozen=True)
class _Boxes:
    """Compact groups of cells of one sample each. A box with spare places repeats its last cell."""

    cells: Tensor
    """Boxes × places."""
    is_spare: Tensor
    points: Tensor
    """Axes × boxes × places."""
    lowest: Tensor
    """Axes × boxes."""
    highest: Tensor
    sample: Tensor

    @classmethod
    def of(cls, points: Tensor, sample: Tensor) -> Self:
        """Cut the samples into boxes."""
        order, sizes = _split_at_medians(points, sample, _BOX)
        place = torch.arange(int(sizes.max()), device=sizes.device)
        start = sizes.cumsum(dim=0) - sizes
        cells = order[start[:, None] + place.minimum(sizes[:, None] - 1)]
        boxed = points[:, cells]
        return cls(cells, place >= sizes[:, None], boxed, boxed.amin(dim=2), boxed.amax(dim=2), sample[cells[:, 0]])

    def nearest(self, k: int) -> tuple[Tensor, Tensor]:
        """Return the distances and the rows of each cell's `k` nearest. Those that a small sample lacks are at ∞."""
        n_boxes, n_places = self.cells.shape
        n_cells = int(self.cells.max()) + 1
        lengths = self.points.new_empty((n_cells, k))
        neighbors = self.cells.new_empty((n_cells, k))
        distances_per_box = max(n_places * (n_places * _BOXES_AT_ONCE + k), n_boxes)
        all_boxes = torch.arange(n_boxes, device=self.cells.device)
        for boxes in all_boxes.split(1 + _MOST_DISTANCES // distances_per_box):
            squares, found = self._search(boxes, k)
            filled = ~self.is_spare[boxes]
            cells = self.cells[boxes][filled]
            lengths[cells] = squares[filled].sqrt()
            neighbors[cells] = found[filled]
        return lengths, neighbors

    def _search(self, boxes: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Compare some boxes with ever farther ones, until no farther one can hold a neighbour.

        Return the squared distances and the rows of the nearest, as boxes × places × `k`.
        """
        gaps, by_gap = self._squared_gaps(boxes).sort(dim=1)
        shape = len(boxes), self.cells.shape[1], k
        squares = self.points.new_full(shape, torch.inf)
        found = self.cells.new_zeros(shape)
        n_compared = 0
        while n_compared < len(self.cells):
            reach = squares.amax(dim=(1, 2))
            unfinished = torch.nonzero(gaps[:, n_compared] < reach)[:, 0]
            if not len(unfinished):
                break
            # The fewer boxes are left, the more each is compared with in a round.
            n_others = _BOXES_AT_ONCE * (1 + len(boxes) // len(unfinished) // _BOXES_AT_ONCE)
            others = by_gap[unfinished, n_compared : n_compared + n_others]
            new_squares, new_found = self._compare(boxes[unfinished], others)
            all_squares = torch.cat([squares[unfinished], new_squares], dim=2)
            all_found = torch.cat([found[unfinished], new_found], dim=2)
            squares[unfinished], best = all_squares.topk(k, largest=False)
            found[unfinished] = all_found.gather(2, best)
            n_compared += n_others
        return squares, found

    def _squared_gaps(self, boxes: Tensor) -> Tensor:
        """Return the squared distance from each of these boxes to every box. Other samples are at ∞."""
        below = self.lowest[:, boxes, None] - self.highest[:, None]
        above = self.lowest[:, None] - self.highest[:, boxes, None]
        gaps = below.maximum(above).clamp_min(0).square().sum(dim=0)
        return gaps.masked_fill(self.sample[boxes, None] != self.sample, torch.inf)

    def _compare(self, boxes: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
        """Return the squared distance from each cell of a box to each cell of its `others`, and those cells' rows."""
        in_other_sample = self.sample[others] != self.sample[boxes, None]
        barred = self.is_spare[others] | in_other_sample[:, :, None]
        squares = torch.where(barred, torch.inf, 0).flatten(1)[:, None]
        for coordinate in self.points:
            difference = coordinate[boxes, :, None] - coordinate[others].flatten(1)[:, None]
            squares = torch.addcmul(squares, difference, difference)
        return squares, self.cells[others].flatten(1)[:, None].expand_as(squares)


def _undirected(lengths: Tensor, neighbors: Tensor, longest: float) -> sparse.csr_array:
    """Link each cell to its neighbours, in both directions. Both tensors are cells × neighbours, nearest first."""
    n_cells = len(lengths)
    cells = torch.arange(n_cells + 1, device=lengths.device)
    kept = lengths.float() <= longest
    kept &= lengths.isfinite()
    # An edge that is shorter than its far end's longest is among that end's own.
    may_be_one_way = kept & (lengths >= lengths[:, -1][neighbors])
    # An edge is named by its place in the flattened matrix.
    forward = (cells[:-1, None] * n_cells + neighbors)[kept]
    backward = (neighbors * n_cells + cells[:-1, None])[may_be_one_way]
    edges, position = torch.cat([forward, backward]).unique(return_inverse=True)
    values = torch.empty_like(edges, dtype=torch.float32)
    values[position] = torch.cat([lengths[kept], lengths[may_be_one_way]]).float()

    columns = (edges % n_cells).int()
    starts = torch.searchsorted(edges, cells * n_cells).int()
    arrays = tuple(tensor.cpu().numpy() for tensor in (values, columns, starts))
    return sparse.csr_array(arrays, shape=(n_cells, n_cells))
