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
    screen = table["model"].nunique() > 1
    table = table[~table["covariate"]] if screen else table
    title = f"{table['n_patients'].max()} patients, {table['n_events'].max()} events"
    if screen and len(table) > _MOST_TERMS:
        title += f"; the {_MOST_TERMS} strongest of {len(table):,}"
        table = strongest_first(table).head(_MOST_TERMS)
    name, column = ("FDR", "fdr") if screen else ("p", "p_value")
    drawn, y = panel(ax, 5.6 + inches(table["term"]), 0.26 * len(table) + 1), np.arange(len(table))
    drawn.axvline(1, color="grey", linewidth=0.8, linestyle=":")
    drawn.hlines(y, table["ci_low"], table["ci_high"], color="black", linewidth=1)
    drawn.plot(table["hazard_ratio"], y, "s", color="black", markersize=4)
    for row, term in enumerate(table.to_dict("records")):
        estimate = f"{term['hazard_ratio']:.3g} ({term['ci_low']:.3g} to {term['ci_high']:.3g}), "
        text = estimate * bool(np.isfinite(term["hazard_ratio"])) + significance(name, term[column])
        drawn.text(1.02, row, text, transform=drawn.get_yaxis_transform(), va="center", fontsize=FONT)
    label_ticks(drawn, "y", list(table["term"]))
    low, high = 1 / _reach(1 / table["ci_low"]), _reach(table["ci_high"])
    for beyond, end, arrow in (
        (table["ci_low"] < low / 1.1, low / 1.1, "<"),
        (table["ci_high"] > high * 1.1, high * 1.1, ">"),
    ):
        drawn.plot(np.full(beyond.sum(), end), y[beyond], arrow, color="black", markersize=4, clip_on=False)
    drawn.set(xscale="log", xlim=(low / 1.1, high * 1.1), ylim=(len(table) - 0.4, -0.6), xlabel="Hazard ratio")
    drawn.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 200 else (1,)))
    drawn.xaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter())
    drawn.set_title(title)
    return finish(drawn)


def strongest_first(table: pd.DataFrame) -> pd.DataFrame:
    """Sort by p-value. Permutations give many strong hits the same one, so the estimate over its error comes next."""
    with np.errstate(all="ignore"):
        strength = np.abs(np.log(table["hazard_ratio"])) / np.log(table["ci_high"] / table["ci_low"])
    return table.assign(weakness=-strength).sort_values(["p_value", "weakness", "logrank_p"]).drop(columns="weakness")


def _reach(limits: pd.Series) -> float:
    """Return how far above 1 the axis goes, for these ends of the intervals."""
    limits = limits.dropna().clip(2, 1e3)
    if limits.empty:
        return 2
    return float(min(limits.max(), _BEYOND * limits.quantile(0.5, interpolation="lower")))
