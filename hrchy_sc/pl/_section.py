"""Drawing one sample: its cells, its outlines, its image and its scale bar."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D, AffineDeltaTransform
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from scipy.spatial import KDTree, Voronoi

from hrchy_sc._geometry.neighbors import probe_rows, spacing
from hrchy_sc._geometry.outlines import pieces, rings_of
from hrchy_sc._geometry.raster import rasters_of
from hrchy_sc._input.layout import Layout
from hrchy_sc._input.options import one_of
from hrchy_sc._messages import InputError

from ._canvas import FONT, grid, short, wrapped

Crop = tuple[float, float, float, float]

# A panel of a printed figure resolves about this many dots.
_DOTS = 160_000
_MOST_SAMPLES = 400
# To rasterise a panel, matplotlib fills a canvas the size of the whole figure. Past this many samples that takes
# minutes, so each panel is drawn on a canvas of its own.
_CROWDED, _PIXELS = 40, 400


class Section:
    """The part of a sample that is in view."""

    def __init__(
        self, name: str, rows: np.ndarray, xy: np.ndarray, crop: Crop | None, size: float, crowded: bool
    ) -> None:
        self._crowded = crowded
        self.name, self._all_rows, self._all_xy = name, rows, xy[rows, :2]
        step = spacing(self._all_xy)
        low, high = self._all_xy.min(axis=0) - step, self._all_xy.max(axis=0) + step
        self.low, self.high = (low, high) if crop is None else np.sort(np.reshape(crop, (2, 2)), axis=0)
        (shown,) = np.nonzero(((self._all_xy >= self.low - step) & (self._all_xy <= self.high + step)).all(axis=1))
        # A fixed shuffle keeps rows that are sorted by type from painting one type over the others.
        shown = np.random.default_rng(0).permutation(shown)
        self.xy = self._all_xy[shown]
        if len(shown) > _DOTS:
            side = max(step * np.sqrt(len(shown) / _DOTS), 1.5 * step)
            square = ((self.xy - self.low + step) // side).astype(np.int64)
            first = np.unique(square @ [square[:, 1].max() + 1, 1], return_index=True)[1]
            shown, self.xy = shown[first], self.low - step + (square[first] + 0.5) * side
            self._tile = 0.52 * side * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
        else:
            self._tile = size * _tile(self._all_xy, step)
        self.rows = rows[shown]
        self._outlines: list[np.ndarray] | None = None

    @cached_property
    def aspect(self) -> float:
        """Return the height over the width."""
        width, height = self.high - self.low
        return float(height / width)

    def draw(self, ax: Axes, invert_y: bool, **style: Any) -> PolyCollection:
        """Draw the cells, with a style that has a value for each of `rows`."""
        scale = _PIXELS / (self.high - self.low).max()
        place = Affine2D().translate(*-self.low).scale(scale) if self._crowded else cast("Affine2D", ax.transData)
        cells = PolyCollection(
            [self._tile],
            offsets=self.xy,
            offset_transform=place,
            transform=AffineDeltaTransform(place),
            linewidths=0,
            antialiased=len(self._tile) > 8,  # smoothed edges would show as seams between tiles
            rasterized=True,
            snap=False,
            **style,
        )
        if self._crowded:
            pixels = np.ceil((self.high - self.low) * scale).astype(int)
            cells.set(figure=ax.figure, rasterized=False, antialiased=False)
            cells.draw(renderer := RendererAgg(pixels[0], pixels[1], 72))
            right, top = self.low + pixels / scale
            extent = self.low[0], right, self.low[1], top
            ax.imshow(np.array(renderer.buffer_rgba()), extent=extent, interpolation="none")
        else:
            ax.add_collection(cells, autolim=False)
        ax.set(xlim=(self.low[0], self.high[0]), ylim=(self.low[1], self.high[1])[:: -1 if invert_y else 1])
        ax.set(aspect="equal", xticks=[], yticks=[])
        ax.spines[:].set_visible(False)
        return cells

    def outline(self, ax: Axes, labels: np.ndarray, min_cells: int, only: int | None = None) -> None:
        """Draw the outlines of all structures, or of one. They are traced once for all panels."""
        if self._outlines is None:
            found = pieces(rasters_of(self._all_xy, min_cells), labels[self._all_rows], min_cells)
            self._outlines = rings_of([piece for piece in found if only in {None, piece.structure}])
        dense = sum(map(len, self._outlines)) > 50_000  # too many points for a PDF that still opens quickly
        width = 0.6 if len(self.rows) < 100_000 else 0.3
        ax.add_collection(
            LineCollection(self._outlines, colors="black", linewidths=width, rasterized=dense), autolim=False
        )

    def scale_bar(self, ax: Axes, unit: str) -> None:
        """Put a bar of a round length under the panel."""
        length = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, self.high[0] - self.low[0])[1]
        bar = AnchoredSizeBar(
            ax.transData, length, f"{length:g} {unit}", "upper left", pad=0, borderpad=0.3, sep=2, frameon=False,
            bbox_to_anchor=(0, 0), bbox_transform=ax.transAxes, fontproperties={"size": FONT - 1},
        )  # fmt: skip
        ax.add_artist(bar).set_clip_on(False)

    def image(self, ax: Axes, adata: AnnData, alone: bool) -> bool:
        """Draw the image that scanpy's and squidpy's readers store, and say whether there is one."""
        libraries = adata.uns.get("spatial", {})
        if not isinstance(libraries, Mapping):
            return False
        library = next(iter(libraries.values())) if alone and len(libraries) == 1 else libraries.get(self.name, {})
        for resolution in ("hires", "lowres"):
            if isinstance(library, Mapping) and (image := library.get("images", {}).get(resolution)) is not None:
                height, width = np.array(image.shape[:2]) / library.get("scalefactors", {}).get(
                    f"tissue_{resolution}_scalef", 1
                )
                ax.imshow(image, extent=(0, width, height, 0), cmap="gray")
                return True
        return False


def sections(layout: Layout, samples: str | Sequence[str] | None, crop: Crop | None, size: float) -> list[Section]:
    """Return the chosen samples."""
    rows = layout.rows()
    names = (
        list(rows) if samples is None else [samples] if isinstance(samples, str) else [str(name) for name in samples]
    )
    for name in names:
        one_of(name, rows, "samples")
    if not 0 < len(names) <= _MOST_SAMPLES:
        raise InputError(f"A figure holds 1 to {_MOST_SAMPLES} samples, not {len(names)}. Choose some with `samples=`.")
    if crop is not None and (np.shape(crop) != (4,) or crop[0] == crop[2] or crop[1] == crop[3]):
        raise InputError(f"`crop` must be (x_min, y_min, x_max, y_max), not {crop!r}.")
    return [Section(name, rows[name], layout.xy, crop, size, len(names) > _CROWDED) for name in names]


def map_grid(views: Sequence[Section], panels: int, columns: int | None) -> tuple[Figure, list[Axes]]:
    """Return a figure with this many panels for each sample, shaped like the samples."""
    count = len(views) * panels
    columns = columns or (count if count <= 4 else int(np.ceil(np.sqrt(1.3 * count))))
    width = 3.6 if columns <= 4 else 2.2
    aspect = float(np.clip(np.median([view.aspect for view in views]), 0.4, 1.6))
    return grid(count, columns, width, width * aspect + 0.5)


def map_title(layout: Layout, view: Section, subject: str) -> str:
    """Name a panel's sample and subject, and say so if it is a projection."""
    title = ": ".join(filter(None, [short(view.name) if layout.library_key else "", subject]))
    return "\n".join([wrapped(title, 36), *["(projected onto x and y)"] * (layout.xy.shape[1] == 3)])


def _tile(xy: np.ndarray, step: float) -> np.ndarray:
    """Return the corners of a dot or, for spots on a lattice, of the tile that fills it without gaps."""
    if len(xy) > 20:
        distance, index = KDTree(xy, balanced_tree=False).query(xy[probe_rows(len(xy), 500)], 13)
        low, middle, high = np.quantile(distance[:, 1], [0.1, 0.5, 0.9])
        if high - low < 0.05 * middle:
            around = xy[index[np.argsort(distance.sum(axis=1))[len(index) // 10]]]
            if np.linalg.matrix_rank(around := around - around[0], tol=0.1 * middle) == 2:
                voronoi = Voronoi(around)
                corners = voronoi.vertices[region := voronoi.regions[voronoi.point_region[0]]]
                if -1 not in region and np.abs(corners).max() < 2 * middle:
                    return 1.04 * corners[np.argsort(np.arctan2(*corners.T))]
    angle = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    # Dots too small to be seen one by one overlap more, or the white between them would wash their colours out.
    return (
        float(np.interp(len(xy), [5000, 50_000], [0.55, 0.8])) * step * np.column_stack([np.cos(angle), np.sin(angle)])
    )
