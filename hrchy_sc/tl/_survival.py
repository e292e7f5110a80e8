"""`tl.survival`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from hrchy_sc._input.container import Data
from hrchy_sc._input.options import one_of
from hrchy_sc._messages import InputError, listing
from hrchy_sc._result.cohort import MOST_GROUPS, Cohort
from hrchy_sc._result.features.collect import Wanted, collect, only_shares, structure_shares
from hrchy_sc._result.features.feature import Feature
from hrchy_sc._result.features.own_types import OwnTypes, adjusted_for
from hrchy_sc._result.patients import complete_rows, key_list, with_reference
from hrchy_sc._result.result import Result
from hrchy_sc._result.shares import MIN_FRACTION
from hrchy_sc._result.write import keep_table
from hrchy_sc._stats.design import is_continuous
from hrchy_sc._stats.fdr import benjamini_hochberg
from hrchy_sc._stats.survival import cox, log_rank, permutation_p


def survival(
    adata: Data,
    *,
    time_key: str,
    event_key: str,
    groupby: str | None = None,
    reference: str | None = None,
    features: Wanted = "shares",
    beyond_types: bool = False,
    level: str | None = None,
    by: Literal["fraction", "present"] = "fraction",
    min_fraction: float = MIN_FRACTION,
    covariates: str | Sequence[str] = (),
    clinical: pd.DataFrame | None = None,
    patient_key: str | None = None,
    table_key: str | None = None,
    key_added: str = "survival",
    copy: bool = False,
) -> pd.DataFrame:
    """Compare the survival of groups of patients, or screen structures or their features.

    Cox regression, with Efron's method for ties, gives hazard ratios adjusted for the covariates. The log-rank test
    compares the groups without adjustment. In a screen, both p-values of a feature come from permutations, since
    a few patients may hold most of it.

    A value that the data cannot give, as for a group without deaths, is NaN.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy` or :func:`~hrchy_sc.tl.align`.
    time_key, event_key
        The follow-up time, and 1 for an event or 0 for a censored patient.
    groupby
        The column with the groups, such as `"patient_group"` from :func:`~hrchy_sc.tl.stratify`. Without it, each
        feature gets a model of its own.
    reference
        The group that the others are compared with, by default the first.
    features
        What to screen: kinds or columns of :func:`~hrchy_sc.get.features`, such as `"types"` or
        `["shares", "shapes"]`, or your own table of patients × features. A patient who lacks a feature is left out of
        its test.
    beyond_types
        Also test whether a feature says more than the abundance of its own cell types: the one that it is about, or up
        to three that mark its structure. This adds `own_types`, `p_beyond_types` and `fdr_beyond_types`.
    level
        The level to screen, by default the finest for shares alone, and all for other features.
    by
        Screen a structure by its share of the cells, or by its presence. The hazard ratio of a number is for one
        standard deviation (of the logarithm of an area or a depth, and of the root of a density or a count), and its
        log-rank test splits the patients at the median.
    min_fraction
        The share of a patient's cells from which a structure counts as present.
    covariates
        Columns to adjust for. Numbers enter as numbers, anything else as categories.
    clinical
        A table of patients, named in its index or in a column `patient_key`, or a sheet of samples with a column of
        their patients. Columns that it lacks come from `obs`.
    patient_key
        As in :func:`~hrchy_sc.tl.stratify`.
    table_key
        The table of a SpatialData.
    key_added
        The key in `uns`.
    copy
        Only return the table.

    Returns
    -------
    A row for each `term` of each `model`, with `covariate` (whether the term is one), `hazard_ratio`, `ci_low`,
    `ci_high` (95%), `p_value`, `fdr`, `logrank_p`, `logrank_fdr`, `n_patients`, `n_events` and `n_left_out` (patients
    with a missing value). Also sets `uns[key_added]` for the plots.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_cells=1000, n_samples=12, variation=0.5)
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2, library_key="sample")
    >>> clinical = pd.DataFrame({"months": range(1, 13), "died": 1}, index=adata.obs["sample"].cat.categories)
    >>> len(hs.tl.survival(adata, time_key="months", event_key="died", clinical=clinical))
    6
    """
    result = Result.find(adata, table_key, level=level)
    one_of(by, ("fraction", "present"), "by")
    covariates = key_list(covariates)
    keys = [time_key, event_key, *covariates]
    if groupby is not None:
        keys.append(groupby)
    if len(set(keys)) < len(keys):
        raise InputError(f"Each column can have one role in a model, and one of {listing(keys)} has two.")
    if groupby is not None and (beyond_types or not only_shares(features)):
        raise InputError("`features` and `beyond_types` belong to a screen. Leave `groupby` out.")
    if by == "present" and not only_shares(features):
        raise InputError("`by='present'` is for shares alone.")
    cohort = Cohort.read(result, keys, clinical, patient_key, numbers=[time_key, event_key])
    complete = complete_rows(cohort.values)
    values = cohort.values[complete]
    time, event = _outcome(values[time_key], values[event_key])
    patients = _Patients(time, event, values[covariates])

    if groupby is not None:
        models = [_compare_groups(patients, with_reference(values[groupby], reference))]
    else:
        own_types = OwnTypes(result, cohort) if beyond_types else None
        if only_shares(features):
            screened = structure_shares(result, level or result.levels[0], cohort, by, min_fraction)
        else:
            screened = collect(result, features, cohort, level)
        models = [_screen(feature, by, patients, complete, own_types, len(screened)) for feature in screened]

    table = pd.concat([terms for terms, _ in models], ignore_index=True)
    curves = pd.concat([rows for _, rows in models], ignore_index=True)
    table["fdr"] = benjamini_hochberg(table["p_value"].mask(table["covariate"]))
    table["logrank_fdr"] = benjamini_hochberg(table["logrank_p"])
    table["n_left_out"] = len(cohort) - table["n_patients"]
    if beyond_types:
        table["fdr_beyond_types"] = benjamini_hochberg(table["p_beyond_types"])
    stored = {"table": table, "patients": curves, "time_key": time_key}
    keep_table(result, key_added, stored, copy)
    return table


@dataclass(frozen=True)
class _Patients:
    """Those in one model."""

    time: np.ndarray
    event: np.ndarray
    covariates: pd.DataFrame

    def take(self, mask: np.ndarray) -> Self:
        return type(self)(self.time[mask], self.event[mask], self.covariates[mask])

    def model(self, name: str, variable: pd.Series, groups: pd.Series, term: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return a row for each term of Cox's model, and one for each patient of the curves."""
        # The tested variable is column 0, a name that no covariate can have.
        variables = pd.DataFrame({0: variable, **dict(self.covariates.items())})
        estimates = cox(self.time, self.event, variables)
        variable_names = estimates.pop("variable")
        categories = estimates.pop("category")
        tested = (variable_names == 0).to_numpy()

        terms = variable_names.astype(str)
        terms = terms.mask(categories != "", terms + ": " + categories)
        terms = terms.mask(tested, categories + term)
        heading = pd.DataFrame({"model": name, "term": terms, "covariate": ~tested})
        logrank = log_rank(self.time, self.event, groups.cat.codes.to_numpy())
        # The FDRs and `n_left_out` only hold their places here: they are filled in once all models are known.
        table = pd.concat([heading, estimates], axis=1).assign(
            fdr=np.nan,
            logrank_p=np.where(tested, logrank, np.nan),
            logrank_fdr=np.nan,
            n_patients=len(self.time),
            n_events=int(self.event.sum()),
            n_left_out=0,
        )
        curves = pd.DataFrame({"model": name, "patient": groups.index, "group": groups.astype(str).to_numpy()})
        curves = curves.assign(time=self.time, event=self.event)
        return table, curves.iloc[groups.argsort(kind="stable")]


def _compare_groups(patients: _Patients, groups: pd.Series) -> tuple[pd.DataFrame, pd.DataFrame]:
    if not 2 <= groups.nunique() <= MOST_GROUPS:
        raise InputError(f"`groupby` needs 2 to {MOST_GROUPS} groups, and {groups.name!r} has {groups.nunique()}.")
    return patients.model(str(groups.name), groups, groups, f" vs {groups.cat.categories[0]}")


def _screen(
    feature: Feature, by: str, patients: _Patients, complete: np.ndarray, own_types: OwnTypes | None, n_tests: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Model one feature, on the patients who have it."""
    all_values = feature.values if feature.scale == "share" else feature.stabilised()
    values = all_values[complete]
    measured = ~np.isnan(values)
    patients = patients.take(measured)
    variable = pd.Series(values[measured], patients.covariates.index)
    if by == "present":
        above = variable > 0
        names = ["absent", "present"]
        term = f"{feature.name} present"
    else:
        above = variable > variable.median()
        names = ["low", "high"]
        term = f"{feature.name} (per SD)"
        if variable.nunique() > 1:
            variable = variable / variable.std()
    groups = pd.Series(pd.Categorical.from_codes(above.astype(int), names), variable.index)
    table, curves = patients.model(feature.name, variable, groups, term)

    def permute(values: pd.Series, covariates: pd.DataFrame) -> float:
        return permutation_p(patients.time, patients.event, values.to_numpy(float), covariates, n_tests)

    # The feature is the first row, and its estimates say whether a test can be made at all.
    estimable = not np.isnan(table.loc[0, "p_value"])
    if estimable:
        table.loc[0, "p_value"] = permute(variable, patients.covariates)
    if not np.isnan(table.loc[0, "logrank_p"]):
        no_covariates = patients.covariates[[]]
        table.loc[0, "logrank_p"] = permute(above, no_covariates)
    if own_types:
        abundance = own_types.of(feature)[complete][measured]
        table = table.assign(own_types=", ".join(abundance.columns), p_beyond_types=np.nan)
        if estimable and abundance.size:
            table.loc[0, "p_beyond_types"] = permute(variable, adjusted_for(patients.covariates, abundance))
    return table, curves


def _outcome(time: pd.Series, event: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    if not is_continuous(time) or (time < 0).any():
        raise InputError(
            f"`time_key` needs numbers of at least 0, and {time.name!r} has {listing(np.unique(time), 4)}."
        )
    if not is_continuous(event) or not event.isin([0, 1]).all():
        raise InputError(
            f"`event_key` needs 1 for an event and 0 for a censored patient, and {event.name!r} has "
            f"{listing(event.unique(), 4)}."
        )
    return time.to_numpy(), event.to_numpy(bool)
