"""`get.features`."""

from collections.abc import Sequence

import pandas as pd

from hrchy_sc._input.container import Data
from hrchy_sc._input.layout import WHOLE
from hrchy_sc._input.options import one_of
from hrchy_sc._result.cohort import Cohort
from hrchy_sc._result.features.collect import KINDS, as_table, available_kinds, collect
from hrchy_sc._result.patients import key_list
from hrchy_sc._result.result import Result


def features(
    adata: Data,
    *,
    kinds: str | Sequence[str] | None = None,
    level: str | None = None,
    clinical: pd.DataFrame | None = None,
    patient_key: str | None = None,
    key: str | None = None,
    table_key: str | None = None,
) -> pd.DataFrame:
    """Measure each patient's structures: their shares, the cell types in them, their contacts and their shapes.

    A patient's images are pooled. Lengths and areas are in the unit of the coordinates.

    ============== ================================================================================================
    Kind           Columns
    ============== ================================================================================================
    `"shares"`     `"CN1 share"` of the tissue, and `"CN1 share of TC1"`
    `"types"`      `"B frequency in CN1"` among its cells, and `"B density in CN1"` in cells per area
    `"contacts"`   `"CN1 contact with CN2"`: the `log2_ratio` of :func:`~hrchy_sc.tl.contacts`, at levels with three
                   structures or more
    `"shapes"`     `"TC1 instances"` in an image, their mean `"TC1 instance area"` and `"TC1 roundness"` (1 for a
                   disc), and at the top level `"B depth in TC1"`: those cells' mean distance to the border
    ============== ================================================================================================

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy` or :func:`~hrchy_sc.tl.align`.
    kinds
        Some of the kinds, by default all that the result has.
    level
        One level, by default all.
    clinical, patient_key
        As in :func:`~hrchy_sc.tl.stratify`.
    key
        The result in `uns`, if there are several.
    table_key
        The table of a SpatialData.

    Returns
    -------
    Patients × features. What a patient cannot have is NaN: the types in a structure or its contacts where it has fewer
    than ten cells (three spots), the size of instances that are not there, the depth of fewer than three cells.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_cells=2000, n_samples=3)
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2, library_key="sample")
    >>> list(hs.get.features(adata, kinds="shapes").columns[:3])
    ['TC1 instances', 'TC1 instance area', 'TC1 roundness']
    """
    result = Result.find(adata, table_key, key=key, level=level)
    kinds = available_kinds(result) if kinds is None else key_list(kinds)
    for kind in kinds:
        one_of(kind, KINDS, "kinds")
    if patient_key is None and result.param("library_key") is None:
        cohort = Cohort(result.samples().codes, pd.DataFrame(index=[WHOLE]), "patient")
    else:
        cohort = Cohort.read(result, [], clinical, patient_key)
    measured = collect(result, kinds, cohort, level)
    return as_table(measured, cohort).rename_axis("patient")
