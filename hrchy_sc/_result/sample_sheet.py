"""A clinical table with a row for each sample, of which a patient may have several."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
from anndata import AnnData

from hrchy_sc._input.layout import PATIENTS
from hrchy_sc._input.names import as_labels, as_text, is_called
from hrchy_sc._messages import InputError, listing, logger

from .patients import patient_column
from .result import Result


def with_sample_sheet(
    result: Result, clinical: pd.DataFrame | None, patient_key: str | None, keys: Sequence[str]
) -> tuple[Result, pd.DataFrame | None, str | None]:
    """Hand a sample sheet's patients, and its columns among `keys`, to the cells. Leave any other table as it is.

    Returns
    -------
    A result to read the patients from, what is left of `clinical`, and the column of the patients.
    """
    library_key = result.param("library_key")
    if clinical is None or library_key is None or patient_key == library_key:
        return result, clinical, patient_key
    if _has_a_row_for_each_patient(result, clinical, patient_key):
        return result, clinical, patient_key
    samples = result.samples()
    names = _sample_names(clinical, library_key, patient_key, samples.categories)
    if names is None:
        return result, clinical, patient_key
    sheet = clinical.set_axis(names)[names.isin(samples.categories)]
    if not sheet.index.is_unique:
        raise InputError(f"`clinical` has several rows for {listing(sheet.index[sheet.index.duplicated()].unique())}.")
    sheet = sheet.reindex(samples.categories)

    obs = result.adata.obs.copy(deep=False)
    for key in keys:
        if key in sheet:
            obs[key] = sheet[key].array.take(samples.codes)
    patient_key = patient_key or _patient_column(sheet, library_key)
    if patient_key in sheet:
        # A sample that the sheet lacks is a patient of its own, whose missing values leave it out.
        patients = [f"? {name}" if pd.isna(value) else as_text(value) for name, value in sheet[patient_key].items()]
        obs[patient_key] = pd.Categorical(patients).take(samples.codes)
    return replace(result, adata=AnnData(obs=obs)), None, patient_key


def _has_a_row_for_each_patient(result: Result, clinical: pd.DataFrame, patient_key: str | None) -> bool:
    """Say whether `obs` names the patients, and the table lists each of them once."""
    key = patient_column(result, patient_key, quiet=True)
    if key == result.param("library_key") or key not in result.adata.obs:
        return False
    names = pd.Index([as_text(name) for name in clinical.get(key, clinical.index)])
    known_patients = as_labels(result.adata.obs[key]).categories
    are_patients = key in clinical or names.isin(known_patients).mean() > 0.5
    indexed_by_sample = clinical.index.name == result.param("library_key")
    return bool(are_patients and names.is_unique and not indexed_by_sample)


def _sample_names(
    clinical: pd.DataFrame, library_key: str, patient_key: str | None, samples: pd.Index
) -> pd.Index | None:
    """Return the sample of each row, if the rows are samples. Row numbers and patients never count as their names."""
    if library_key in clinical or clinical.index.name == library_key:
        names = pd.Index([as_text(value) for value in clinical.get(library_key, clinical.index)])
        return names if samples.isin(names).any() else None
    columns = [column for _, column in clinical.items()]
    for values in [clinical.index, *columns]:
        of_patients = values.name is not None and (values.name == patient_key or is_called(values.name, PATIENTS))
        if of_patients or pd.api.types.is_numeric_dtype(values):
            continue
        names = pd.Index([as_text(value) for value in values])
        if samples.isin(names).mean() > 0.5:
            return names
    return None


def _patient_column(sheet: pd.DataFrame, library_key: str) -> str | None:
    for key, values in sheet.items():
        if key != library_key and is_called(key, PATIENTS) and values.dropna().duplicated().any():
            logger.info(f"`clinical[{key!r}]` groups the samples, so it names the patients. `patient_key=` overrides.")
            return str(key)
    return None
