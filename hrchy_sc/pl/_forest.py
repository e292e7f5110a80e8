"""`pl.forest`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from hrchy_sc._input.container import Data, table_of
from hrchy_sc._result.write import stored_table

from ._canvas import FONT, finish, inches, label_ticks, panel, significance

_MOST_TERMS = 30
# The axis ends at most this factor beyond the typical interval.
_BEYOND = 4
_MARGIN = 1.1


def forest(adata: Data, *, key: str = "survival", table_key: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw hazard ratios with their 95% intervals: every term of one model, or the features of a screen.

    Of more than 30 features, the strongest are drawn. An arrow marks an interval that goes beyond the axis.

    Parameters
    ----------
    adata
        An AnnData or a SpatialData after :func:`~hrchy_sc.tl.survival`.
    key
        The `key_added` of :func:`~hrchy_sc.tl.survival`.
    table_key
        The table of a SpatialData.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_cells=1000, n_samples=8, variation=0.4)
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2, library_key="sample")
    >>> clinical = pd.DataFrame({"months": range(1, 9), "died": 1}, index=adata.obs["sample"].cat.categories)
    >>> table = hs.tl.survival(adata, time_key="months", event_key="died", clinical=clinical)
    >>> ax = hs.pl.forest(adata)
    """
    table = stored_table(table_of(adata, table_key), key, "survival")["table"]
    is_screen = table["model"].nunique() > 1
    if is_screen:
        table = table[~table["covariate"]]
    title = f"{table['n_patients'].max()} patients, {table['n_events'].max()} events"
    if is_screen and len(table) > _MOST_TERMS:
        title += f"; the {_MOST_TERMS} strongest of {len(table):,}"
        table = strongest_first(table).head(_MOST_TERMS)

    ax = panel(ax, 5.6 + inches(table["term"]), 0.26 * len(table) + 1)
    y = np.arange(len(table))
    ax.axvline(1, color="grey", linewidth=0.8, linestyle=":")
    ax.hlines(y, table["ci_low"], table["ci_high"], color="black", linewidth=1)
    ax.plot(table["hazard_ratio"], y, "s", color="black", markersize=4)
    _write_estimates(ax, table, is_screen)
    label_ticks(ax, "y", list(table["term"]))
    _set_ratio_axis(ax, table)
    ax.set_ylim(len(table) - 0.4, -0.6)
    ax.set_title(title)
    return finish(ax)


def _write_estimates(ax: Axes, table: pd.DataFrame, is_screen: bool) -> None:
    for row, term in enumerate(table.to_dict("records")):
        text = significance("FDR", term["fdr"]) if is_screen else significance("p", term["p_value"])
        if np.isfinite(term["hazard_ratio"]):
            text = f"{term['hazard_ratio']:.3g} ({term['ci_low']:.3g} to {term['ci_high']:.3g}), {text}"
        ax.text(1.02, row, text, transform=ax.get_yaxis_transform(), va="center", fontsize=FONT)


def _set_ratio_axis(ax: Axes, table: pd.DataFrame) -> None:
    """Set up the logarithmic x axis, with an arrow for each interval that goes beyond it."""
    low = 1 / _upper_limit(1 / table["ci_low"])
    high = _upper_limit(table["ci_high"])
    left = low / _MARGIN
    right = high * _MARGIN
    _draw_arrows(ax, left, table["ci_low"] < left, "<")
    _draw_arrows(ax, right, table["ci_high"] > right, ">")
    ax.set(xscale="log", xlim=(left, right), xlabel="Hazard ratio")
    ticks_per_decade = (1, 2, 5) if high / low < 200 else (1,)
    ax.xaxis.set_major_locator(LogLocator(subs=ticks_per_decade))
    ax.xaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter())


def _draw_arrows(ax: Axes, x: float, is_cut_off: pd.Series, marker: str) -> None:
    rows = np.flatnonzero(is_cut_off)
    ax.plot(np.full(len(rows), x), rows, marker, color="black", markersize=4, clip_on=False)


def strongest_first(table: pd.DataFrame) -> pd.DataFrame:
    """Sort by p-value. Permutations give many strong hits the same one, so the estimate over its error comes next."""
    with np.errstate(all="ignore"):
        effect = np.abs(np.log(table["hazard_ratio"]))
        interval_width = np.log(table["ci_high"] / table["ci_low"])
        strength = effect / interval_width
    table = table.assign(strength=strength)
    table = table.sort_values(["p_value", "strength", "logrank_p"], ascending=[True, False, True])
    return table.drop(columns="strength")


def _upper_limit(ends: pd.Series) -> float:
    """Return how far above 1 the axis goes, for these ends of the intervals."""
    ends = ends.dropna().clip(2, 1e3)
    if ends.empty:
        return 2
    median = ends.quantile(0.5, interpolation="lower")
    return float(min(ends.max(), _BEYOND * median))
