"""`pl.differential_abundance`."""

from typing import Literal

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from hrchy_sc._input.container import Data, table_of
from hrchy_sc._input.options import one_of
from hrchy_sc._result.write import stored_table

from ._canvas import finish, grid, group_colors, inches, label_ticks, significance, wrapped


def differential_abundance(
    adata: Data,
    *,
    relative_to: Literal["parent", "tissue"] = "parent",
    key: str = "differential_abundance",
    table_key: str | None = None,
) -> Figure:
    """Draw each structure's share in each condition, with a dot for each patient and a line for each pair.

    A bar is the mean. A title has the smallest FDR of the structure's comparisons.

    Parameters
    ----------
    adata
        An AnnData or a SpatialData after :func:`~hrchy_sc.tl.differential_abundance`.
    relative_to
        Show structures below the top as shares of their parent, or of the tissue.
    key
        The `key_added` of :func:`~hrchy_sc.tl.differential_abundance`.
    table_key
        The table of a SpatialData.

    Returns
    -------
    The figure.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_cells=1000, n_samples=8, variation=0.4)
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2, library_key="sample")
    >>> adata.obs["arm"] = np.where(adata.obs["sample"].cat.codes < 4, "control", "treated")
    >>> table = hs.tl.differential_abundance(adata, condition_key="arm")
    >>> figure = hs.pl.differential_abundance(adata)
    """
    one_of(relative_to, ("parent", "tissue"), "relative_to")
    stored = stored_table(table_of(adata, table_key), key, "differential_abundance")
    dots, columns = stored["patients"], ["level", "structure", "relative_to"]
    fdr = stored["table"].groupby(columns, observed=True)["fdr"].min()
    panels = dots[(dots["relative_to"] == relative_to) | (dots["parent"] == "")].groupby(
        columns, observed=True, sort=False
    )
    colors = group_colors(conditions := dots["condition"].cat.categories)
    rotate = inches(conditions) * len(conditions) > 2.6
    width = max(max(0 if rotate else inches(conditions), 0.5) * len(conditions) + 0.9, 1.9)
    figure, axes = grid(panels.ngroups, max(int(12 / width), 1), width, 2.1 + rotate * inches(conditions))
    for (names, patients), ax in zip(panels, axes, strict=True):
        code = patients["condition"].cat.codes.to_numpy()
        x = code + np.random.default_rng(0).uniform(-0.18, 0.18, len(code))
        for rows in patients.groupby("patient", observed=True).indices.values():
            if len(rows) > 1:
                ax.plot(x[rows], patients["share"].iloc[rows], color="lightgrey", linewidth=0.6, zorder=1)
        ax.scatter(
            x, patients["share"], s=10, c=np.array(list(colors.values()))[code], linewidths=0, zorder=2, clip_on=False
        )
        mean = patients["share"].groupby(code).mean()
        ax.hlines(mean, mean.index - 0.3, mean.index + 0.3, color="black", linewidth=1.2, zorder=3)
        whole = patients["parent"].iloc[0] if names[2] == "parent" else "the tissue"
        ax.set(
            title=f"{wrapped(names[1], 22)}\n{significance('FDR', fdr[names])}", ylabel=wrapped(f"Share of {whole}", 24)
        )
        ax.set(xlim=(-0.6, len(conditions) - 0.4), ylim=(0, None))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        label_ticks(ax, "x", list(conditions), rotate)
    return finish(figure)
