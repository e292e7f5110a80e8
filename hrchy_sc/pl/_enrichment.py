"""`pl.enrichment`."""

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from hrchy_sc._input.container import Data
from hrchy_sc._input.options import whole_number
from hrchy_sc.tl import enrichment as run_enrichment

from ._canvas import FONT, figure_of, finish, inches, label_ticks, panel, short

_FULL_DOT = 170  # square points, for the largest fraction


def enrichment(
    adata: "Data | pd.DataFrame",
    *,
    level: str = "CN",
    against: Literal["sample", "parent"] = "sample",
    max_types: int = 50,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a dot for each structure and cell type, with the structures grouped by parent.

    A dot's area is the type's fraction and its colour the log fold change. A ring marks an FDR below 5%, in most
    samples where there are several.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy`, or a table from :func:`~hrchy_sc.tl.enrichment`. The samples
        of a table are pooled.
    level, against
        As in :func:`~hrchy_sc.tl.enrichment`.
    max_types
        Show only this many types, those that make up most of some structure.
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
    >>> ax = hs.pl.enrichment(adata)
    """
    if not isinstance(adata, pd.DataFrame):
        adata = run_enrichment(adata, level=level, against=against, table_key=table_key, copy=True)
    table = _pooled(adata)
    fraction = table["fraction"].unstack(fill_value=0)
    fraction = fraction[fraction.max().nlargest(whole_number(max_types, "max_types")).index]
    # Each type goes to the structure that it marks most, which puts the large dots on a diagonal.
    marks = (table["fraction"] * table["change"]).unstack(fill_value=0)[fraction.columns].to_numpy()
    names = fraction.columns[np.lexsort([-marks.max(axis=0), marks.argmax(axis=0)])]
    table = table[table.index.get_level_values("cell_type").isin(names)]
    structures = fraction.index
    x, y = names.get_indexer(table.index.get_level_values(1)), structures.get_indexer(table.index.get_level_values(0))
    parents = table["parent"].groupby(level=0, observed=True).first()[structures]

    width = 0.24 * len(names) + inches(structures) + inches(parents) + 2
    drawn = panel(ax, width, max(0.26 * len(structures), 1.6) + inches(names) + 0.8)
    scale, limit = _FULL_DOT / table["fraction"].max(), float(np.clip(table["change"].max(), 1, 3))
    dots = drawn.scatter(
        x, y, s=table["fraction"] * scale, c=table["change"], cmap="RdBu_r", vmin=-limit, vmax=limit,
        edgecolors=np.where(table["significant"], "black", "lightgrey").tolist(), linewidths=0.5,
    )  # fmt: skip
    label_ticks(drawn, "x", list(names), rotate=True)
    label_ticks(drawn, "y", list(structures))
    drawn.set(xlim=(-0.6, len(names) - 0.4), ylim=(len(structures) - 0.4, -0.6))
    for parent, rows in pd.Series(range(len(parents))).groupby(parents.to_numpy()):
        if rows.min():
            drawn.axhline(rows.min() - 0.5, color="grey", linewidth=0.6)
        drawn.text(
            1.01,
            rows.mean(),
            short(parent),
            transform=drawn.get_yaxis_transform(),
            va="center",
            fontsize=FONT,
            weight="bold",
        )
    bar = figure_of(drawn).colorbar(dots, ax=drawn, label="log₂ fold change", extend="both", aspect=15, pad=0.02)
    finish(bar.ax)
    steps = [step for step in (0.01, 0.05, 0.1, 0.25, 0.5, 1) if step <= table["fraction"].max()][-3:]
    handles = [drawn.scatter([], [], s=step * scale, color="grey", linewidths=0) for step in steps]
    handles.append(drawn.scatter([], [], s=40, facecolors="none", edgecolors="black", linewidths=0.5))
    labels = [*(f"{step:.0%}" for step in steps), "FDR < 5%"]
    drawn.legend(
        handles,
        labels,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=4,
        frameon=False,
        fontsize=FONT,
        handletextpad=0.2,
        columnspacing=0.8,
    )
    return finish(drawn)


def _pooled(table: pd.DataFrame) -> pd.DataFrame:
    """Add up the samples. Return a row for each structure and type."""
    size = table.groupby(["sample", "structure"], observed=True)["n_cells"].transform("sum")
    pairs = table.assign(expected=size * table["background_fraction"], significant=table["fdr"] < 0.05)
    ways = {"n_cells": "sum", "expected": "sum", "significant": "mean", "parent": "first"}
    pooled = pairs.groupby(["structure", "cell_type"], observed=True).agg(ways)
    return pooled.assign(
        fraction=pooled["n_cells"] / pooled["n_cells"].groupby(level=0, observed=True).transform("sum"),
        change=np.log2((pooled["n_cells"] + 0.5) / (pooled["expected"] + 0.5)),
        significant=pooled["significant"] > 0.5,
    )
