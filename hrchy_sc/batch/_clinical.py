"""A run's clinical table, and the tests across patients that it allows."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd
from anndata import AnnData

from hrchy_sc import tl
from hrchy_sc._input.columns import find
from hrchy_sc._input.layout import PATIENTS, SAMPLE_NAMES
from hrchy_sc._input.names import as_text, is_called, simplified
from hrchy_sc._messages import InputError, listing, logger, warn
from hrchy_sc._stats.design import is_continuous

from ._side_table import read_side_table

# The usual names of each role's column, after `simplified`.
_TIME = r"(os|overallsurvival|survival|followup|time)(time)?(in)?(days|weeks|months|years)?|days|months|years"
_EVENT = r"(os|survival|vital)?(event|status)|dead|died|death|deceased"
_CONDITION = r"(patient|treatment)?(condition|group|arm|class)|treatment|response|responder|genotype|diagnosis"


@dataclass(frozen=True)
class Clinical:
    """The table, and the roles of its columns."""

    path: Path
    table: pd.DataFrame
    condition_key: str | None
    time_key: str | None
    event_key: str | None
    covariates: list[str]

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str] | None,
        condition_key: str | None,
        time_key: str | None,
        event_key: str | None,
        covariates: Sequence[str],
        read_options: Mapping[str, Any],
    ) -> Self | None:
        """Read the table, if there is one. A column that is not named is looked for under its usual names."""
        if path is None:
            if condition_key or time_key or event_key or covariates:
                raise InputError("`condition_key`, `time_key`, `event_key` and `covariates` are columns of `clinical`.")
            return None
        path = Path(path)
        file = read_side_table(path, _id_columns, read_options)
        text_columns = file.frame.select_dtypes(exclude=["number", "bool"])
        table = file.frame.assign(**{name: file.text(name) for name in text_columns}).infer_objects()
        numeric_columns = list(table.select_dtypes("number"))
        binary_columns = [name for name in table if table[name].dropna().isin([0, 1]).all()]
        clinical = cls(
            path,
            table,
            condition_key=_find_column(table, condition_key, "condition_key", _CONDITION, among=list(table)),
            time_key=_find_column(table, time_key, "time_key", _TIME, among=numeric_columns),
            event_key=_find_column(table, event_key, "event_key", _EVENT, among=binary_columns),
            covariates=[str(find(table, (), name)) for name in covariates],
        )
        if not clinical.has_survival:
            _note_unusable_outcome(table, path, numeric_columns, binary_columns)
        if (time_key or event_key) and not clinical.has_survival:
            raise InputError(f"Survival needs both `time_key` and `event_key`, among {listing(table, 20)}.")
        if not clinical.condition_key and not clinical.has_survival:
            raise InputError(
                f"Name what to test in {path.name}: `condition_key`, or `time_key` and `event_key` (1 for an event). "
                f"Its columns are {listing(table, 20)}."
            )
        return clinical

    @property
    def has_survival(self) -> bool:
        """Say whether there is a time and an event."""
        return bool(self.time_key and self.event_key)

    def test(self, cohort: AnnData) -> dict[str, pd.DataFrame]:
        """Run the tests on `CohortTables.as_result()`, and return their tables by name.

        `cohort` is changed: it stores the results for the plots, and gets any patients that the table names.
        """
        table = self._match_to_patients(cohort.obs)
        shared = {"clinical": table, "patient_key": "patient", "covariates": self.covariates}
        tables = {}
        if self.condition_key:
            tables["differential_abundance"] = tl.differential_abundance(
                cohort, condition_key=self.condition_key, **shared
            )
        else:
            logger.info(f"No column of {self.path.name} is compared between groups. `condition_key` names one.")
        if self.time_key and self.event_key:
            tables["survival"] = tl.survival(cohort, time_key=self.time_key, event_key=self.event_key, **shared)
        return tables

    def _match_to_patients(self, obs: pd.DataFrame) -> pd.DataFrame:
        """Return the table with a column "patient" that matches `obs["patient"]`.

        If the table lists samples and their patients, `obs["patient"]` is overwritten with those.
        """
        obs_key, id_column = self._best_id_column(obs)
        table = self.table
        if id_column != obs_key:
            table = table.drop(columns=obs_key, errors="ignore").rename(columns={id_column: obs_key})
        if obs_key == "patient":
            return table.drop(columns="sample", errors="ignore").drop_duplicates()

        table = table.assign(sample=table["sample"].map(as_text))
        patient_column = next((column for column in table if is_called(column, PATIENTS)), None)
        if patient_column:
            rows_with_patient = table.dropna(subset=patient_column)
            patient_of_sample = rows_with_patient.groupby("sample")[patient_column].first().map(as_text)
            # A sample that the table lacks counts as a patient of its own.
            obs["patient"] = obs["sample"].map(patient_of_sample).fillna("? " + obs["sample"])
            table = table.drop(columns=patient_column)
        elif obs["patient"].nunique() == obs["sample"].nunique():
            logger.info(f"Each sample counts as a patient. If patients have several, name them in {self.path.name}.")
        return table.merge(obs[["sample", "patient"]].drop_duplicates())

    def _best_id_column(self, obs: pd.DataFrame) -> tuple[str, str]:
        """Return "sample" or "patient", and the table's column that holds the largest share of those names."""
        tested_columns = {self.condition_key, self.time_key, self.event_key, *self.covariates}
        candidates = [name for name in self.table if name not in tested_columns and not is_continuous(self.table[name])]
        if not candidates:
            candidates = [self.table.columns[0]]

        matched_share = {}
        for obs_key in ("sample", "patient"):
            names = pd.Index(obs[obs_key].unique())
            for column in candidates:
                matched_share[obs_key, column] = names.isin(self.table[column].map(as_text)).mean()
        best = max(matched_share, key=lambda pair: matched_share[pair])
        if matched_share[best] == 0:
            raise InputError(f"No column of {self.path.name} names the samples ({listing(obs['sample'].unique(), 3)}).")
        return best


def _id_columns(header: Sequence[str]) -> tuple[list[str], list[str]]:
    """Tell `read_table` to read the columns of IDs as text, so that "007" stays as it is."""
    return [name for name in header if is_called(name, f"{SAMPLE_NAMES}|id|file")], []


def _note_unusable_outcome(table: pd.DataFrame, path: Path, numeric: list[str], binary: list[str]) -> None:
    """Say why survival is not tested, if the table has columns that are named like a time and an event."""
    times = [name for name in table if re.fullmatch(_TIME, simplified(name))]
    events = [name for name in table if re.fullmatch(_EVENT, simplified(name))]
    if not times or not events:
        return
    if not set(times) & set(numeric):
        values = table[times[0]].dropna()
        bad = values[pd.to_numeric(values, errors="coerce").isna()]
        warn(f"Survival is not tested: {times[0]!r} of {path.name} must be numbers, and has {listing(bad, 3)}.")
    elif not set(events) & set(binary):
        values = table[events[0]].dropna().unique()
        warn(f"Survival is not tested: {events[0]!r} of {path.name} must be 0 or 1, and has {listing(values, 3)}.")


def _find_column(table: pd.DataFrame, given: str | None, option: str, usual_names: str, among: list[str]) -> str | None:
    """Return the column that the option names, or else the only one `among` these that has a usual name."""
    if given is not None:
        return find(table, (), given)
    found = [name for name in among if re.fullmatch(usual_names, simplified(name))]
    if len(found) > 1:
        raise InputError(f"The columns {listing(found)} could each be `{option}`. Name one.")
    return found[0] if found else None
