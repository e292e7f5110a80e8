"""The samples of a map, and the grid of their panels."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hrchy_sc._geometry.threads import in_threads
from hrchy_sc._input.layout import Layout
from hrchy_sc._input.options import one_of
from hrchy_sc._messages import InputError

from .._canvas import FONT, grid, short, wrapped
from .dots import Dots
from .thumbnail import Thumbnail
from .view import Crop, View

_MOST_SAMPLES = 400
_MOST_IN_DOTS = 40
_THUMBNAIL_INCHES = 1.5


def views_of(layout: Layout, samples: str | Sequence[str] | None, crop: Crop | None, size: float) -> list[View]:
    """Return the chosen samples."""
    rows = layout.rows()
    if samples is None:
        samples = list(rows)
    names = [samples] if isinstance(samples, str) else [str(name) for name in samples]
    for name in names:
        one_of(name, rows, "samples")
    if not 0 < len(names) <= _MOST_SAMPLES:
        raise InputError(f"A figure holds 1 to {_MOST_SAMPLES} samples, not {len(names)}. Choose some with `samples=`.")
    if crop is not None and (np.shape(crop) != (4,) or crop[0] == crop[2] or crop[1] == crop[3]):
        raise InputError(f"`crop` must be (x_min, y_min, x_max, y_max), not {crop!r}.")
    kind = Dots if len(names) <= _MOST_IN_DOTS else Thumbnail
    return in_threads(lambda name: kind(name, rows[name], layout.xy, crop, size), names)


def map_grid(views: Sequence[View], panels: int, columns: int | None) -> tuple[Figure, list[Axes]]:
    """Return a figure with this many panels for each sample, shaped like the samples."""
    count = len(views) * panels
    if columns is None:
        columns = count if count <= 4 else int(np.ceil(np.sqrt(1.3 * count)))
    aspect = float(np.clip(np.median([view.aspect for view in views]), 0.4, 1.6))
    if isinstance(views[0], Thumbnail):
        return _fixed_grid(count, min(columns, count), aspect)
    width = 3.6 if columns <= 4 else 2.2
    return grid(count, columns, width, width * aspect + 0.5)


def _fixed_grid(count: int, columns: int, aspect: float) -> tuple[Figure, list[Axes]]:
    """Leave fixed room for titles and scale bars. A layout engine would measure each of them, twice."""
    rows = int(np.ceil(count / columns))
    panel_height = _THUMBNAIL_INCHES * aspect
    gap = 0.6
    height = rows * (panel_height + gap)
    width = columns * _THUMBNAIL_INCHES * 1.05
    figure = plt.figure(figsize=(width, height), layout="none")
    side, margin = 0.05 / width, gap / 2 / height
    figure.subplots_adjust(side, margin, 1 - side, 1 - margin, wspace=0.05, hspace=gap / panel_height)
    places = figure.add_gridspec(rows, columns)
    return figure, [figure.add_subplot(places[i]) for i in range(count)]


def name_panel(ax: Axes, layout: Layout, view: View, subject: str) -> None:
    """Name a panel's sample and subject, and say so if it is a projection."""
    parts = [short(view.name) if layout.library_key else "", subject]
    small = isinstance(view, Thumbnail)
    title = wrapped(": ".join(filter(None, parts)), 24 if small else 36)
    if layout.xy.shape[1] == 3:
        title += "\n(projected onto x and y)"
    # With `y` given, matplotlib does not search for a free place at each drawing.
    ax.set_title(title, y=1, pad=3 if small else 6, fontsize=FONT if small else FONT + 1, parse_math=False)
