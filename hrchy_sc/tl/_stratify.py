"""`tl.stratify`."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd

from hrchy_sc._input.container import Data
from hrchy_sc._input.options import one_of, whole_number
from hrchy_sc._messages import InputError
from hrchy_sc._result.patients import read_patients
from hrchy_sc._result.result import Result
from hrchy_sc._result.sample_sheet import with_sample_sheet
from hrchy_sc._result.shares import MIN_FRACTION, shares, wide
from hrchy_sc._result.write import keep_table
from hrchy_sc._stats.ward import ward_groups


def stratify(
    adata: Data,
    *,
    level: str = "TC",
    n_groups: int = 2,
    by: Literal["fraction", "present"] = "fraction",
    split: Mapping[str, str] | None = None,
    min_fraction: float = MIN_FRACTION,
    clinical: pd.DataFrame | None = None,
    patient_key: str | None = None,
    table_key: str | None = None,
    key_added: str = "patient_group",
    copy: bool = False,
) -> pd.DataFrame:
    """Group patients by their structures, with Ward clustering.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy` or :func:`~hrchy_sc.tl.align`.
    level
        The level whose structures describe a patient.
    n_groups
        The number of groups. They are numbered by falling size.
    by
        Describe a patient by each structure's share of the cells, or by whether it is present.
    split
        Split groups again by the presence of a structure of any level, as in `{"group1": "CN3"}`.
    min_fraction
        The share of a patient's cells from which a structure counts as present.
    clinical
        A sheet of samples with a column of their patients, if `obs` has none.
    patient_key
        The column of `obs` that names the patients. By default it is a column called patient, donor or the like, if
        that groups the samples, and otherwise the samples.
    table_key
        The table of a SpatialData.
    key_added
        The key in `obs` and in `uns`.
    copy
        Only return the table.

    Returns
    -------
    A row for each `patient`, with its `group`. Also sets `obs[key_added]`, and `uns[key_added]` for the plot.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_cells=1500, n_samples=8, variation=0.5)
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2, library_key="sample")
    >>> list(hs.tl.stratify(adata)["group"].cat.categories)
    ['group1', 'group2']
    """
    result = Result.find(adata, table_key, level=level)
    one_of(by, ("fraction", "present"), "by")
    cohort, _, patient_key = with_sample_sheet(result, clinical, patient_key, [])
    _, patients = read_patients(cohort, patient_key)
    if whole_number(n_groups, "n_groups") > len(patients.categories):
        raise InputError(f"{len(patients.categories)} patients cannot form {n_groups} groups.")
    values = wide(shares(result, level, patients, min_fraction), by)
    found = ward_groups(values.to_numpy(), n_groups)
    rank = np.argsort(np.argsort(-np.bincount(found), kind="stable"))
    order = [f"group{i + 1}" for i in range(len(rank))]
    names = np.array(order, object)[rank[found]]
    for group, structure in (split or {}).items():
        one_of(group, order, "split")
        present = wide(shares(result, result.level_of(structure, None), patients, min_fraction), "present")[structure]
        halves = [f"{group} without {structure}", f"{group} with {structure}"]
        names = np.where(names == group, np.array(halves, object)[present.astype(int)], names)
        order[order.index(group) : order.index(group) + 1] = halves

    groups = pd.Categorical(names, order).remove_unused_categories()
    table = pd.DataFrame({"patient": patients.categories, "group": groups})
    stored = {"table": table, "values": values.to_numpy(), "structures": values.columns.to_numpy(object), "by": by}
    keep_table(result, key_added, stored, copy, obs={key_added: groups[patients.codes]})
    return table
