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
    local, unified, types = (
        complete_labels(result.adata, level + LOCAL, "level"),
        result.labels(level),
        result.cell_types(),
    )
    counts = totals(types.in_order(types.shown), local.codes)
    joined = unified.codes[np.unique(local.codes, return_index=True)[1]]
    fractions = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12))[np.argsort(joined, kind="stable")]
    sizes = np.bincount(joined)
    # Blocks are equally high, so that a structure of few samples still has room for its name.
    edges = np.append(0, np.cumsum(np.repeat(1 / sizes, sizes)))
    labels = [f"{short(name)} ({size})" for name, size in zip(unified.categories, sizes, strict=True)]
    drawn = panel(
        ax,
        0.18 * min(len(types.shown), 150) + inches(labels) + 2,
        max(0.35 * len(sizes), 2) + inches(types.shown) + 0.4,
    )
    mesh = drawn.pcolormesh(
        np.arange(len(types.shown) + 1) - 0.5, edges - 0.5, fractions, cmap="Blues", rasterized=True
    )
    drawn.hlines(np.arange(1, len(sizes)) - 0.5, -0.5, len(types.shown) - 0.5, color="black", linewidth=0.5)
    label_ticks(drawn, "x", types.shown, rotate=True)
    label_ticks(drawn, "y", labels)
    drawn.set(ylim=(len(sizes) - 0.5, -0.5), ylabel=f"Unified {level} (members)")
    finish(figure_of(drawn).colorbar(mesh, ax=drawn, label="Share of the cells", format=PercentFormatter(1, 0)).ax)
    return finish(drawn)
