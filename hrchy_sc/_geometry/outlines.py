"""The connected pieces of structures and their outlines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import contourpy
import numpy as np
import shapely
from numpy.lib.stride_tricks import sliding_window_view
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
    outlines = np.array([piece.outline for piece in found], object)
    simplified = shapely.simplify(outlines, tolerance, preserve_topology=False)
    rings = shapely.get_rings(shapely.get_parts(simplified))
    return [shapely.get_coordinates(ring) for ring in rings]


def circularity(outlines: Any) -> np.ndarray:
    """Return 4π area / perimeter², which is 1 for a disc."""
    return 4 * np.pi * shapely.area(outlines) / shapely.length(outlines) ** 2


def _pieces_in(raster: Raster, labels: np.ndarray, min_cells: int) -> Iterator[Piece]:
    """Blur the mask of each structure, and yield its connected components that have enough cells."""
    image = raster.image(labels)
    blur = 0.5 * raster.step / raster.pixel
    boxes = ndimage.find_objects(image)
    for structure, (box, rows) in enumerate(zip(boxes, rows_by_group(labels), strict=False)):
        if box is None or len(rows) < min_cells:
            continue
        corner, window = _widen(box, raster.margin)
        cover = ndimage.gaussian_filter((image[window] == structure + 1).astype(np.float32), blur)
        components, _ = ndimage.label(cover > 0.5)
        component_of_cell = _component_at(components, raster.at[rows] - corner, slack=round(2 * blur))
        members_by_component = rows_by_group(component_of_cell)[1:]  # 0 is the background
        component_boxes = ndimage.find_objects(components)
        for number, members in enumerate(members_by_component, start=1):
            if len(members) < min_cells:
                continue
            offset, crop = _widen(component_boxes[number - 1], 1)
            in_no_other = (components[crop] == 0) | (components[crop] == number)
            own_cover = np.where(in_no_other, cover[crop], 0)
            outline = _trace(raster, own_cover, corner + offset, min_cells)
            yield Piece(structure, outline, raster.rows[rows[members]])


def _trace(raster: Raster, cover: np.ndarray, corner: np.ndarray, min_cells: int) -> shapely.Geometry:
    """Return the outline, without the holes that are too small to hold a piece."""
    x = raster.origin[0] + (corner[0] + np.arange(cover.shape[0])) * raster.pixel
    y = raster.origin[1] + (corner[1] + np.arange(cover.shape[1])) * raster.pixel
    filled: Any = contourpy.contour_generator(x, y, cover.T, fill_type="OuterOffset").filled(0.5, 2)
    least_hole_area = min_cells * raster.step**2 / 2
    polygons = []
    for points, offsets in zip(*filled, strict=True):
        shell, *holes = np.split(points, offsets[1:-1])
        holes = [hole for hole in holes if shapely.area(shapely.polygons(hole)) > least_hole_area]
        polygons.append(shapely.Polygon(shell, holes))
    outline = polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(polygons)
    simplified = outline.simplify(0.2 * raster.pixel, preserve_topology=False)
    if not simplified.is_empty:
        outline = simplified
    return outline if outline.is_valid else outline.buffer(0)


def _widen(box: tuple[slice, ...], by: int) -> tuple[np.ndarray, tuple[slice, ...]]:
    """Add a margin to a box. Return its first corner, and the box."""
    wide = tuple(slice(max(side.start - by, 0), side.stop + by) for side in box)
    return np.array([side.start for side in wide]), wide


def _component_at(components: np.ndarray, pixels: np.ndarray, slack: int) -> np.ndarray:
    """Return the component at each pixel or, where there is none, the nearest one up to `slack` pixels away."""
    pixels = np.clip(pixels, 0, np.array(components.shape) - 1)
    component = components[tuple(pixels.T)]
    unplaced = np.flatnonzero(component == 0)
    width = 2 * slack + 1
    offsets = np.indices((width, width)).reshape(2, -1).T - slack
    nearest_first = np.argsort(np.square(offsets).sum(axis=1), kind="stable")
    windows = sliding_window_view(np.pad(components, slack), (width, width))
    around = windows[tuple(pixels[unplaced].T)].reshape(-1, width**2)[:, nearest_first]
    first_found = (around > 0).argmax(axis=1)
    component[unplaced] = around[np.arange(len(unplaced)), first_found]
    return component
