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
    key = None if types.fractions else result.types_key
    if key and (chosen := slot_colors(result.adata, key)) is not None:
        return chosen[types.shown]
    names = list(dict.fromkeys([*natsorted(result.record["cell_types"]), *types.shown]))
    return pd.Series(distinct_colors(len(names)), index=names)[types.shown]


def main_type(types: CellTypes) -> pd.Categorical:
    """Return each cell's type, or each spot's most abundant one."""
    matrix = types.in_order(types.shown)
    if types.fractions:
        codes = matrix.toarray().argmax(axis=1)
    else:
        codes = np.rint(matrix @ np.arange(matrix.shape[1], dtype=np.float32)).astype(int)
    return pd.Categorical.from_codes(np.where(types.known, codes, -1), types.shown)
