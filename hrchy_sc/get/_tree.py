"""`get.tree`."""

import numpy as np
import pandas as pd

from hrchy_sc._input.container import Data
from hrchy_sc._result.patients import patient_codes
from hrchy_sc._result.result import Result
from hrchy_sc._result.shares import MIN_FRACTION

# A structure with this many cells is present in a patient, even in a section so large that its share is tiny.
_MANY_CELLS = 50


def tree(
    adata: Data, *, patient_key: str | None = None, key: str | None = None, table_key: str | None = None
) -> pd.DataFrame:
    """Return each structure with its parent, its size and its spread over the patients.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy`.
    patient_key
        The column of `obs` that names the patients. By default one that groups the samples, or else the samples.
    key
        The result in `uns`, if there are several.
    table_key
        The table of a SpatialData.

    Returns
    -------
    A row for each `level` and `structure`, from the top down, with `parent` (empty at the top), `n_cells`,
    `fraction` and `color`. `n_patients` counts the patients in whom it has 1% of the cells, or 50 cells.
    `largest_patient` is the share of its cells that one patient gives at most: near 1, it is that patient's own.

    Examples
    --------
    >>> adata = hs.datasets.simulate()
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> hs.get.tree(adata).set_index("structure").loc["CN6", "parent"]
    'TC2'
    """
    result = Result.find(adata, table_key, key=key)
    patients = patient_codes(result, patient_key)
    parts = []
    for level in reversed(result.levels):
        parents = result.parents(level)
        counts = result.count(patients, level).T
        cells = counts.sum(axis=1)
        least_cells = np.minimum(_MANY_CELLS, MIN_FRACTION * counts.sum(axis=0))
        occurs = counts >= least_cells
        columns = {
            "level": level,
            "structure": parents.index,
            "parent": parents.to_numpy(),
            "n_cells": cells,
            "fraction": cells / cells.sum(),
            "color": result.colors(level).to_numpy(),
            "n_patients": occurs.sum(axis=1),
            "largest_patient": counts.max(axis=1) / cells,
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)
