"""`tl.differential_abundance`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hrchy_sc._input.container import Data
from hrchy_sc._messages import InputError, listing
from hrchy_sc._result.cohort import MOST_GROUPS, Cohort
from hrchy_sc._result.features.collect import Wanted, collect, only_shares
from hrchy_sc._result.features.feature import Feature
from hrchy_sc._result.features.own_types import OwnTypes, adjusted_for
from hrchy_sc._result.patients import complete_rows, key_list, with_reference
from hrchy_sc._result.result import Result
from hrchy_sc._result.write import keep_table
from hrchy_sc._stats.abundance import compare
from hrchy_sc._stats.design import is_continuous
from hrchy_sc._stats.fdr import benjamini_hochberg

_ABOUT = ("level", "relative_to", "structure", "parent", "kind", "cell_type")
# Fewer values than this, such as grades, are conditions and no scale.
_LEAST_NUMBERS = 6


def differential_abundance(
    adata: Data,
    *,
    condition_key: str,
    reference: str | None = None,
    features: Wanted = "shares",
    beyond_types: bool = False,
    covariates: str | Sequence[str] = (),
    paired: bool | None = None,
    clinical: pd.DataFrame | None = None,
    patient_key: str | None = None,
    level: str | None = None,
    table_key: str | None = None,
    key_added: str = "differential_abundance",
    copy: bool = False,
) -> pd.DataFrame:
    """Test whether the share of each structure, or any other feature, differs between conditions.

    Each patient is one observation: a patient's images in one condition are pooled. Each feature gets a linear model
    with a studentised permutation test, which holds for rare structures and unequal groups. Shares and frequencies
    enter as arcsin √share, densities and numbers as roots, and areas and depths as logarithms.

    A structure below the top is tested twice, as a share of the tissue and as a share of its parent.
    A TC that grows changes only the first; a changed mix of CNs inside it changes the second.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy` or :func:`~hrchy_sc.tl.align`.
    condition_key
        The column with the conditions. A number such as age, with over 20 values or mostly different ones, is tested as
        a trend, unless `reference` is given.
    reference
        The condition that the others are compared with, by default the first.
    features
        What to screen: kinds or columns of :func:`~hrchy_sc.get.features`, such as `"types"` or
        `["shares", "shapes"]`, or your own table of patients × features. A patient who lacks a feature is left out of
        its test.
    beyond_types
        Also test whether a feature says more than the abundance of its own cell types: the one that it is about, or up
        to three that mark its structure. This adds `own_types`, `p_beyond_types` and `fdr_beyond_types`.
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
    A row for each `feature` and `condition`, with what the feature is about (`level`, `structure`, `parent`, `kind`,
    `cell_type`, and for shares `relative_to`: `"tissue"` or `"parent"`), `reference`, `mean_reference`,
    `mean_condition`, `log2_fold_change` of those means, the adjusted `effect` on the model's scale with `ci_low` and
    `ci_high`, `p_value`, `fdr`, `n_reference`, `n_condition` and `n_left_out`. The FDR is over all rows or, for shares
    alone, within a level and `relative_to`. A trend's effect is for an increase of the number by 1. A test that the
    data cannot give is NaN. Also sets `uns[key_added]` for the plot.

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
    if condition_key in covariates:
        raise InputError(f"{condition_key!r} cannot be both the condition and a covariate.")
    cohort = Cohort.read(result, [condition_key, *covariates], clinical, patient_key, condition_key=condition_key)
    kept, paired = _cases_to_compare(cohort.values, paired)
    variables = cohort.values[kept].copy()
    variables[condition_key] = _condition(variables[condition_key], reference, paired)
    own_types = OwnTypes(result, cohort) if beyond_types else None
    screened = collect(result, features, cohort, level)

    tests = []
    for feature in screened:
        test = _test(feature, kept, variables, paired, len(screened))
        if own_types:
            abundance = own_types.of(feature)
            adjusted = _test(feature, kept, adjusted_for(variables, abundance[kept]), paired, len(screened))
            test["own_types"] = ", ".join(abundance.columns)
            test["p_beyond_types"] = adjusted["p_value"] if abundance.size else np.nan
        tests.append(test)
    table = pd.concat(tests, ignore_index=True)
    _add_fdr(table, by_level=only_shares(features))
    patients = _patient_values(screened, kept, variables[condition_key])
    keep_table(result, key_added, {"table": table, "patients": patients}, copy)
    return table


def _add_fdr(table: pd.DataFrame, by_level: bool) -> None:
    """Adjust the p-values over all rows, or within each level and `relative_to`."""
    families = table.groupby(["level", "relative_to"] if by_level else np.zeros(len(table)))
    fdr = families["p_value"].transform(benjamini_hochberg)
    table.insert(table.columns.get_loc("p_value") + 1, "fdr", fdr)
    if "p_beyond_types" in table:
        table["fdr_beyond_types"] = families["p_beyond_types"].transform(benjamini_hochberg)


def _cases_to_compare(values: pd.DataFrame, paired: bool | None) -> tuple[np.ndarray, bool]:
    """Return the mask of the cases that take part, and whether they are compared within patients."""
    kept = complete_rows(values)
    patients = values.index
    kept_patients = patients[kept]
    repeated = patients.isin(kept_patients[kept_patients.duplicated()])
    several = listing(patients[repeated].unique(), 3)
    if paired and not repeated.any():
        raise InputError(
            "`paired=True` needs patients that are seen in several conditions. Name them with `patient_key=`."
        )
    if not repeated.any():
        return kept, False
    if paired is False:
        raise InputError(f"{several} occur in several conditions. Keep one condition of each, or pass `paired=True`.")
    unpaired = kept & ~repeated
    if paired is None and patients[repeated].nunique() < unpaired.sum():
        raise InputError(
            f"{several} occur in several conditions, and most patients in one. Keep one condition of each patient, or "
            "pass `paired=True` to compare only those that have several."
        )
    # Treated as a missing value, so that `complete_rows` logs who is left out.
    second_condition = pd.DataFrame({"a second condition": np.where(unpaired, np.nan, 1)})
    return kept & complete_rows(second_condition), True


def _condition(values: pd.Series, reference: str | None, paired: bool) -> pd.Series:
    """Return the condition as a number, or as categories with the reference first."""
    distinct = values.nunique()
    many = distinct > MOST_GROUPS or (distinct >= _LEAST_NUMBERS and distinct > len(values) / 2)
    if is_continuous(values) and many and reference is None and not paired:
        return values
    if not 2 <= distinct <= MOST_GROUPS:
        raise InputError(f"`condition_key` needs 2 to {MOST_GROUPS} conditions, and there are {distinct}.")
    return with_reference(values, reference)


def _test(feature: Feature, kept: np.ndarray, variables: pd.DataFrame, paired: bool, n_tests: int) -> pd.DataFrame:
    """Return a row for each condition but the reference, or one for a trend."""
    measured = ~np.isnan(feature.values[kept])
    variables = variables[measured]
    pairs = variables.index.to_numpy() if paired else None
    test = compare(feature.stabilised()[kept][measured], variables, pairs, n_tests)

    condition = variables.iloc[:, 0]
    if is_continuous(condition):
        reference = ""
        mean = np.full(2, np.nan)
        size = np.array([0, len(condition)])
    else:
        reference = condition.cat.categories[0]
        by_condition = pd.Series(feature.values[kept][measured]).groupby(condition.array, observed=False)
        mean = by_condition.mean().to_numpy()
        size = by_condition.size().to_numpy()
    with np.errstate(divide="ignore", invalid="ignore"):
        change = np.nan if feature.scale == "plain" else np.log2(mean[1:] / mean[0])
    return pd.DataFrame(
        {
            "feature": feature.name,
            **{name: getattr(feature, name) for name in _ABOUT},
            "condition": test.index,
            "reference": reference,
            "mean_reference": mean[0],
            "mean_condition": mean[1:],
            "log2_fold_change": change,
            **{name: test[name].to_numpy() for name in test},
            "n_reference": size[0],
            "n_condition": size[1:],
            "n_left_out": len(kept) - len(condition),
        }
    )


def _patient_values(screened: list[Feature], kept: np.ndarray, condition: pd.Series) -> pd.DataFrame:
    """Return each case's value of each feature, for the plot."""
    feature, case = np.indices((len(screened), len(condition))).reshape(2, -1)
    return pd.DataFrame(
        {
            "feature": pd.Categorical.from_codes(feature, [each.name for each in screened]),
            "patient": pd.Categorical(condition.index)[case],
            "condition": condition.iloc[case].reset_index(drop=True),
            "value": np.concatenate([each.values[kept] for each in screened]),
        }
    )
