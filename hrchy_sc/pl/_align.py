"""`pl.align`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from hrchy_sc._input.container import Data
from hrchy_sc._input.names import complete_labels
from hrchy_sc._messages import InputError
from hrchy_sc._result.per_sample import LOCAL
from hrchy_sc._result.result import Result
from hrchy_sc._stats.enrichment import totals

from ._canvas import figure_of, finish, inches, label_ticks, panel, short


def align(adata: Data, *, level: str = "CN", table_key: str | None = None, ax: Axes | None = None) -> Axes:
    """Show the cell types of every sample's own structures, in blocks of the unified structure that they joined.

    Parameters
    ----------
    adata
        An AnnData or a SpatialData after :func:`~hrchy_sc.tl.align`.
    level
        The level's column in `obs`.
    table_key
        The table of a SpatialData.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_cells=2000, n_samples=2)
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2, library_key="sample", per_sample=True)
    >>> hs.tl.align(adata)
    >>> ax = hs.pl.align(adata)
    """
    result = Result.find(adata, table_key, level=level)
    if not result.param("aligned"):
        raise InputError("Run `hs.tl.align` first.")
    local = complete_labels(result.adata, level + LOCAL, "level")
    unified = result.labels(level)
    types = result.cell_types()
    n_types = len(types.shown)

    counts = totals(types.in_order(types.shown), local.codes)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)
    _, first_cell_of_local = np.unique(local.codes, return_index=True)
    unified_of_local = unified.codes[first_cell_of_local]
    fractions = fractions[np.argsort(unified_of_local, kind="stable")]

    n_members = np.bincount(unified_of_local)
    n_blocks = len(n_members)
    # Blocks are equally high, so that a structure of few samples still has room for its name.
    row_heights = np.repeat(1 / n_members, n_members)
    y_edges = np.append(0, np.cumsum(row_heights)) - 0.5
    x_edges = np.arange(n_types + 1) - 0.5
    labels = [f"{short(name)} ({count})" for name, count in zip(unified.categories, n_members, strict=True)]

    width = 0.18 * min(n_types, 150) + inches(labels) + 2
    height = max(0.35 * n_blocks, 2) + inches(types.shown) + 0.4
    ax = panel(ax, width, height)
    mesh = ax.pcolormesh(x_edges, y_edges, fractions, cmap="Blues", rasterized=True)
    ax.hlines(np.arange(1, n_blocks) - 0.5, -0.5, n_types - 0.5, color="black", linewidth=0.5)
    label_ticks(ax, "x", types.shown, rotate=True)
    label_ticks(ax, "y", labels)
    ax.set(ylim=(n_blocks - 0.5, -0.5), ylabel=f"Unified {level} (members)")
    colorbar = figure_of(ax).colorbar(mesh, ax=ax, label="Share of the cells", format=PercentFormatter(1, 0))
    finish(colorbar.ax)
    return finish(ax)
