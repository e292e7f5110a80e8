"""`tl.survival`."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from hrchy_sc._input.container import Data
from hrchy_sc._input.options import one_of
from hrchy_sc._messages import InputError, listing
from hrchy_sc._result.patients import clinical_values, complete_rows, key_list, read_patients, with_reference
from hrchy_sc._result.result import Result
from hrchy_sc._result.sample_sheet import with_sample_sheet
from hrchy_sc._result.shares import MIN_FRACTION, shares, wide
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
    """Compare the survival of groups of patients, or screen each structure of a level.

    Cox regression, with Efron's method for ties, gives hazard ratios adjusted for the covariates. The log-rank test
    compares the groups without adjustment. In a screen, both p-values of a structure come from permutations, since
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
        structure gets a model of its own.
    reference
        The group that the others are compared with, by default the first.
    level
        The level to screen, by default the finest.
    by
        Screen a structure by its share of the cells, or by its presence. The hazard ratio of a share is for one
        standard deviation, and its log-rank test splits the patients at the median.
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
    keys = [time_key, event_key, *covariates, *([] if groupby is None else [groupby])]
    if len(set(keys)) < len(keys):
        raise InputError(f"Each column can have one role in a model, and one of {listing(keys)} has two.")
    cohort, clinical, patient_key = with_sample_sheet(result, clinical, patient_key, keys)
    patient_key, patients = read_patients(cohort, patient_key)
    values = clinical_values(
        cohort, keys, patient_key, patients, clinical, patients.codes, numbers=[time_key, event_key]
    )
    complete = complete_rows(values)
    values = values[complete]
    time, event = _outcome(values[time_key], values[event_key])

    if groupby is not None:
        groups = with_reference(values[groupby], reference)
        if not 2 <= groups.nunique() <= 20:
            raise InputError(f"`groupby` needs 2 to 20 groups, and {groupby!r} has {groups.nunique()}.")
        tested = {groupby: (groups, groups, f"{{}} vs {groups.cat.categories[0]}")}
    else:
        of_structures = wide(shares(result, level or result.levels[0], patients, min_fraction), by)[complete]
        tested = {name: _screened(share, by) for name, share in of_structures.items()}

    models, curves = [], []
    for name, (variable, groups, label) in tested.items():
        # The tested variable is column 0, a name that no covariate can have.
        model = cox(time, event, pd.DataFrame({0: variable} | {key: values[key] for key in covariates}))
        own = (model["variable"] == 0).to_numpy()
        terms = [
            label.replace("{}", category, 1) if is_own else f"{column}: {category}" if category else column
            for is_own, column, category in zip(own, model.pop("variable"), model.pop("category"), strict=True)
        ]
        logrank = np.where(own, log_rank(time, event, groups.cat.codes.to_numpy()), np.nan)
        if groupby is None:
            # The estimates say where a test can be made at all.
            adjusted = permutation_p(time, event, variable.to_numpy(float), values[covariates])
            plain = permutation_p(time, event, groups.cat.codes.to_numpy(float), values[[]])
            model.loc[own & model["p_value"].notna(), "p_value"] = adjusted
            logrank = np.where(np.isnan(logrank), np.nan, plain)
        heading = pd.DataFrame({"model": name, "term": terms, "covariate": ~own})
        models.append(pd.concat([heading, model], axis=1).assign(fdr=np.nan, logrank_p=logrank))
        patient_rows = {"model": name, "patient": values.index, "group": groups.astype(str).to_numpy()}
        curves.append(pd.DataFrame(patient_rows).assign(time=time, event=event).iloc[groups.argsort(kind="stable")])

    table = pd.concat(models, ignore_index=True)
    table["fdr"] = benjamini_hochberg(table["p_value"].mask(table["covariate"]))
    table["logrank_fdr"] = benjamini_hochberg(table["logrank_p"])
    table = table.assign(n_patients=len(values), n_events=int(event.sum()), n_left_out=int((~complete).sum()))
    stored = {"table": table, "patients": pd.concat(curves, ignore_index=True), "time_key": time_key}
    keep_table(result, key_added, stored, copy)
    return table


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


def _screened(share: pd.Series, by: str) -> tuple[pd.Series, pd.Series, str]:
    """Return a structure's variable for the Cox model, its groups for the log-rank test, and its term."""
    if by == "present":
        variable, above, names, term = share, share > 0, ["absent", "present"], f"{share.name} present"
    else:
        variable, above, names = share / (share.std() or 1), share > share.median(), ["low", "high"]
        term = f"{share.name} (per SD)"
    return variable, pd.Series(pd.Categorical.from_codes(above.astype(int), names), index=share.index), term
