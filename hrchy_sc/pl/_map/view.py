"""The part of a sample that a panel shows, with its scale bar and its tissue image."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from hrchy_sc._geometry.neighbors import spacing

from .._canvas import FONT

Crop = tuple[float, float, float, float]


class View(ABC):
    """One sample. `size` is the user's factor for the size of the dots."""

    rows: np.ndarray
    """The cells that are drawn."""

    def __init__(self, name: str, rows: np.ndarray, xy: np.ndarray, crop: Crop | None, size: float) -> None:
        self.name = name
        self._sample_rows = rows
        self._sample_xy = xy[rows, :2]
        self._step = spacing(self._sample_xy)
        if crop is None:
            self.low = self._sample_xy.min(axis=0) - self._step
            self.high = self._sample_xy.max(axis=0) + self._step
        else:
            self.low, self.high = np.sort(np.reshape(crop, (2, 2)), axis=0)
        inside = (self._sample_xy >= self.low - self._step) & (self._sample_xy <= self.high + self._step)
        # A fixed shuffle keeps rows that are sorted by type from painting one type over the others.
        shown = np.random.default_rng(0).permutation(np.flatnonzero(inside.all(axis=1)))
        self._place(shown, size)

    @abstractmethod
    def _place(self, shown: np.ndarray, size: float) -> None:
        """Decide where these cells of the sample are drawn, and set `rows`."""

    @abstractmethod
    def outline(self, labels: np.ndarray, min_cells: int, only: int | None) -> None:
        """Trace all structures, or only one, for every later drawing. `labels` has a value for each cell."""

    @abstractmethod
    def draw(self, ax: Axes, colors: np.ndarray) -> None:
        """Draw the cells, with a row of RGBA for each of `rows`."""

    @property
    def aspect(self) -> float:
        """Return the height over the width."""
        width, height = self.high - self.low
        return float(height / width)

    def frame(self, ax: Axes, invert_y: bool) -> None:
        """Fit the panel to the view, without ticks or a border."""
        y_limits = (self.high[1], self.low[1]) if invert_y else (self.low[1], self.high[1])
        ax.set(xlim=(self.low[0], self.high[0]), ylim=y_limits, aspect="equal", xticks=[], yticks=[])
        ax.spines[:].set_visible(False)

    def scale_bar(self, ax: Axes, unit: str) -> None:
        """Put a bar of a round length under the panel."""
        width = self.high[0] - self.low[0]
        length = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, width)[1]
        bar = AnchoredSizeBar(
            ax.transData, length, f"{length:g} {unit}", "upper left", pad=0, borderpad=0.3, sep=2, frameon=False,
            bbox_to_anchor=(0, 0), bbox_transform=ax.transAxes, fontproperties={"size": FONT - 1},
        )  # fmt: skip
        bar.txt_label.get_children()[0].set(parse_math=False)
        ax.add_artist(bar).set_clip_on(False)

    def tissue_image(self, ax: Axes, adata: AnnData, alone: bool) -> bool:
        """Draw the image that scanpy's and squidpy's readers store, and say whether there is one."""
        libraries = adata.uns.get("spatial", {})
        if not isinstance(libraries, Mapping):
            return False
        name = next(iter(libraries)) if alone and len(libraries) == 1 else self.name
        library = libraries.get(name)
        if not isinstance(library, Mapping):
            return False
        for resolution in ("hires", "lowres"):
            image = library.get("images", {}).get(resolution)
            if image is not None:
                factor = library.get("scalefactors", {}).get(f"tissue_{resolution}_scalef", 1)
                height, width = np.array(image.shape[:2]) / factor
                ax.imshow(image, extent=(0, width, height, 0), cmap="gray")
                return True
        return False
