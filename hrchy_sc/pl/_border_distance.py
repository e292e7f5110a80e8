"""`pl.border_distance`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import sparse

from hrchy_sc._input.build import UNIT
from hrchy_sc._input.container import Data
from hrchy_sc._input.options import positive, whole_number
from hrchy_sc._messages import InputError, listing
from hrchy_sc._result.patients import key_list
from hrchy_sc._result.result import Result
from hrchy_sc._stats.enrichment import totals

from ._canvas import Key, add_key, finish, group_colors, panel

_LEAST_CELLS = 10


def border_distance(
    adata: Data,
    *,
    cell_types: str | Sequence[str] = (),
    genes: str | Sequence[str] = (),
    layer: str | None = None,
    max_distance: float | None = None,
    n_bins: int = 20,
    key: str = "border_distance",
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the share of cell types, or the mean of genes, against the distance to a structure's border.

    A line is the mean over the samples that have at least ten cells in a bin, and its band is the standard error
    between those samples.

    Parameters
    ----------
    adata
        An AnnData or a SpatialData after :func:`~hrchy_sc.tl.border_distance`.
    cell_types, genes
        What to plot, one or the other. By default the six types whose share changes most.
    layer
        The layer with the genes' values, by default `X`.
    max_distance
        How far to plot on each side, by default so far as to hold 90% of that side's cells.
    n_bins
        About this many bins. The border is always the edge of one.
    key
        The `key_added` of :func:`~hrchy_sc.tl.border_distance`.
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
    >>> hs.tl.border_distance(adata, "TC2")
    >>> ax = hs.pl.border_distance(adata, cell_types=["type 1", "type 5"])
    """
    result = Result.owning(adata, table_key, f"obs/{key}", "border_distance")
    cell_types, genes = key_list(cell_types), key_list(genes)
    if cell_types and genes:
        raise InputError("Shares and expression need different axes. Pass `cell_types` or `genes`, not both.")
    values, names = _genes(result, genes, layer) if genes else _types(result, cell_types)
    distance = result.adata.obs[key].to_numpy()
    if not (distance < 0).any() or not (distance > 0).any():
        raise InputError("These cells do not lie on both sides of a border.")
    inner, outer = (max_distance or np.quantile(side[side > 0], 0.9) for side in (-distance, distance))
    width = positive(inner + outer, "max_distance") / whole_number(n_bins, "n_bins", least=2, most=1000)
    counted = (distance >= -inner) & (distance <= outer) & (True if genes else result.cell_types().known)
    cells = pd.DataFrame({"bin": (distance[counted] // width + 0.5) * width, "sample": result.samples().codes[counted]})
    groups = cells.groupby(["bin", "sample"])
    size = groups.size()
    if not (size >= _LEAST_CELLS).any():
        raise InputError(f"No bin has {_LEAST_CELLS} cells of one sample. Lower `n_bins`, or raise `max_distance`.")
    means = pd.DataFrame(totals(values[counted], groups.ngroup().to_numpy()), size.index, names).div(size, axis=0)
    by_bin = means[size >= _LEAST_CELLS].groupby("bin")
    mean, error = by_bin.mean(), by_bin.sem()
    colors = group_colors(genes or cell_types or (mean.max() - mean.min()).nlargest(6).index)

    drawn = panel(ax, 4.5, 3)
    drawn.axvline(0, color="grey", linewidth=0.8, linestyle=":")
    for name, color in colors.items():
        drawn.plot(mean[name], color=color, label=name)
        drawn.fill_between(
            mean.index, mean[name] - error[name], mean[name] + error[name], color=color, alpha=0.2, linewidth=0
        )
    unit = result.adata.uns.get(UNIT, "units")
    drawn.set(
        xlabel=f"Distance to the border ({unit}), negative inside",
        ylabel="Mean expression" if genes else "Share of the cells",
    )
    add_key(drawn, Key.of("", colors.items()), own_figure=ax is None)
    return finish(drawn)


def _types(result: Result, names: list[str]) -> tuple[sparse.csr_array, list[str]]:
    types = result.cell_types()
    if unknown := [name for name in names if name not in types.shown]:
        raise InputError(f"{listing(unknown)} are not among the cell types: {listing(types.shown, 30)}.")
    return types.in_order(names := list(dict.fromkeys(names or types.shown))), names


def _genes(result: Result, names: list[str], layer: str | None) -> tuple[sparse.csr_array, list[str]]:
    from scanpy.get import obs_df

    if unknown := [name for name in names if name not in result.adata.var_names]:
        raise InputError(f"{listing(unknown)} are not in `var_names`.")
    names = list(dict.fromkeys(names))
    return sparse.csr_array(obs_df(result.adata, names, layer=layer).to_numpy(float)), names
