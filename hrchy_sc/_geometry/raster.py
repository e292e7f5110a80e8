"""A sample as an image in which each pixel belongs to its nearest cell, and what can be measured on it."""

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from .neighbors import local_reach, neighbor_distance, rows_by_group, spacing

# A sample has about this many pixels at most, unless that would make a pixel larger than a cell.
_PIXELS = 1_000_000


class Raster:
    """One connected stretch of tissue. Labels and results are for the cells in `rows`."""

    def __init__(self, rows: np.ndarray, xy: np.ndarray, pixel: float, step: float, reach: np.ndarray) -> None:
        self.rows = rows
        self.pixel = pixel
        """The side of a pixel."""
        self.step = step
        """The side of the square that a typical cell has to itself."""
        self.margin = int(1.5 * step / pixel) + 2
        self.origin = xy.min(axis=0) - reach.max() - (self.margin + 1) * pixel
        self.at = np.round((xy - self.origin) / pixel).astype(int)
        """Each cell's pixel."""
        seeds = np.zeros(self.at.max(axis=0) + self.at.min(axis=0) + 1, np.int32)
        seeds[tuple(self.at.T)] = np.arange(1, len(xy) + 1)
        distance, nearest = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
        cell = seeds[tuple(nearest)]

        # A morphological closing: grow the cells until they fuse, then shrink to half a spacing beyond the outermost.
        reaches = reach[0]
        if reach.max() > reach.min():
            # A sparse region reaches all the way to the dense cells beside it.
            reaches = ndimage.maximum_filter(reach.astype(np.float32)[cell - 1], 1 + int(reach.max() / pixel))
        depth = ndimage.distance_transform_edt(distance * pixel <= reaches) * pixel
        shrunk_share = 1 - 0.6 * step / reach.min()
        self._cell = cell * (depth > reaches * shrunk_share)
        """Each pixel's cell plus 1, and 0 beside the tissue."""

    def image(self, labels: np.ndarray) -> np.ndarray:
        """Return each pixel's label plus 1, and 0 beside the tissue."""
        value_of_cell = np.append(0, labels.astype(np.int32) + 1).astype(np.int32)
        return value_of_cell[self._cell]

    def areas(self) -> np.ndarray:
        """Return the area that each cell has to itself."""
        return np.bincount(self._cell.ravel(), minlength=len(self.rows) + 1)[1:] * self.pixel**2

    def border_lengths(self, labels: np.ndarray, n_labels: int) -> np.ndarray:
        """Return the length of the border between each pair of labels, by Crofton's formula in four directions."""
        image = self.image(labels)
        crossings = np.zeros((n_labels + 1) ** 2)
        # Pixels are compared a cell's width apart, so that the border's steps around single cells add no length.
        stride = max(round(self.step / self.pixel), 1)
        for first, second, weight in _directions(stride):
            differs = image[first] != image[second]
            pairs = image[first][differs] * (n_labels + 1) + image[second][differs]
            crossings += weight * np.bincount(pairs, minlength=len(crossings))
        inside = crossings.reshape(n_labels + 1, -1)[1:, 1:]
        return (inside + inside.T) * self.pixel / stride * np.pi / 8

    def depths(self, labels: np.ndarray) -> np.ndarray:
        """Return each cell's distance to the nearest border between labels, or NaN if there is none."""
        image = self.image(labels)
        border = np.zeros(image.shape, bool)
        for first, second, _ in _directions(1)[:2]:
            differs = (image[first] != image[second]) & (image[first] > 0) & (image[second] > 0)
            border[first] |= differs
            border[second] |= differs
        if not border.any():
            return np.full(len(labels), np.nan)
        nearest = ndimage.distance_transform_edt(~border, return_distances=False, return_indices=True)
        nearest_to_cell = nearest[:, *self.at.T].T
        distance_in_pixels = np.linalg.norm(nearest_to_cell - self.at, axis=1) + 0.5
        return distance_in_pixels * self.pixel


def rasters_of(xy: np.ndarray, min_cells: int) -> list[Raster]:
    """Return the stretches of one sample that have enough cells. A third coordinate is left out."""
    xy = xy[:, :2]
    if len(xy) < min_cells:
        return []
    step = spacing(xy)
    # Gaps wider than twice this are holes. It is longer in the sparse parts of the tissue, so that those stay whole.
    least_reach = max(neighbor_distance(xy, 6, 0.95), 1.5 * step)
    reach = local_reach(xy, least_reach)
    pixel_over_step = float(np.clip(np.sqrt(len(xy) / _PIXELS), 1 / 3, 1))
    pixel = max(step * pixel_over_step, reach.min() / 40)
    islands = _islands(xy, 3 * reach.max())
    return [Raster(rows, xy[rows], pixel, step, reach[rows]) for rows in islands if len(rows) >= min_cells]


def _directions(stride: int) -> list[tuple[tuple[slice, slice], tuple[slice, slice], float]]:
    """Return slices that set each pixel beside another one, and the distance between the lines of such pairs."""
    ahead, behind, every = slice(stride, None), slice(None, -stride), slice(None)
    return [
        ((ahead, every), (behind, every), 1),
        ((every, ahead), (every, behind), 1),
        ((ahead, ahead), (behind, behind), 0.5**0.5),
        ((ahead, behind), (behind, ahead), 0.5**0.5),
    ]


def _islands(xy: np.ndarray, gap: float) -> list[np.ndarray]:
    """Split the cells at wide gaps, so that no raster covers the empty glass between cores."""
    square = ((xy - xy.min(axis=0)) // gap).astype(np.int64)
    strides = [square[:, 1].max() + 1, 1]
    _, first_cell, square_of_cell = np.unique(square @ strides, return_index=True, return_inverse=True)
    n_squares = len(first_cell)
    # Squares that share a side or a corner are at most √2 apart.
    pairs = KDTree(square[first_cell]).query_pairs(1.5, output_type="ndarray")
    touching = sparse.coo_array((np.ones(len(pairs)), pairs.T), shape=(n_squares, n_squares))
    _, island_of_square = sparse.csgraph.connected_components(touching, directed=False)
    return rows_by_group(island_of_square[square_of_cell])
