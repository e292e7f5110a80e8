"""`pl.hierarchy`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from hrchy_sc._input.build import UNIT
from hrchy_sc._input.container import Data
from hrchy_sc._input.names import as_labels, column
from hrchy_sc._input.options import positive, whole_number
from hrchy_sc._messages import InputError
from hrchy_sc._result.colors import distinct_colors
from hrchy_sc._result.instances import smallest_instance
from hrchy_sc._result.patients import key_list
from hrchy_sc._result.result import Result, slot_colors

from ._canvas import Key, add_keys, figure_of, finish
from ._section import Crop, map_grid, map_title, sections
from ._types import GREY, main_type, type_colors

_MOST_ROWS = 6


@dataclass(frozen=True)
class _Layer:
    title: str
    labels: pd.Categorical
    colors: pd.Series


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
    shows one for each small square.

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
    views = sections(layout, samples, crop, positive(size, "size"))
    types_key = result.types_key
    if color is None:
        everything = [*filter(None, [types_key]), *reversed(result.levels)]
        color = result.levels[0] if ax or len(views) > _MOST_ROWS else everything
    layers = {name: _layer(result, name, types_key) for name in key_list(color)}
    outlined = result.level_of(highlight, None) if highlight else result.levels[-1]
    regions = result.labels(outlined)
    only = regions.categories.get_loc(highlight) if highlight else None
    if ax and len(views) * len(layers) != 1:
        raise InputError("`ax` holds one panel. Choose one of `samples` and one `color`.")
    columns = whole_number(ncols, "ncols") if ncols is not None else len(layers) if len(layers) > 1 else None
    figure, axes = (figure_of(ax), [ax]) if ax else map_grid(views, len(layers), columns)

    for (view, layer), panel in zip(product(views, layers.values()), axes, strict=True):
        colors = to_rgba_array([*layer.colors, GREY])[layer.labels.codes[view.rows]]
        if highlight:
            colors[regions.codes[view.rows] != only] = to_rgba_array(GREY)
        if image and view.image(panel, result.adata, alone=len(layout.samples.categories) == 1):
            colors[:, 3] = 0.6
        view.draw(panel, invert_y, facecolors=colors)
        if outline:
            view.outline(panel, regions.codes, smallest_instance(result), only)
        if scale_bar and layer is next(iter(layers.values())):
            view.scale_bar(panel, unit or result.adata.uns.get(UNIT, "units"))
        panel.set_title(map_title(layout, view, layer.title if len(layers) > 1 or len(views) == 1 else ""))

    if legend:
        drawn = np.concatenate([view.rows for view in views])
        keys = _keys(result, layers, drawn[regions.codes[drawn] == only] if highlight else drawn)
        if ax:
            for legend_key in keys:
                legend_key.draw(ax, ax.get_window_extent().height / figure.dpi + 0.5)
        else:
            add_keys(figure, keys)
    return finish(ax) if ax else finish(figure)


def _layer(result: Result, name: str, types_key: str | None) -> _Layer:
    if name in result.levels:
        return _Layer(name, result.labels(name), result.colors(name))
    if name == types_key:
        types = result.cell_types()
        return _Layer(
            "Main cell type" if types.fractions else "Cell type", main_type(types), type_colors(result, types)
        )
    labels = as_labels(values := column(result.adata, name, "color"))
    if pd.api.types.is_float_dtype(values) and (values.dropna() % 1).any():
        raise InputError(f"`obs[{name!r}]` is continuous, and this map shows categories. Use `sq.pl.spatial_scatter`.")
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
            entries = [*layer.colors.iloc[codes[codes >= 0]].items(), *[("missing", GREY)] * int((codes < 0).any())]
            keys.append(Key.of(layer.title, entries))
    if len(rows) and (levels := [name for name in layers if name in result.levels]):
        one_of_each = rows[np.unique(result.labels(result.levels[0]).codes[rows], return_index=True)[1]]
        keys.append(Key.nested(next(result.split([one_of_each])), levels))
    return [key for key in keys if key.entries]
