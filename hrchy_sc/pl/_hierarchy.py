"""`pl.hierarchy`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from hrchy_sc._geometry.threads import in_threads
from hrchy_sc._input.build import UNIT
from hrchy_sc._input.container import Data
from hrchy_sc._input.names import as_labels, column
from hrchy_sc._input.options import positive, whole_number
from hrchy_sc._messages import InputError
from hrchy_sc._result.colors import distinct_colors
from hrchy_sc._result.instances import smallest_instance
from hrchy_sc._result.patients import key_list
from hrchy_sc._result.result import Result, slot_colors

from ._canvas import Key, add_key, add_keys, figure_of
from ._map.panels import map_grid, name_panel, views_of
from ._map.view import Crop
from ._types import GREY, main_type, type_colors

_MOST_ROWS = 6


@dataclass(frozen=True)
class _Layer:
    title: str
    labels: pd.Categorical
    colors: pd.Series

    @cached_property
    def palette(self) -> np.ndarray:
        """Return a row of RGBA for each label, and grey for the code -1."""
        return to_rgba_array([*self.colors, GREY])


def hierarchy(
    adata: Data,
    *,
    color: str | Sequence[str] | None = None,
    samples: str | Sequence[str] | None = None,
    highlight: str | None = None,
    outline: bool = True,
    crop: Crop | None = None,
    ncols: int | None = None,
    size: float = 1.0,
    invert_y: bool = True,
    scale_bar: bool = True,
    unit: str | None = None,
    image: bool = True,
    legend: bool = True,
    key: str | None = None,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Figure | Axes:
    """Map cell types, TCs and CNs side by side, with a row for each sample and the TCs outlined.

    Cells are rasterised and text stays text, so save with `dpi=300` or more. A panel with more than 160,000 cells
    shows one for each small square. Past 40 samples, each panel is a small image with the borders between TCs in black.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy`.
    color
        The panels: levels, the cell types' key, or other categorical columns of `obs`. By default all of the first
        two or, for more than six samples, only the finest level in a grid.
    samples
        The samples to draw, by default all.
    highlight
        One structure of any level. It is outlined, and all other cells are grey.
    outline
        Draw the outlines of the top level.
    crop
        `(x_min, y_min, x_max, y_max)`.
    ncols
        Panels in a row.
    size
        A factor for the size of the dots.
    invert_y
        Let y grow downward, as in an image.
    scale_bar, unit
        Draw a scale bar, and the coordinates' unit for it, by default `uns["spatial_unit"]`.
    image
        Draw the tissue image in `uns["spatial"]` behind the cells, if there is one.
    legend
        Draw the legends.
    key
        The result in `uns`, if there are several.
    table_key
        The table of a SpatialData.
    ax
        The axes for one sample and one panel, by default that of the finest level.

    Returns
    -------
    The figure, or `ax` if it was given.

    Examples
    --------
    >>> adata = hs.datasets.simulate()
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> hs.pl.hierarchy(adata).savefig("map.pdf", dpi=300)
    """
    result = Result.find(adata, table_key, key=key)
    layout = result.layout()
    views = views_of(layout, samples, crop, positive(size, "size"))
    if color is None and (ax or len(views) > _MOST_ROWS):
        color = result.levels[0]
    elif color is None:
        color = [*filter(None, [result.types_key]), *reversed(result.levels)]
    layers = {name: _layer(result, name) for name in key_list(color)}
    if ax and len(views) * len(layers) != 1:
        raise InputError("`ax` holds one panel. Choose one of `samples` and one `color`.")
    if ncols is not None:
        ncols = whole_number(ncols, "ncols")
    elif len(layers) > 1:
        ncols = len(layers)

    regions = result.labels(result.level_of(highlight, None) if highlight else result.levels[-1])
    only = regions.categories.get_loc(highlight) if highlight else None
    in_color = regions.codes == only if highlight else np.ones(len(regions), bool)
    if outline:
        min_cells = smallest_instance(result)
        in_threads(lambda view: view.outline(regions.codes, min_cells, only), views)

    figure, axes = (figure_of(ax), [ax]) if ax else map_grid(views, len(layers), ncols)
    first_layer = next(iter(layers.values()))
    names_subject = len(layers) > 1 or len(views) == 1
    for (view, layer), panel in zip(product(views, layers.values()), axes, strict=True):
        codes = np.where(in_color[view.rows], layer.labels.codes[view.rows], -1)
        colors = layer.palette[codes]
        if image and view.tissue_image(panel, result.adata, alone=len(layout.samples.categories) == 1):
            colors[:, 3] = 0.6
        view.draw(panel, colors)
        view.frame(panel, invert_y)
        if scale_bar and layer is first_layer:
            view.scale_bar(panel, unit or result.adata.uns.get(UNIT, "units"))
        name_panel(panel, layout, view, layer.title if names_subject else "")

    if legend:
        drawn = np.concatenate([view.rows for view in views])
        keys = _keys(result, layers, drawn[in_color[drawn]])
        if ax:
            for legend_key in keys:
                add_key(ax, legend_key, own_figure=False)
        else:
            add_keys(figure, keys)
    return ax or figure


def _layer(result: Result, name: str) -> _Layer:
    if name in result.levels:
        return _Layer(name, result.labels(name), result.colors(name))
    if name == result.types_key:
        types = result.cell_types()
        title = "Main cell type" if types.fractions else "Cell type"
        return _Layer(title, main_type(types), type_colors(result, types))
    values = column(result.adata, name, "color")
    if pd.api.types.is_float_dtype(values) and (values.dropna() % 1).any():
        raise InputError(f"`obs[{name!r}]` is continuous, and this map shows categories. Use `sq.pl.spatial_scatter`.")
    labels = as_labels(values)
    colors = slot_colors(result.adata, name)
    if colors is None:
        colors = pd.Series(distinct_colors(len(labels.categories)), index=labels.categories)
    return _Layer(name, labels, colors[labels.categories])


def _keys(result: Result, layers: dict[str, _Layer], rows: np.ndarray) -> list[Key]:
    """Return the legends of what these cells show."""
    keys = []
    for name, layer in layers.items():
        if name not in result.levels:
            codes = np.unique(layer.labels.codes[rows])
            entries = list(layer.colors.iloc[codes[codes >= 0]].items())
            if (codes < 0).any():
                entries.append(("missing", GREY))
            keys.append(Key.of(layer.title, entries))
    levels = [name for name in layers if name in result.levels]
    if levels and len(rows):
        _, first_of_each = np.unique(result.labels(result.levels[0]).codes[rows], return_index=True)
        shown = next(result.split([rows[first_of_each]]))
        keys.append(Key.nested(shown, levels))
    return [key for key in keys if key.entries]
