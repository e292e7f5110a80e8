"""`tl.contacts`."""

import pandas as pd

from hrchy_sc._input.container import Data
from hrchy_sc._input.names import complete_labels
from hrchy_sc._result.contacts import Contacts
from hrchy_sc._result.features.geometry import Geometry
from hrchy_sc._result.result import Result
from hrchy_sc._result.write import keep_table


def contacts(
    adata: Data,
    *,
    level: str = "CN",
    patient_key: str | None = None,
    table_key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> pd.DataFrame:
    """Measure how much each pair of structures touches in each sample, against what their sizes would give.

    The border runs halfway between cells, and the tissue's edge and its holes are none. The expected length is the
    sample's whole border, shared out among the pairs by the product of their numbers of cells. To compare conditions,
    pass `features="contacts"` to :func:`~hrchy_sc.tl.differential_abundance`.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy` or :func:`~hrchy_sc.tl.align`.
    level
        The level's column in `obs`.
    patient_key
        A column of `obs` by which to pool samples.
    table_key
        The table of a SpatialData.
    key_added
        The key in `uns` for the table, by default `"<level>_contacts"`.
    copy
        Only return the table.

    Returns
    -------
    A row for each `sample` (or `patient`), `structure` and `other`, in both orders, where both have ten cells (three
    spots). It has `parent`, `other_parent`, `same_parent`, the `length` and the `expected` length in the unit of the
    coordinates, their `log2_ratio` (with one cell's width added to both), and the other's `share_of_border` of the
    structure. Also sets `uns[key_added]`.

    Examples
    --------
    >>> adata = hs.datasets.simulate(shape="layers")
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> int((hs.tl.contacts(adata)["log2_ratio"] > 0).sum()) // 2
    5
    """
    result = Result.find(adata, table_key, level=level)
    result.require_shared()
    cases = result.samples() if patient_key is None else complete_labels(result.adata, patient_key, "patient_key")
    geometry = Geometry.measure(result, cases.codes, ["contacts"], [level])
    measured = Contacts.of(result, level, geometry)
    table = measured.table(result.parents(level), cases.categories)
    table = table.rename(columns={"case": "sample" if patient_key is None else "patient"})
    keep_table(result, key_added or f"{level}_contacts", table, copy)
    return table
