"""`get.composition`."""

import pandas as pd

from hrchy_sc._input.container import Data
from hrchy_sc._input.names import complete_labels
from hrchy_sc._input.options import positive
from hrchy_sc._result.result import Result
from hrchy_sc._result.shares import MIN_FRACTION, shares


def composition(
    adata: Data,
    *,
    level: str = "CN",
    patient_key: str | None = None,
    min_fraction: float = MIN_FRACTION,
    table_key: str | None = None,
) -> pd.DataFrame:
    """Return how much of each structure each sample or patient has.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy`.
    level
        The level's column in `obs`.
    patient_key
        A column of `obs` by which to pool samples.
    min_fraction
        The share of the cells from which a structure counts as present.
    table_key
        The table of a SpatialData.

    Returns
    -------
    A row for each `sample` (or `patient`) and `structure`, with `parent`, `n_cells`, `fraction`,
    `fraction_of_parent` (NaN where the parent is absent) and `present`.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_samples=2)
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2, library_key="sample")
    >>> hs.get.composition(adata).pivot(index="sample", columns="structure", values="fraction").shape
    (2, 6)
    """
    result = Result.find(adata, table_key, level=level)
    if min_fraction != 0:
        positive(min_fraction, "min_fraction", 1)
    cases = result.samples() if patient_key is None else complete_labels(result.adata, patient_key, "patient_key")
    table = shares(result, level, cases, min_fraction)
    return table.rename(columns={"case": "sample" if patient_key is None else "patient"})
