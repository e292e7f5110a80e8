"""Design matrices for regressions on patients."""

from collections.abc import Hashable

import numpy as np
import pandas as pd


def is_continuous(values: pd.Series) -> bool:
    """Say whether a variable enters a model as a number."""
    return pd.api.types.is_numeric_dtype(values)


def design(variables: pd.DataFrame) -> tuple[np.ndarray, list[tuple[Hashable, str]]]:
    """Return a column for each number and for each category but the first, and each column's (variable, category)."""
    columns = {}
    for name, values in variables.items():
        if is_continuous(values):
            columns[name, ""] = values.to_numpy(float)
        else:
            for category in values.cat.remove_unused_categories().cat.categories[1:]:
                columns[name, category] = (values == category).to_numpy(float)
    return np.reshape(list(columns.values()), (len(columns), len(variables))).T, list(columns)


def estimable(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns that span the design beside an intercept, and the columns that no others can stand in for."""
    centred = matrix - matrix.mean(axis=0) if len(matrix) else matrix
    scaled = centred / np.maximum(np.abs(matrix).max(axis=0, initial=0), 1e-300)

    def rank(columns: np.ndarray) -> int:
        return int(np.linalg.matrix_rank(scaled[:, columns], tol=1e-9)) if scaled[:, columns].size else 0

    every = np.arange(matrix.shape[1])
    if (full := rank(every)) == len(every):
        return np.ones(len(every), bool), np.ones(len(every), bool)
    spanning = np.diff([rank(every[:n]) for n in range(len(every) + 1)]) > 0
    return spanning, np.array([rank(np.delete(every, j)) < full for j in every], bool)
