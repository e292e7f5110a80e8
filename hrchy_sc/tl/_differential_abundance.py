"""`tl.differential_abundance`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hrchy_sc._input.container import Data
from hrchy_sc._input.names import as_labels
from hrchy_sc._messages import InputError, listing
from hrchy_sc._result.patients import clinical_values, complete_rows, key_list, read_patients, with_reference
from hrchy_sc._result.result import Result
from hrchy_sc._result.sample_sheet import with_sample_sheet
from hrchy_sc._result.shares import shares, wide
from hrchy_sc._result.write import keep_table
from hrchy_sc._stats.abundance import compare_shares
from hrchy_sc._stats.fdr import benjamini_hochberg


def differential_abundance(
    adata: Data,
    *,
    condition_key: str,
    reference: str | None = None,
    covariates: str | Sequence[str] = (),
    paired: bool | None = None,
    clinical: pd.DataFrame | None = None,
    patient_key: str | None = None,
    level: str | None = None,
    table_key: str | None = None,
    key_added: str = "differential_abundance",
    copy: bool = False,
) -> pd.DataFrame:
    """Test whether structures take up more or less of the tissue in one condition than in another.

    The patient is the unit: a patient's images in one condition are pooled. Each structure gets a linear model of
    arcsin √share, with a studentised permutation test, which holds for rare structures and unequal groups.

    A structure below the top is tested twice, as a share of the tissue and as a share of its parent.
    A TC that grows changes only the first; a changed mix of CNs inside it changes the second.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy` or :func:`~hrchy_sc.tl.align`.
    condition_key
        The column with the conditions.
    reference
        The condition that the others are compared with, by default the first.
    covariates
        Columns to adjust for. Numbers enter as numbers, anything else as categories.
    paired
        Compare within patients. By default this is done if most patients are seen in several conditions, and the
        others are then left out.
    clinical, patient_key
        As in :func:`~hrchy_sc.tl.survival`.
    level
        Test only this level.
    table_key
        The table of a SpatialData.
    key_added
        The key in `uns`.
    copy
        Only return the table.

    Returns
    -------
    A row for each `level`, `relative_to` (`"tissue"` or `"parent"`), `structure` and `condition`, with `parent`,
    `reference`, `mean_reference`, `mean_condition`, `log2_fold_change` of those means, the adjusted `effect` on the
    arcsine scale with `ci_low` and `ci_high`, `p_value`, `fdr` (within a level and `relative_to`), `n_reference`,
    `n_condition` and `n_left_out`. A test that the data cannot give is NaN. Also sets `uns[key_added]` for the plot.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_cells=1000, n_samples=8, variation=0.3)
    >>> adata.obs["arm"] = np.where(adata.obs["sample"].cat.codes < 4, "control", "treated")
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2, library_key="sample")
    >>> len(hs.tl.differential_abundance(adata, condition_key="arm", reference="control"))
    14
    """
    result = Result.find(adata, table_key, level=level)
    covariates = key_list(covariates)
    cohort, clinical, patient_key = with_sample_sheet(result, clinical, patient_key, [condition_key, *covariates])
    patient_key, patients = read_patients(cohort, patient_key)
    if condition_key in covariates:
        raise InputError(f"{condition_key!r} cannot be both the condition and a covariate.")
    units = patients.codes.astype(np.int64)
    if condition_key in cohort.adata.obs and (clinical is None or condition_key not in clinical):
        of_cells = as_labels(cohort.adata.obs[condition_key])
        units = np.unique(units * (len(of_cells.categories) + 1) + of_cells.codes + 1, return_inverse=True)[1]
    values = clinical_values(cohort, [condition_key, *covariates], patient_key, patients, clinical, units)
    kept = complete_rows(values)
    repeated = values.index.isin(values.index[kept][values.index[kept].duplicated()])
    several = listing(values.index[repeated].unique(), 3)
    if paired is not None and paired != repeated.any():
        raise InputError(
            "`paired=True` needs patients that are seen in several conditions. Name them with `patient_key=`."
            if paired
            else f"{several} occur in several conditions. Keep one condition of each, or pass `paired=True`."
        )
    if paired is None and 0 < values.index[repeated].nunique() < (kept & ~repeated).sum():
        raise InputError(
            f"{several} occur in several conditions, and most patients in one. Keep one condition of each patient, or "
            "pass `paired=True` to compare only those that have several."
        )
    if paired := bool(repeated.any()):
        kept &= complete_rows(pd.DataFrame({"a second condition": np.where(repeated | ~kept, 1, np.nan)}))
    values = values[kept].assign(**{condition_key: lambda t: with_reference(t[condition_key], reference)})
    if not 2 <= values[condition_key].nunique() <= 20:
        raise InputError(f"`condition_key` needs 2 to 20 conditions, and there are {values[condition_key].nunique()}.")

    tests, dots = [], []
    for name in [level] if level else reversed(result.levels):
        counted, parents = shares(result, name, pd.Categorical(units)), result.parents(name)
        bases = {"tissue": "fraction"} | ({"parent": "fraction_of_parent"} if result.parent_level(name) else {})
        for relative_to, column in bases.items():
            for structure, share in wide(counted, column)[kept].items():
                heading = {
                    "level": name,
                    "relative_to": relative_to,
                    "structure": structure,
                    "parent": parents[structure],
                }
                tests.append(_test(share.to_numpy(), values, bool(paired), heading, len(kept)))
                of_units = {
                    "patient": values.index,
                    "condition": values[condition_key].array,
                    "share": share.to_numpy(),
                }
                dots.append(pd.DataFrame(heading | of_units))
    table = pd.concat(tests, ignore_index=True)
    fdr = table.groupby(["level", "relative_to"])["p_value"].transform(benjamini_hochberg)
    table.insert(list(table).index("p_value") + 1, "fdr", fdr)
    keep_table(result, key_added, {"table": table, "patients": pd.concat(dots, ignore_index=True)}, copy)
    return table


def _test(
    share: np.ndarray, values: pd.DataFrame, paired: bool, heading: dict[str, object], units: int
) -> pd.DataFrame:
    """Return a row for each condition but the reference. Patients without the structure's parent have no share."""
    share, values = share[~np.isnan(share)], values[~np.isnan(share)]
    test = compare_shares(share, values, values.index.to_numpy() if paired else None)
    groups = pd.Series(share).groupby(values.iloc[:, 0].array, observed=False)
    mean, size = groups.mean().to_numpy(), groups.size().to_numpy()
    with np.errstate(divide="ignore", invalid="ignore"):
        means = {"mean_reference": mean[0], "mean_condition": mean[1:], "log2_fold_change": np.log2(mean[1:] / mean[0])}
    names = {"condition": test.index, "reference": values.iloc[:, 0].cat.categories[0]}
    sizes = {"n_reference": size[0], "n_condition": size[1:], "n_left_out": units - len(share)}
    return pd.DataFrame(heading | names | means | {name: test[name].to_numpy() for name in test} | sizes)
