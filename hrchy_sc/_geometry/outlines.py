"""The connected pieces of structures and their outlines, from a raster of each pixel's nearest cell."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import contourpy
import numpy as np
import shapely
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from .neighbors import local_reach, neighbor_distance, rows_by_group, spacing

# A sample has about this many pixels at most, unless that would make a pixel larger than a cell.
_PIXELS = 1_000_000


@dataclass(frozen=True)
class Piece:
    """One connected instance of a structure."""

    structure: int
    outline: shapely.Polygon | shapely.MultiPolygon
    rows: np.ndarray


def pieces(xy: np.ndarray, labels: np.ndarray, min_cells: int) -> list[Piece]:
    """Return the pieces of one sample that have enough cells, by structure and then by falling size."""
    xy = xy[:, :2]
    step = spacing(xy)
    # Gaps wider than twice this are holes. It is longer in the sparse parts of the tissue, so that those stay whole.
    reach = local_reach(xy, max(neighbor_distance(xy, 6, 0.95), 1.5 * step))
    pixel = max(step * float(np.clip(np.sqrt(len(xy) / _PIXELS), 1 / 3, 1)), reach.min() / 40)
    found = [
        Piece(piece.structure, piece.outline, rows[piece.rows])
        for rows in _islands(xy, 3 * reach.max())
        if len(rows) >= min_cells
        for piece in _Raster(xy[rows], labels[rows], pixel, step, reach[rows]).pieces(min_cells)
    ]
    return sorted(found, key=lambda piece: (piece.structure, -len(piece.rows)))


def _islands(xy: np.ndarray, gap: float) -> list[np.ndarray]:
    """Split the cells at wide gaps, so that no raster covers the empty glass between cores."""
    square = ((xy - xy.min(axis=0)) // gap).astype(np.int64)
    _, first, of_cell = np.unique(square @ [square[:, 1].max() + 1, 1], return_index=True, return_inverse=True)
    pairs = KDTree(square[first]).query_pairs(1.5, output_type="ndarray")
    touching = sparse.coo_array((np.ones(len(pairs)), pairs.T), shape=(len(first), len(first)))
    return rows_by_group(sparse.csgraph.connected_components(touching, directed=False)[1][of_cell])


class _Raster:
    def __init__(self, xy: np.ndarray, labels: np.ndarray, pixel: float, step: float, reach: np.ndarray) -> None:
        self._cell_area = step**2
        self._blur = 0.5 * step / pixel
        self._pad = int(3 * self._blur) + 2
        self._pixel, self._origin = pixel, xy.min(axis=0) - reach.max() - (self._pad + 1) * pixel
        self._at = np.round((xy - self._origin) / pixel).astype(int)
        self._rows = rows_by_group(labels)
        seeds = np.zeros(self._at.max(axis=0) + self._at.min(axis=0) + 1, np.int32)
        seeds[tuple(self._at.T)] = labels.astype(np.int32) + 1
        distance, nearest = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
        # Grow the cells until they fuse, then shrink back to half a spacing beyond the outermost ones.
        reaches = np.zeros(seeds.shape, np.float32)
        reaches[tuple(self._at.T)] = reach
        reaches = reaches[tuple(nearest)]
        if reach.max() > reach.min():
            # A sparse region reaches all the way to the dense cells beside it.
            reaches = ndimage.maximum_filter(reaches, 1 + int(reach.max() / pixel))
        depth = ndimage.distance_transform_edt(distance * pixel <= reaches) * pixel
        tissue = depth > reaches * (1 - 0.6 * step / reach.min())
        self._image = seeds[tuple(nearest)] * tissue

    def pieces(self, min_cells: int) -> Iterator[Piece]:
        for structure, box in enumerate(ndimage.find_objects(self._image)):
            if box is None:
                continue
            corner, window = _widen(box, self._pad)
            cover = ndimage.gaussian_filter((self._image[window] == structure + 1).astype(np.float32), self._blur)
            parts = ndimage.label(cover > 0.5)[0]
            rows = self._rows[structure]
            part = _part_at(parts, self._at[rows] - corner, round(2 * self._blur))
            for number, (members, inner) in enumerate(
                zip(rows_by_group(part)[1:], ndimage.find_objects(parts), strict=False), 1
            ):
                if len(members) >= max(min_cells, 1):
                    offset, near = _widen(inner, 1)
                    own = np.where(np.isin(parts[near], [0, number]), cover[near], 0)
                    yield Piece(structure, self._trace(own, corner + offset, min_cells), rows[members])

    def _trace(self, cover: np.ndarray, corner: np.ndarray, min_cells: int) -> shapely.Polygon | shapely.MultiPolygon:
        """Return the outline, without the holes that are too small to hold a piece."""
        x, y = (self._origin[i] + (corner[i] + np.arange(cover.shape[i])) * self._pixel for i in range(2))
        filled: Any = contourpy.contour_generator(x, y, cover.T, fill_type="OuterOffset").filled(0.5, 2)
        rings = (np.split(outer, offsets[1:-1]) for outer, offsets in zip(*filled, strict=True))
        smallest = min_cells * self._cell_area / 2
        polygons = [
            shapely.Polygon(shell, [hole for hole in holes if shapely.Polygon(hole).area > smallest]).simplify(
                0.2 * self._pixel
            )
            for shell, *holes in rings
        ]
        outline = polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(polygons)
        return outline if outline.is_valid else outline.buffer(0)


def _widen(box: tuple[slice, ...], by: int) -> tuple[np.ndarray, tuple[slice, ...]]:
    wide = tuple(slice(max(side.start - by, 0), side.stop + by) for side in box)
    return np.array([side.start for side in wide]), wide


def _part_at(parts: np.ndarray, at: np.ndarray, slack: int) -> np.ndarray:
    """Return the part under each point or, where smoothing has left the point just outside, one close by."""
    part = np.zeros(len(at), int)
    offsets = np.indices((2 * slack + 1,) * 2).reshape(2, -1).T - slack
    for offset in offsets[np.argsort(np.square(offsets).sum(axis=1), kind="stable")]:
        (open_,) = np.nonzero(part == 0)
        part[open_] = parts[tuple(np.clip(at[open_] + offset, 0, np.array(parts.shape) - 1).T)]
    return part
