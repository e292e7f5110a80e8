"""How much of each structure a group of cells has."""

import numpy as np
import pandas as pd

from .result import Result

MIN_FRACTION = 0.01
"""A structure is present from this share of the cells on, so that a few stray cells do not count."""


def shares(result: Result, level: str, cases: pd.Categorical, min_fraction: float = MIN_FRACTION) -> pd.DataFrame:
    """Return a row for each case and structure, in that order."""
    labels = result.labels(level)
    parents = result.parents(level)
    counts = result.count(cases.codes, level)
    by_parent = pd.DataFrame(counts.T).groupby(parents.to_numpy())
    parent_counts = by_parent.transform("sum").to_numpy().T
    fraction_of_parent = counts / np.where(parent_counts > 0, parent_counts, np.nan)
    fraction = counts / counts.sum(axis=1, keepdims=True)
    case, structure = np.indices(counts.shape).reshape(2, -1)
    return pd.DataFrame(
        {
            "case": pd.Categorical.from_codes(case, cases.categories),
            "structure": pd.Categorical.from_codes(structure, labels.categories),
            "parent": parents.to_numpy()[structure],
            "n_cells": counts.ravel(),
            "fraction": fraction.ravel(),
            "fraction_of_parent": fraction_of_parent.ravel(),
            "present": ((fraction >= min_fraction) & (counts > 0)).ravel(),
        }
    )


def wide(table: pd.DataFrame, value: str) -> pd.DataFrame:
    """Return cases × structures."""
    cases = table.iloc[:, 0].cat.categories
    structures = table["structure"].cat.categories
    values = table[value].to_numpy(float).reshape(len(cases), -1)
    return pd.DataFrame(values, index=cases, columns=structures)
