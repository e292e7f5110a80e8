"""The connected pieces of structures and their outlines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import contourpy
import numpy as np
import shapely
from scipy import ndimage

from .neighbors import rows_by_group
from .raster import Raster


@dataclass(frozen=True)
class Piece:
    """One connected instance of a structure."""

    structure: int
    outline: shapely.Polygon | shapely.MultiPolygon
    rows: np.ndarray


def pieces(rasters: Sequence[Raster], labels: np.ndarray, min_cells: int) -> list[Piece]:
    """Return the pieces of one sample that have enough cells, by structure and then by falling size."""
    found = [piece for raster in rasters for piece in _pieces_in(raster, labels[raster.rows], min_cells)]
    return sorted(found, key=lambda piece: (piece.structure, -len(piece.rows)))


def rings_of(found: Sequence[Piece], tolerance: float = 0) -> list[np.ndarray]:
    """Return the points of each closed line of these pieces, simplified within a tolerance."""
    outlines = shapely.simplify(
        np.array([piece.outline for piece in found], object), tolerance, preserve_topology=False
    )
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(outlines))]


def circularity(outlines: Any) -> np.ndarray:
    """Return 4π area / perimeter², which is 1 for a disc."""
    return 4 * np.pi * shapely.area(outlines) / shapely.length(outlines) ** 2


def _pieces_in(raster: Raster, labels: np.ndarray, min_cells: int) -> Iterator[Piece]:
    image = raster.image(labels)
    blur = 0.5 * raster.step / raster.pixel
    for structure, (box, rows) in enumerate(zip(ndimage.find_objects(image), rows_by_group(labels), strict=False)):
        if box is None or len(rows) < min_cells:
            continue
        corner, window = _widen(box, raster.margin)
        cover = ndimage.gaussian_filter((image[window] == structure + 1).astype(np.float32), blur)
        parts, _ = ndimage.label(cover > 0.5)
        members_of_part = rows_by_group(_part_at(parts, raster.at[rows] - corner, round(2 * blur)))
        for number, inner in enumerate(ndimage.find_objects(parts)[: len(members_of_part) - 1], start=1):
            members = members_of_part[number]
            if len(members) >= min_cells:
                offset, near = _widen(inner, 1)
                own = np.where((parts[near] == 0) | (parts[near] == number), cover[near], 0)
                outline = _trace(raster, own, corner + offset, min_cells)
                yield Piece(structure, outline, raster.rows[rows[members]])


def _trace(raster: Raster, cover: np.ndarray, corner: np.ndarray, min_cells: int) -> shapely.Geometry:
    """Return the outline, without the holes that are too small to hold a piece."""
    x, y = (raster.origin[axis] + (corner[axis] + np.arange(cover.shape[axis])) * raster.pixel for axis in range(2))
    filled: Any = contourpy.contour_generator(x, y, cover.T, fill_type="OuterOffset").filled(0.5, 2)
    smallest = min_cells * raster.step**2 / 2
    polygons = []
    for points, offsets in zip(*filled, strict=True):
        shell, *holes = np.split(points, offsets[1:-1])
        holes = [hole for hole in holes if shapely.area(shapely.polygons(hole)) > smallest]
        polygons.append(shapely.Polygon(shell, holes).simplify(0.2 * raster.pixel))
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
        (unplaced,) = np.nonzero(part == 0)
        if not len(unplaced):
            break
        part[unplaced] = parts[tuple(np.clip(at[unplaced] + offset, 0, np.array(parts.shape) - 1).T)]
    return part
