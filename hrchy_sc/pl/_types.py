"""Cell types in plots."""

import numpy as np
import pandas as pd
from natsort import natsorted

from hrchy_sc._input.cell_types import CellTypes
from hrchy_sc._result.colors import distinct_colors
from hrchy_sc._result.result import Result, slot_colors

GREY = "#dddddd"


def type_colors(result: Result, types: CellTypes) -> pd.Series:
    """Return the user's colours, or else ones that follow the fit's list of types and so survive a subset."""
    if result.types_key and not types.fractions:
        stored = slot_colors(result.adata, result.types_key)
        if stored is not None:
            return stored[types.shown]
    fitted_types = natsorted(result.record["cell_types"])
    names = list(dict.fromkeys([*fitted_types, *types.shown]))
    colors = pd.Series(distinct_colors(len(names)), index=names)
    return colors[types.shown]


def main_type(types: CellTypes) -> pd.Categorical:
    """Return each cell's type, or each spot's most abundant one."""
    matrix = types.in_order(types.shown)
    if types.fractions:
        codes = matrix.toarray().argmax(axis=1)
    else:
        # Each row has a single 1, so the product is the number of its column.
        column_numbers = np.arange(matrix.shape[1], dtype=np.float32)
        codes = np.rint(matrix @ column_numbers).astype(int)
    return pd.Categorical.from_codes(np.where(types.known, codes, -1), types.shown)
