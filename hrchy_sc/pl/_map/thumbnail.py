"""A sample drawn as a small image, in which each pixel has the colour of its nearest cell.

To rasterise dots, matplotlib fills a canvas the size of the whole figure for each panel. With hundreds of panels that
takes minutes.
"""

import numpy as np
from matplotlib.axes import Axes
from scipy import ndimage

from .view import View

_PIXELS = 260
# A cell colours the pixels within this many spacings.
_REACH = 1.0
_BLACK = (0, 0, 0, 255)


class Thumbnail(View):
    """The view of a figure with many samples."""

    def _place(self, shown: np.ndarray, size: float) -> None:
        self._pixel = (self.high - self.low).max() / _PIXELS
        shape = np.ceil((self.high - self.low) / self._pixel).astype(int)
        pixel_of_cell = ((self._sample_xy[shown] - self.low) // self._pixel).astype(int).clip(0, shape - 1)
        seeds = np.zeros(shape, np.int32)
        seeds[tuple(pixel_of_cell.T)] = np.arange(1, len(shown) + 1)
        distance, nearest = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
        reach = max(size * _REACH * self._step / self._pixel, 1)
        self._cell = np.where(distance <= reach, seeds[tuple(nearest)], 0).T
        """Each pixel's position in `rows` plus 1, and 0 beside the tissue."""
        self._on_border = np.zeros(self._cell.shape, bool)
        self.rows = self._sample_rows[shown]

    def outline(self, labels: np.ndarray, min_cells: int, only: int | None) -> None:
        """Mark the pixels between two structures."""
        shown = labels[self.rows] if only is None else labels[self.rows] == only
        image = np.append(0, shown.astype(np.int32) + 1)[self._cell]
        above, below = image[:-1], image[1:]
        self._on_border[1:] |= (above != below) & (above > 0) & (below > 0)
        left, right = image[:, :-1], image[:, 1:]
        self._on_border[:, 1:] |= (left != right) & (left > 0) & (right > 0)

    def draw(self, ax: Axes, colors: np.ndarray) -> None:
        """Draw the image. Without a tissue image behind it, it is opaque, which a PDF stores in far less space."""
        background = (1, 1, 1, 0 if ax.images else 1)
        palette = np.rint(255 * np.vstack([background, colors])).astype(np.uint8)
        image = palette[self._cell]
        image[self._on_border] = _BLACK
        height, width = self._pixel * np.array(self._cell.shape)
        left, first_row = self.low
        ax.imshow(image, extent=(left, left + width, first_row + height, first_row), interpolation="none")
        ax.set_axis_off()
