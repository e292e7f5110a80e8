"""`get.tree`."""

import numpy as np
import pandas as pd

from hrchy_sc._store.container import Data
from hrchy_sc._store.result import Result


def tree(adata: Data, *, key: str | None = None, table_key: str | None = None) -> pd.DataFrame:
    """Return each structure with its parent and its size.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy`.
    key
        The result in `uns`, if there are several.
    table_key
        The table of a SpatialData.

    Returns
    -------
    A row for each `level` and `structure`, from the top down, with `parent` (empty at the top), `n_cells`,
    `fraction` and `color`.

    Examples
    --------
    >>> adata = hs.datasets.simulate()
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> hs.get.tree(adata).set_index("structure").loc["CN6", "parent"]
    'TC2'
    """
    result = Result.find(adata, table_key, key=key)
    parts = []
    for level in reversed(result.levels):
        cells, parents = np.bincount(result.labels(level).codes), result.parents(level)
        part = pd.DataFrame(
            {"level": level, "structure": parents.index, "parent": parents.to_numpy(), "n_cells": cells}
        )
        parts.append(part.assign(fraction=cells / cells.sum(), color=result.colors(level).to_numpy()))
    return pd.concat(parts, ignore_index=True)
