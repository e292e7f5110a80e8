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
from hrchy_sc._result.cohort import Cohort
from hrchy_sc._result.patients import key_list, patient_codes
from hrchy_sc._result.result import Result
from hrchy_sc._stats.enrichment import totals

from ._canvas import FONT, Key, add_key, finish, group_colors, inches, panel

_LEAST_CELLS = 10
_STYLES = ("-", "--", ":", "-.")


def border_distance(
    adata: Data,
    *,
    cell_types: str | Sequence[str] = (),
    genes: str | Sequence[str] = (),
    layer: str | None = None,
    groupby: str | None = None,
    clinical: pd.DataFrame | None = None,
    patient_key: str | None = None,
    max_distance: float | None = None,
    n_bins: int = 20,
    key: str = "border_distance",
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the share of cell types, or the mean of genes, against the distance to a structure's border.

    A line is the mean over the patients that have at least ten cells in a bin, and its band is the standard error
    between those patients.

    Parameters
    ----------
    adata
        An AnnData or a SpatialData after :func:`~hrchy_sc.tl.border_distance`.
    cell_types, genes
        What to plot, one or the other. By default the six types whose share changes most, or with `groupby` the one.
    layer
        The layer with the genes' values, by default `X`.
    groupby
        A column of conditions, each of which gets its own lines.
    clinical, patient_key
        As in :func:`~hrchy_sc.tl.survival`.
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
    if groupby is None:
        case = patient_codes(result, patient_key)
        groups = pd.Categorical([""] * (int(case.max()) + 1))
    else:
        cohort, groups = Cohort.grouped(result, groupby, clinical, patient_key)
        case = cohort.case
    counted = (distance >= -inner) & (distance <= outer) & (True if genes else result.cell_types().known)
    bins = (distance[counted] // width + 0.5) * width
    means = _means(values[counted], names, bins, case[counted])
    overall = means.groupby("bin").mean()
    shown = list(genes or cell_types or (overall.max() - overall.min()).nlargest(1 if groupby else 6).index)
    if groupby and len(shown) > len(_STYLES):
        raise InputError(f"With `groupby`, at most {len(_STYLES)} cell types or genes can be told apart.")
    colors = group_colors(groups.categories if groupby else shown)

    drawn = panel(ax, 4.5 + (inches(shown) + inches(colors) + 0.7 if groupby else 0), 3)
    drawn.axvline(0, color="grey", linewidth=0.8, linestyle=":")
    for group, of_group in means.groupby(groups[means.index.get_level_values("case")], observed=True):
        mean, error = of_group.groupby("bin").mean(), of_group.groupby("bin").sem()
        for position, name in enumerate(shown):
            color, style = (colors[group], _STYLES[position]) if groupby else (colors[name], "-")
            drawn.plot(mean[name], color=color, linestyle=style, label=f"{name}, {group}" if groupby else name)
            band = mean[name] - error[name], mean[name] + error[name]
            drawn.fill_between(mean.index, *band, color=color, alpha=0.2, linewidth=0)
    unit = result.adata.uns.get(UNIT, "units")
    drawn.set(
        xlabel=f"Distance to the border ({unit}), negative inside",
        ylabel="Mean expression" if genes else "Share of the cells",
    )
    if groupby:
        drawn.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=FONT)
    else:
        add_key(drawn, Key.of("", colors.items()), own_figure=ax is None)
    return finish(drawn)


def _means(values: sparse.csr_array, names: list[str], bins: np.ndarray, case: np.ndarray) -> pd.DataFrame:
    """Return a row for each bin and case that has enough cells."""
    groups = pd.DataFrame({"bin": bins, "case": case}).groupby(["bin", "case"])
    size = groups.size()
    if not (size >= _LEAST_CELLS).any():
        raise InputError(f"No bin has {_LEAST_CELLS} cells of one patient. Lower `n_bins`, or raise `max_distance`.")
    sums = pd.DataFrame(totals(values, groups.ngroup().to_numpy()), size.index, names)
    return sums.div(size, axis=0)[size >= _LEAST_CELLS]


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
