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
    # The shape is given because there may be no columns.
    transposed = np.reshape(list(columns.values()), (len(columns), len(variables)))
    return transposed.T, list(columns)


def estimable(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two masks: columns that span the design beside an intercept, and those collinear with no others."""
    centred = matrix - matrix.mean(axis=0) if len(matrix) else matrix
    largest = np.abs(matrix).max(axis=0, initial=0)
    scaled = centred / np.maximum(largest, 1e-300)

    n_columns = matrix.shape[1]
    full_rank = _rank(scaled)
    if full_rank == n_columns:
        return np.ones(n_columns, bool), np.ones(n_columns, bool)
    rank_of_first = [_rank(scaled[:, :n]) for n in range(n_columns + 1)]
    rank_without = [_rank(np.delete(scaled, j, axis=1)) for j in range(n_columns)]
    spanning = np.diff(rank_of_first) > 0
    identifiable = np.array(rank_without) < full_rank
    return spanning, identifiable


def _rank(matrix: np.ndarray) -> int:
    if not matrix.size:
        return 0
    return int(np.linalg.matrix_rank(matrix, tol=1e-9))
