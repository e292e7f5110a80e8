"""`pl.enrichment`."""

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from hrchy_sc._input.container import Data
from hrchy_sc._input.options import whole_number
from hrchy_sc.tl import enrichment as run_enrichment

from ._dots import dot_plot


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
    return dot_plot(table, names, "log₂ fold change", ax)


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
