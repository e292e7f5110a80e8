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


def stability(
    adata: "Data | pd.DataFrame",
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
    text = text.where(table["complete"], "(" + text + ")") + table["rank"].map(lambda rank: f"\n#{rank}" * (rank <= 3))
    values, labels = (
        table.assign(cell=cell).pivot(index="n_tc", columns="n_cn", values="cell") for cell in (table[score], text)
    )
    drawn = panel(ax, 0.55 * values.shape[1] + 2, max(0.5 * len(values), 1.3) + 0.8)
    sns.heatmap(
        values,
        annot=labels.fillna(""),
        fmt="",
        cmap="mako_r",
        annot_kws={"size": FONT},
        cbar_kws={"label": _NAMES[score]},
        ax=drawn,
    )
    for _, best in table[table["rank"] <= 3].iterrows():
        corner = values.columns.get_loc(best["n_cn"]), values.index.get_loc(best["n_tc"])
        drawn.add_patch(
            Rectangle(
                corner, 1, 1, fill=False, color="darkorange", linewidth=3 if best["rank"] == 1 else 1, clip_on=False
            )
        )
    drawn.set(xlabel="Number of CNs", ylabel="Number of TCs")
    drawn.tick_params(axis="y", rotation=0)
    return finish(drawn)
