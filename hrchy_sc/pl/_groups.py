"""Groupings that several plots share: patients by condition, and structures by parent."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from hrchy_sc._result.cohort import Cohort
from hrchy_sc._result.patients import patient_codes
from hrchy_sc._result.result import Result


def patients_and_groups(
    result: Result, groupby: str | None, clinical: pd.DataFrame | None, patient_key: str | None
) -> tuple[np.ndarray, pd.Categorical]:
    """Return each cell's patient as a code, and each patient's group. Without `groupby` all are in the group "".

    A patient who is seen in several conditions has a code for each.
    """
    if groupby is None:
        patients = patient_codes(result, patient_key)
        n_patients = int(patients.max()) + 1
        return patients, pd.Categorical([""] * n_patients)
    cohort, groups = Cohort.grouped(result, groupby, clinical, patient_key)
    return cohort.case, groups


def rows_by_parent(parents: pd.Series) -> Iterable[tuple[str, pd.Series]]:
    """Return each parent with the positions of its structures."""
    rows = pd.Series(range(len(parents)))
    return rows.groupby(parents.to_numpy())
