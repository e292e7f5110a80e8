"""`pl.components`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from hrchy_sc._input.container import Data
from hrchy_sc._input.options import one_of
from hrchy_sc._result.result import Result
from hrchy_sc._result.write import stored_table

from ._canvas import finish, inches, label_ticks, panel

_SIZES = ("n_cells", "area", "perimeter")
_SHAPES = ("circularity", "solidity", "elongation")


def components(
    adata: Data,
    *,
    level: str = "TC",
    measure: str = "n_cells",
    key: str | None = None,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a dot for each instance of each structure, by its size or its shape.

    Parameters
    ----------
    adata
        An AnnData or a SpatialData after :func:`~hrchy_sc.tl.components`.
    level
        The level's column in `obs`.
    measure
        A column of the table of :func:`~hrchy_sc.tl.components`.
    key
        The `key_added` of :func:`~hrchy_sc.tl.components`.
    table_key
        The table of a SpatialData.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> adata = hs.datasets.simulate()
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> table = hs.tl.components(adata)
    >>> ax = hs.pl.components(adata, measure="area")
    """
    result = Result.find(adata, table_key, level=level)
    one_of(measure, _SIZES + _SHAPES, "measure")
    table = stored_table(result.adata, key or f"{level}_component", "components")
    colors = result.colors(level)
    structures = colors.index
    table = table[table["structure"].isin(structures) & table["sample"].isin(result.samples().categories)]
    row = structures.get_indexer(table["structure"])
    n_instances = np.bincount(row, minlength=len(structures))
    labels = [f"{name} ({count})" for name, count in zip(structures, n_instances, strict=True)]

    ax = panel(ax, 4 + inches(labels), 0.35 * len(structures) + 1)
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(row))
    ax.scatter(table[measure], row + jitter, s=12, c=colors.to_numpy()[row], linewidths=0, rasterized=len(row) > 5000)
    label_ticks(ax, "y", labels)
    ax.set(xlabel=measure, ylabel=f"{level} (instances)", ylim=(len(structures) - 0.5, -0.5))
    if measure in _SIZES and table[measure].max() > 20 * table[measure].min():
        ax.set_xscale("log")
        ax.xaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter())
    return finish(ax)
