"""`tl.stratify`."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd

from hrchy_sc._input.container import Data
from hrchy_sc._input.options import one_of, whole_number
from hrchy_sc._messages import InputError, logger
from hrchy_sc._result.cohort import Cohort
from hrchy_sc._result.features.collect import KINDS, Wanted, as_table, collect, only_shares, structure_shares
from hrchy_sc._result.features.feature import Feature
from hrchy_sc._result.patients import key_list
from hrchy_sc._result.result import Result
from hrchy_sc._result.shares import MIN_FRACTION
from hrchy_sc._result.write import keep_table
from hrchy_sc._stats.ward import ward_groups


def stratify(
    adata: Data,
    *,
    level: str = "TC",
    n_groups: int = 2,
    features: Wanted = "shares",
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
    features
        What describes a patient: kinds or columns of :func:`~hrchy_sc.get.features`, or your own table of patients ×
        features. Anything but shares alone is standardised, and a missing value counts as the average.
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
    if by == "present" and not only_shares(features):
        raise InputError("`by='present'` is for shares alone.")
    cohort = Cohort.read(result, [], clinical, patient_key)
    if whole_number(n_groups, "n_groups") > len(cohort):
        raise InputError(f"{len(cohort)} patients cannot form {n_groups} groups.")
    if only_shares(features):
        values = as_table(structure_shares(result, level, cohort, by, min_fraction), cohort)
    else:
        # Features that are asked for by name may be of any level.
        by_name = not isinstance(features, pd.DataFrame) and any(name not in KINDS for name in key_list(features))
        values = _standardised(collect(result, features, cohort, None if by_name else level))

    groups = _named_by_size(ward_groups(values.to_numpy(), n_groups))
    for group, structure in (split or {}).items():
        one_of(group, list(groups.categories), "split")
        presence = structure_shares(result, result.level_of(structure, None), cohort, "present", min_fraction)
        present = as_table(presence, cohort)[structure].to_numpy(bool)
        groups = _split(groups, group, structure, present)
    groups = groups.remove_unused_categories()

    table = pd.DataFrame({"patient": cohort.values.index, "group": groups})
    stored = {
        "table": table,
        "values": values.to_numpy(),
        "structures": values.columns.to_numpy(object),
        "by": by if only_shares(features) else "features",
    }
    keep_table(result, key_added, stored, copy, obs={key_added: groups[cohort.case]})
    return table


def _named_by_size(codes: np.ndarray) -> pd.Categorical:
    largest_first = np.argsort(-np.bincount(codes), kind="stable")
    rank = np.argsort(largest_first)
    return pd.Categorical.from_codes(rank[codes], [f"group{i + 1}" for i in range(len(rank))])


def _split(groups: pd.Categorical, group: str, structure: str, present: np.ndarray) -> pd.Categorical:
    """Replace one group by its patients without the structure and those with it."""
    absent_name = f"{group} without {structure}"
    present_name = f"{group} with {structure}"
    names = np.array(groups, object)
    in_group = names == group
    names[in_group & ~present] = absent_name
    names[in_group & present] = present_name
    categories = list(groups.categories)
    position = categories.index(group)
    categories[position : position + 1] = [absent_name, present_name]
    return pd.Categorical(names, categories)


def _standardised(features: list[Feature]) -> pd.DataFrame:
    """Return patients × the features that vary and that most patients have, in standard deviations."""
    values = pd.DataFrame({feature.name: feature.stabilised() for feature in features})
    usable = (values.notna().mean() >= 0.5) & (values.std() > 1e-12)
    if not usable.any():
        raise InputError("No feature differs between the patients and is known for half of them.")
    if not usable.all():
        logger.info(f"{(~usable).sum()} of {len(usable)} features are constant or mostly missing, and are left out.")
    values = values.loc[:, usable]
    return ((values - values.mean()) / values.std()).fillna(0)
