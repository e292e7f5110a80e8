"""`pl.stability`."""

from typing import Literal

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from hrchy_sc._input.container import Data, table_of
from hrchy_sc._input.options import one_of
from hrchy_sc._result.write import stored_table

from ._canvas import FONT, finish, panel

_NAMES = {"detail": "ARI + 0.1 ln CNs", "ari": "Adjusted Rand index", "fmi": "Fowlkes-Mallows index"}
_FRAMED_RANKS = 3


def stability(
    adata: Data | pd.DataFrame,
    *,
    score: Literal["detail", "ari", "fmi"] = "detail",
    key: str = "stability",
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the stability of each pair of numbers, with the best pair and two runners-up framed.

    A value in brackets is of a pair whose runs found fewer structures than asked for.

    Parameters
    ----------
    adata
        An AnnData after :func:`~hrchy_sc.tl.select_k`, or the table that it returned.
    score
        The index to show. The frames follow the ranking of the table.
    key
        The `key_added` of :func:`~hrchy_sc.tl.select_k`.
    table_key
        The table of a SpatialData.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_cells=3000, n_cn=4)
    >>> ax = hs.pl.stability(hs.tl.select_k(adata, n_cn=[4, 5], n_tc=2, n_runs=2))
    """
    one_of(score, _NAMES, "score")
    table = adata if isinstance(adata, pd.DataFrame) else stored_table(table_of(adata, table_key), key, "select_k")
    text = table[score].map("{:.2f}".format)
    text = text.where(table["complete"], "(" + text + ")")
    text += table["rank"].map(lambda rank: f"\n#{rank}" if rank <= _FRAMED_RANKS else "")
    values = table.pivot(index="n_tc", columns="n_cn", values=score)
    labels = table.assign(text=text).pivot(index="n_tc", columns="n_cn", values="text")

    n_rows, n_columns = values.shape
    ax = panel(ax, 0.55 * n_columns + 2, max(0.5 * n_rows, 1.3) + 0.8)
    sns.heatmap(
        values,
        annot=labels.fillna(""),
        fmt="",
        cmap="mako_r",
        annot_kws={"size": FONT},
        cbar_kws={"label": _NAMES[score]},
        ax=ax,
    )
    for _, pair in table[table["rank"] <= _FRAMED_RANKS].iterrows():
        x = values.columns.get_loc(pair["n_cn"])
        y = values.index.get_loc(pair["n_tc"])
        linewidth = 3 if pair["rank"] == 1 else 1
        ax.add_patch(Rectangle((x, y), 1, 1, fill=False, color="darkorange", linewidth=linewidth, clip_on=False))
    ax.set(xlabel="Number of CNs", ylabel="Number of TCs")
    ax.tick_params(axis="y", rotation=0)
    return finish(ax)
