"""The rows of a comparison between patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from hrchy_sc._input.names import as_labels
from hrchy_sc._messages import InputError

from .patients import clinical_values, complete_rows, read_patients
from .result import Result
from .sample_sheet import with_sample_sheet

MOST_GROUPS = 20


@dataclass(frozen=True)
class Cohort:
    """A *case* is a patient or, for one who is seen in several conditions, the patient's cells in one of them."""

    case: np.ndarray
    """Each cell's."""
    values: pd.DataFrame
    """The clinical data of each case, indexed by its patient."""
    patient_key: str

    @classmethod
    def read(
        cls,
        result: Result,
        keys: Sequence[str],
        clinical: pd.DataFrame | None,
        patient_key: str | None,
        *,
        condition_key: str | None = None,
        numbers: Sequence[str] = (),
    ) -> Self:
        """Read these columns. Only the condition may differ within a patient."""
        joined, clinical, patient_key = with_sample_sheet(result, clinical, patient_key, keys)
        patient_key, patients = read_patients(joined, patient_key)
        case = patients.codes.astype(np.int64)
        in_clinical = clinical is not None and condition_key in clinical
        if condition_key in joined.adata.obs and not in_clinical:
            condition = as_labels(joined.adata.obs[condition_key])
            # A missing condition has the code -1, and makes a case of its own.
            n_codes = len(condition.categories) + 1
            patient_and_condition = case * n_codes + condition.codes + 1
            _, case = np.unique(patient_and_condition, return_inverse=True)
        values = clinical_values(joined, keys, patient_key, patients, clinical, case, numbers)
        return cls(case, values, patient_key)

    @classmethod
    def grouped(
        cls, result: Result, groupby: str, clinical: pd.DataFrame | None, patient_key: str | None
    ) -> tuple[Self, pd.Categorical]:
        """Return the cases and their groups, for a plot. A case without a value has no group."""
        cohort = cls.read(result, [groupby], clinical, patient_key, condition_key=groupby)
        complete_rows(cohort.values)
        groups = as_labels(cohort.values[groupby])
        if len(groups.categories) > MOST_GROUPS:
            raise InputError(f"`groupby` takes up to {MOST_GROUPS} groups, not {len(groups.categories)}.")
        return cohort, groups

    def __len__(self) -> int:
        return len(self.values)

    def of_cells(self) -> pd.Categorical:
        """Return each cell's case as a category."""
        return pd.Categorical.from_codes(self.case, range(len(self)))
