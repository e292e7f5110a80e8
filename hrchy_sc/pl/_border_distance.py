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

from ._canvas import FONT, Key, add_key, finish, group_colors, inches, panel
from ._groups import patients_and_groups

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
    cell_types = key_list(cell_types)
    genes = key_list(genes)
    if cell_types and genes:
        raise InputError("Shares and expression need different axes. Pass `cell_types` or `genes`, not both.")
    values, names = _genes(result, genes, layer) if genes else _types(result, cell_types)
    distance = result.adata.obs[key].to_numpy()
    if not (distance < 0).any() or not (distance > 0).any():
        raise InputError("These cells do not lie on both sides of a border.")
    inner_limit = max_distance or np.quantile(-distance[distance < 0], 0.9)
    outer_limit = max_distance or np.quantile(distance[distance > 0], 0.9)
    span = positive(inner_limit + outer_limit, "max_distance")
    bin_width = span / whole_number(n_bins, "n_bins", least=2, most=1000)
    patients, groups = patients_and_groups(result, groupby, clinical, patient_key)

    counted = (distance >= -inner_limit) & (distance <= outer_limit)
    if not genes:
        counted &= result.cell_types().known
    bin_centres = (distance[counted] // bin_width + 0.5) * bin_width
    means = _means(values[counted], names, bin_centres, patients[counted])
    shown = genes or cell_types or _most_variable(means, 1 if groupby else 6)
    if groupby and len(shown) > len(_STYLES):
        raise InputError(f"With `groupby`, at most {len(_STYLES)} cell types or genes can be told apart.")
    colors = group_colors(groups.categories if groupby else shown)

    own_figure = ax is None
    legend_width = inches(shown) + inches(colors) + 0.7 if groupby else 0
    ax = panel(ax, 4.5 + legend_width, 3)
    ax.axvline(0, color="grey", linewidth=0.8, linestyle=":")
    group_of_row = groups[means.index.get_level_values("patient")]
    for group, of_group in means.groupby(group_of_row, observed=True):
        for position, name in enumerate(shown):
            if groupby:
                _draw_profile(ax, of_group[name], colors[group], _STYLES[position], f"{name}, {group}")
            else:
                _draw_profile(ax, of_group[name], colors[name], "-", name)
    unit = result.adata.uns.get(UNIT, "units")
    ax.set(
        xlabel=f"Distance to the border ({unit}), negative inside",
        ylabel="Mean expression" if genes else "Share of the cells",
    )
    if groupby:
        ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=FONT)
    else:
        add_key(ax, Key.of("", colors.items()), own_figure=own_figure)
    return finish(ax)


def _draw_profile(ax: Axes, values: pd.Series, color: str, linestyle: str, label: str) -> None:
    """Draw the mean over the patients in each bin, and its standard error."""
    by_bin = values.groupby("bin")
    mean = by_bin.mean()
    error = by_bin.sem()
    ax.plot(mean, color=color, linestyle=linestyle, label=label)
    ax.fill_between(mean.index, mean - error, mean + error, color=color, alpha=0.2, linewidth=0)


def _means(values: sparse.csr_array, names: list[str], bins: np.ndarray, patients: np.ndarray) -> pd.DataFrame:
    """Return a row for each bin and patient that has enough cells."""
    groups = pd.DataFrame({"bin": bins, "patient": patients}).groupby(["bin", "patient"])
    n_cells = groups.size()
    enough = n_cells >= _LEAST_CELLS
    if not enough.any():
        raise InputError(f"No bin has {_LEAST_CELLS} cells of one patient. Lower `n_bins`, or raise `max_distance`.")
    sums = totals(values, groups.ngroup().to_numpy())
    means = pd.DataFrame(sums, index=n_cells.index, columns=names).div(n_cells, axis=0)
    return means[enough]


def _most_variable(means: pd.DataFrame, count: int) -> list[str]:
    """Return the columns with the largest range over the bins."""
    profiles = means.groupby("bin").mean()
    ranges = profiles.max() - profiles.min()
    return list(ranges.nlargest(count).index)


def _types(result: Result, names: list[str]) -> tuple[sparse.csr_array, list[str]]:
    types = result.cell_types()
    unknown = [name for name in names if name not in types.shown]
    if unknown:
        raise InputError(f"{listing(unknown)} are not among the cell types: {listing(types.shown, 30)}.")
    names = list(dict.fromkeys(names or types.shown))
    return types.in_order(names), names


def _genes(result: Result, names: list[str], layer: str | None) -> tuple[sparse.csr_array, list[str]]:
    from scanpy.get import obs_df

    unknown = [name for name in names if name not in result.adata.var_names]
    if unknown:
        raise InputError(f"{listing(unknown)} are not in `var_names`.")
    names = list(dict.fromkeys(names))
    values = obs_df(result.adata, names, layer=layer)
    return sparse.csr_array(values.to_numpy(float)), names
