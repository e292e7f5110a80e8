"""A run's clinical table, and the tests across patients that it allows."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd
from anndata import AnnData

from hrchy_sc import tl
from hrchy_sc._input.columns import find
from hrchy_sc._input.layout import PATIENTS, SAMPLE_NAMES
from hrchy_sc._input.names import as_text, is_called, simplified
from hrchy_sc._messages import InputError, listing, logger
from hrchy_sc._stats.design import is_continuous
from hrchy_sc.io._table import read_table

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
    ) -> Self | None:
        """Read it, if there is one. A role that is not named goes to the one column with a usual name for it."""
        if path is None:
            if condition_key or time_key or event_key or covariates:
                raise InputError("`condition_key`, `time_key`, `event_key` and `covariates` are columns of `clinical`.")
            return None
        path = Path(path)

        def ids(header: Sequence[str]) -> tuple[list[str], list[str]]:
            return [name for name in header if is_called(name, f"{SAMPLE_NAMES}|id|file")], []

        table = read_table(path, ids, "utf-8-sig", None).frame
        binary = [name for name in table if table[name].dropna().isin([0, 1]).all()]
        clinical = cls(
            path,
            table,
            _role(table, list(table), _CONDITION, condition_key, "condition_key"),
            _role(table, list(table.select_dtypes("number")), _TIME, time_key, "time_key"),
            _role(table, binary, _EVENT, event_key, "event_key"),
            [str(find(table, (), name)) for name in covariates],
        )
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
        """Run the tests on the summary of a cohort, which keeps them for the plots. Return their tables by name."""
        shared = {"clinical": self._keyed(cohort.obs), "patient_key": "patient", "covariates": self.covariates}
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

    def _keyed(self, obs: pd.DataFrame) -> pd.DataFrame:
        """Return the table with a column "patient". A sheet of samples hands its patients to `obs`."""
        roles = {self.condition_key, self.time_key, self.event_key, *self.covariates}
        # Measurements never name anyone.
        named = [name for name in self.table if name not in roles and not is_continuous(self.table[name])]
        named = named or [self.table.columns[0]]
        matches = {
            (key, name): pd.Index(obs[key].unique()).isin(self.table[name].map(as_text)).mean()
            for key in ("sample", "patient")
            for name in named
        }
        key, name = max(matches, key=matches.__getitem__)
        if not matches[key, name]:
            raise InputError(f"No column of {self.path.name} names the samples ({listing(obs['sample'].unique(), 3)}).")
        table = self.table.drop(columns={key} - {name}, errors="ignore").rename(columns={name: key})
        if key == "patient":
            return table.drop(columns="sample", errors="ignore").drop_duplicates()
        table["sample"] = table["sample"].map(as_text)
        patient_column = next((column for column in table if is_called(column, PATIENTS)), None)
        if patient_column:
            patients = table.dropna(subset=patient_column).groupby("sample")[patient_column].first().map(as_text)
            obs["patient"] = obs["sample"].map(patients).fillna("? " + obs["sample"])
            table = table.drop(columns=patient_column)
        elif obs["patient"].nunique() == obs["sample"].nunique():
            logger.info(f"Each sample counts as a patient. If patients have several, name them in {self.path.name}.")
        return table.merge(obs[["sample", "patient"]].drop_duplicates())


def _role(table: pd.DataFrame, candidates: list[str], usual: str, given: str | None, option: str) -> str | None:
    if given is not None:
        return find(table, (), given)
    found = [name for name in candidates if re.fullmatch(usual, simplified(name))]
    if len(found) > 1:
        raise InputError(f"The columns {listing(found)} could each be `{option}`. Name one.")
    return found[0] if found else None
