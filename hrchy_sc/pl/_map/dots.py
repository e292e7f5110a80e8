"""A sample drawn as a dot or a tile for each cell, with smooth outlines."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.transforms import AffineDeltaTransform
from scipy.spatial import Voronoi

from hrchy_sc._geometry.neighbors import probe_rows, tree_for
from hrchy_sc._geometry.outlines import pieces, rings_of
from hrchy_sc._geometry.raster import rasters_of

from .view import View

# A panel of a printed figure resolves about this many dots.
_MOST_DOTS = 160_000
# With more points in its outlines, a PDF no longer opens quickly.
_MOST_POINTS = 50_000
_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


class Dots(View):
    """The view of a figure with few samples."""

    _rings: tuple[np.ndarray, ...] = ()

    def _place(self, shown: np.ndarray, size: float) -> None:
        xy = self._sample_xy[shown]
        if len(shown) <= _MOST_DOTS:
            tile = _lattice_tile(self._sample_xy)
            self._shape = size * (_dot(len(self._sample_xy), self._step) if tile is None else tile)
            self._xy = xy
            self.rows = self._sample_rows[shown]
            return
        # One cell stands for each small square.
        side = self._step * max(np.sqrt(len(shown) / _MOST_DOTS), 1.5)
        corner = self.low - self._step
        square = ((xy - corner) // side).astype(np.int64)
        _, first = np.unique(square @ [square[:, 1].max() + 1, 1], return_index=True)
        self._shape = 0.52 * side * _SQUARE
        self._xy = corner + (square[first] + 0.5) * side
        self.rows = self._sample_rows[shown[first]]

    def outline(self, labels: np.ndarray, min_cells: int, only: int | None) -> None:
        """Trace the outlines of `tl.components`."""
        rasters = rasters_of(self._sample_xy, min_cells)
        found = pieces(rasters, labels[self._sample_rows], min_cells)
        self._rings = tuple(rings_of([piece for piece in found if only in {None, piece.structure}]))

    def draw(self, ax: Axes, colors: np.ndarray) -> None:
        """Draw the cells, which are rasterised when the figure is saved."""
        cells = PolyCollection(
            [self._shape],
            offsets=self._xy,
            offset_transform=ax.transData,
            transform=AffineDeltaTransform(ax.transData),  # type: ignore[arg-type]
            facecolors=colors,
            linewidths=0,
            antialiased=len(self._shape) > 8,  # smoothed edges would show as seams between tiles
            rasterized=True,
            snap=False,
        )
        ax.add_collection(cells, autolim=False)
        if self._rings:
            n_points = sum(len(ring) for ring in self._rings)
            width = 0.6 if len(self.rows) < 100_000 else 0.3
            lines = LineCollection(self._rings, colors="black", linewidths=width, rasterized=n_points > _MOST_POINTS)
            ax.add_collection(lines, autolim=False)


def _dot(n_cells: int, step: float) -> np.ndarray:
    """Return the corners of a dot. Those too small to be seen singly overlap more, or white would wash them out."""
    radius = step * float(np.interp(n_cells, [5000, 50_000], [0.55, 0.8]))
    angle = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    return radius * np.column_stack([np.cos(angle), np.sin(angle)])


def _lattice_tile(xy: np.ndarray) -> np.ndarray | None:
    """Return the corners of the tile that fills a lattice of spots without gaps, or None if there is no lattice."""
    if len(xy) <= 20:
        return None
    probes = xy[probe_rows(len(xy), 500)]
    distance, index = tree_for(xy, len(probes)).query(probes, 13)
    low, pitch, high = np.quantile(distance[:, 1], [0.1, 0.5, 0.9])
    if high - low >= 0.05 * pitch:
        return None
    # A spot whose neighbours are near lies inside the tissue.
    inner = np.argsort(distance.sum(axis=1))[len(probes) // 10]
    around = xy[index[inner]] - xy[index[inner, 0]]
    if np.linalg.matrix_rank(around, tol=0.1 * pitch) < 2:
        return None
    voronoi = Voronoi(around)
    region = voronoi.regions[voronoi.point_region[0]]
    corners = voronoi.vertices[region]
    if -1 in region or np.abs(corners).max() >= 2 * pitch:
        return None
    return 1.04 * corners[np.argsort(np.arctan2(*corners.T))]
