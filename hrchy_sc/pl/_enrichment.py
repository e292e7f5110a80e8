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
    adata: Data | pd.DataFrame,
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
    names = _types_to_draw(table, whole_number(max_types, "max_types"))
    return dot_plot(table, names, "log₂ fold change", ax)


def _types_to_draw(table: pd.DataFrame, max_types: int) -> pd.Index:
    """Return the types with the largest fractions, in an order that puts the large dots on a diagonal."""
    fractions = table["fraction"].unstack(fill_value=0)
    names = fractions.max().nlargest(max_types).index
    weighted_change = (table["fraction"] * table["change"]).unstack(fill_value=0)
    scores = weighted_change[names].to_numpy()
    best_structure = scores.argmax(axis=0)
    best_score = scores.max(axis=0)
    return names[np.lexsort([-best_score, best_structure])]


def _pooled(table: pd.DataFrame) -> pd.DataFrame:
    """Add up the samples. Return a row for each structure and type."""
    size_in_sample = table.groupby(["sample", "structure"], observed=True)["n_cells"].transform("sum")
    table = table.assign(expected=size_in_sample * table["background_fraction"], significant=table["fdr"] < 0.05)
    aggregations = {"n_cells": "sum", "expected": "sum", "significant": "mean", "parent": "first"}
    pooled = table.groupby(["structure", "cell_type"], observed=True).agg(aggregations)
    structure_size = pooled["n_cells"].groupby(level=0, observed=True).transform("sum")
    return pooled.assign(
        fraction=pooled["n_cells"] / structure_size,
        change=np.log2((pooled["n_cells"] + 0.5) / (pooled["expected"] + 0.5)),
        significant=pooled["significant"] > 0.5,
    )
