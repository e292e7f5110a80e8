"""From the option `features` to the features themselves."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hrchy_sc._input.layout import as_numbers
from hrchy_sc._messages import InputError, listing

from ..cohort import Cohort
from ..patients import by_patient, key_list
from ..result import Result
from ..shares import shares, wide
from .feature import Feature
from .geometry import Geometry
from .kinds import contact_features, shape_features, share_features, type_features

KINDS = ("shares", "types", "contacts", "shapes")
type Wanted = str | Sequence[str] | pd.DataFrame
"""Kinds, names of single features, or the user's table."""

_FROM_GEOMETRY = {"types": type_features, "contacts": contact_features, "shapes": shape_features}


def only_shares(wanted: Wanted) -> bool:
    """Say whether the default is asked for."""
    return not isinstance(wanted, pd.DataFrame) and key_list(wanted) == ["shares"]


def available_kinds(result: Result) -> list[str]:
    """Return the kinds that this result has."""
    return [kind for kind in KINDS if kind != "types" or result.types_key]


def collect(result: Result, wanted: Wanted, cohort: Cohort, level: str | None) -> list[Feature]:
    """Return the features of one level, or of all from the top down."""
    if isinstance(wanted, pd.DataFrame):
        return _from_table(wanted, cohort)
    wanted = key_list(wanted)
    names = [name for name in wanted if name not in KINDS]
    kinds = [kind for kind in dict.fromkeys(wanted) if kind in KINDS]
    if names:  # a single feature may be of any kind
        kinds = list(dict.fromkeys([*available_kinds(result), *kinds]))
    levels = [level] if level else result.levels[::-1]
    features = _of_kinds(result, kinds, cohort, levels)
    unknown = set(names) - {feature.name for feature in features}
    if unknown:
        raise InputError(
            f"{listing(unknown)} is neither a kind of feature ({listing(KINDS)}) nor a column of `hs.get.features`."
        )
    features = [feature for feature in features if feature.kind in wanted or feature.name in names]
    if not features:
        raise InputError("There are no such features. Contacts need three structures at a level.")
    return features


def structure_shares(result: Result, level: str, cohort: Cohort, by: str, min_fraction: float) -> list[Feature]:
    """Return each structure's share of the tissue or its presence, under the structure's own name."""
    table = wide(shares(result, level, cohort.of_cells(), min_fraction), by)
    return [Feature(name, values.to_numpy(), "shares", "share", level, name) for name, values in table.items()]


def as_table(features: Sequence[Feature], cohort: Cohort) -> pd.DataFrame:
    """Return cases × features."""
    return pd.DataFrame({feature.name: feature.values for feature in features}, index=cohort.values.index)


def _of_kinds(result: Result, kinds: list[str], cohort: Cohort, levels: list[str]) -> list[Feature]:
    if "types" in kinds:
        result.cell_types()  # refuses a result without any, before the slow part
    if set(kinds) - {"shares"}:
        geometry = Geometry.measure(result, cohort.case, kinds, levels)
    features: list[Feature] = []
    for kind in kinds:
        for level in levels:
            if kind == "shares":
                features += share_features(result, level, cohort.of_cells())
            else:
                features += _FROM_GEOMETRY[kind](result, level, geometry)
    return _with_unique_names(features)


def _with_unique_names(features: list[Feature]) -> list[Feature]:
    """Add the level to names that repeat, as they do where structures of different levels have the same name."""
    uses = Counter(feature.name for feature in features)
    renamed = []
    for feature in features:
        if uses[feature.name] > 1:
            feature = replace(feature, name=f"{feature.name} ({feature.level})")
        renamed.append(feature)
    return renamed


def _from_table(table: pd.DataFrame, cohort: Cohort) -> list[Feature]:
    patients = cohort.values.index
    if not patients.is_unique:
        raise InputError("A table has one value for each patient, so it cannot compare a patient's conditions.")
    table = by_patient(table, cohort.patient_key, patients, "features")
    table = table.drop(columns=cohort.patient_key, errors="ignore")
    if table.columns.empty or not table.columns.is_unique:
        raise InputError("`features` needs at least one column, and a different name for each.")
    values = as_numbers(table, "`features`")
    values = np.where(np.isfinite(values), values, np.nan)
    return [Feature(str(name), column, "table", "plain") for name, column in zip(table, values.T, strict=True)]
