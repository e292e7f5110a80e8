"""Patients: their cells, and their clinical data from `obs` or from a table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hrchy_sc._input.layout import PATIENTS
from hrchy_sc._input.names import as_labels, as_text, complete_labels, is_called
from hrchy_sc._messages import InputError, listing, logger

from .result import Result


def patient_column(result: Result, patient_key: str | None, quiet: bool = False) -> str:
    """Return the column that names the patients. By default each sample is a patient."""
    if patient_key is not None:
        return patient_key
    library_key = result.param("library_key")
    if library_key is None:
        raise InputError("The fit had no samples, so the patients are unknown. Pass `patient_key=`.")
    samples = result.samples()
    for key, values in result.adata.obs.items():
        if is_called(key, PATIENTS) and _groups_samples(values, samples):
            if not quiet:
                logger.info(f"`obs[{key!r}]` groups the samples, so it names the patients. `patient_key=` overrides.")
            return key
    if not quiet and not is_called(library_key, PATIENTS):
        logger.info(f"Each {library_key!r} counts as a patient. If patients have several, pass `patient_key=`.")
    return library_key


def _groups_samples(values: pd.Series, samples: pd.Categorical) -> bool:
    """Say whether each sample has one value, and some samples share theirs."""
    pairs = pd.DataFrame({"sample": samples.codes, "value": as_labels(values).codes}).drop_duplicates()
    return pairs["sample"].is_unique and not pairs["value"].is_unique


def patients_in(result: Result, patient_key: str | None, quiet: bool = False) -> tuple[str, pd.Categorical]:
    """Return the column that names the patients, and each cell's patient.

    A sample's name may mean another sample in each of several joined results. A patient's name means one patient.
    """
    key = patient_column(result, patient_key, quiet)
    if patient_key is None and key == result.param("library_key") and not is_called(key, PATIENTS):
        return key, result.samples()
    return key, complete_labels(result.adata, key, "patient_key")


def patient_codes(result: Result, patient_key: str | None) -> np.ndarray:
    """Return the number of each cell's patient. One tissue is one patient."""
    if patient_key is None and result.param("library_key") is None:
        return np.zeros(result.adata.n_obs, int)
    _, patients = patients_in(result, patient_key, quiet=True)
    return patients.codes


def read_patients(result: Result, patient_key: str | None) -> tuple[str, pd.Categorical]:
    """Return what `patients_in` does, for a tool that compares the patients and so needs shared structures."""
    result.require_shared()
    return patients_in(result, patient_key)


def clinical_values(
    result: Result,
    keys: Sequence[str],
    patient_key: str,
    of_cells: pd.Categorical,
    clinical: pd.DataFrame | None,
    cases: np.ndarray,
    numbers: Sequence[str] = (),
) -> pd.DataFrame:
    """Return a row for each case (a patient's cells, or some of them), with numbers as floats and text as categories.

    A column comes from `clinical` if it is there, and otherwise from `obs`, where it must be the same within a case.
    Categories of numbers stay categories, unless they are among `numbers` or most cases have their own.
    """
    obs = result.adata.obs
    _, first_cells = np.unique(cases, return_index=True)
    patients = pd.Index(list(of_cells[first_cells]))
    table = None
    if clinical is not None and keys:
        table = by_patient(clinical, patient_key, patients, "clinical")
    columns = {}
    for key in keys:
        if table is not None and key in table:
            values = table[key]
        elif key in obs:
            codes, _ = pd.factorize(obs[key])
            differs = codes != codes[first_cells][cases]
            if differs.any():
                raise InputError(
                    f"`obs[{key!r}]` differs among the cells of {listing(patients[np.unique(cases[differs])], 3)}, "
                    "and it needs one value for each patient. Check `patient_key=`."
                )
            values = obs[key].iloc[first_cells]
        else:
            where = "`obs`" if table is None else f"`obs` or of `clinical` ({listing(table, 20)})"
            raise InputError(f"{key!r} is not a column of {where}.")
        columns[key] = _floats_or_categories(values, is_number=key in numbers)
    return pd.DataFrame(columns, index=patients)


def _floats_or_categories(values: pd.Series, is_number: bool) -> np.ndarray | pd.Categorical:
    mostly_distinct = values.nunique() > max(len(values) / 2, 5)
    if is_number or mostly_distinct:
        # Without their categorical dtype, categories of numbers are inferred as numbers.
        values = values.astype(object)
    if pd.api.types.is_numeric_dtype(values.dropna().infer_objects()):
        return values.to_numpy(float, na_value=np.nan)
    return as_labels(values)


def by_patient(table: pd.DataFrame, patient_key: str, patients: pd.Index, option: str) -> pd.DataFrame:
    """Return the row of each patient, from the table that was given as this option."""
    if patient_key not in table and table.index.name is None and pd.api.types.is_integer_dtype(table.index):
        raise InputError(
            f"`{option}` has no column {patient_key!r}, and its index looks like row numbers. Say which of "
            f"{listing(table)} names the patients, with `{option}.set_index(...)`."
        )
    names = pd.Index([as_text(name) for name in table.get(patient_key, table.index)])
    table = table.set_axis(names)[names.isin(patients)]
    if not len(table):
        raise InputError(
            f"No row of `{option}` ({listing(names, 3)}) names a patient ({listing(patients, 3)}). It needs a column "
            f"{patient_key!r}, or the patients as its index."
        )
    if not table.index.is_unique:
        raise InputError(f"`{option}` has several rows for {listing(table.index[table.index.duplicated()].unique())}.")
    return table.reindex(patients)


def complete_rows(values: pd.DataFrame) -> np.ndarray:
    """Say which rows have every value, and log the others."""
    missing = values.isna() | values.isin([np.inf, -np.inf])
    complete = ~missing.any(axis=1).to_numpy()
    lacking = listing(values.columns[missing.any()])
    if not complete.any():
        raise InputError(f"No patient has all of {lacking}.")
    if not complete.all():
        logger.warning(f"{(~complete).sum()} of {len(complete)} patients lack {lacking} and are left out.")
    return complete


def with_reference(values: pd.Series, reference: object | None) -> pd.Series:
    """Return the values as categories, with the reference first."""
    labels = as_labels(values)
    if reference is not None:
        name = as_text(reference)
        if name not in labels.categories:
            raise InputError(f"`reference` must be one of {listing(labels.categories)}, not {reference!r}.")
        labels = labels.reorder_categories([name, *labels.categories.drop(name)])
    return pd.Series(labels, index=values.index, name=values.name)


def key_list(keys: str | Sequence[str]) -> list[str]:
    """Accept one name or several."""
    return [keys] if isinstance(keys, str) else list(keys)
