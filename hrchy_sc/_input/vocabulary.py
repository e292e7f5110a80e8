"""The columns in which the model reads cells: cell types, expression programs, or both."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hrchy_sc._model.expression.programs import Programs


@dataclass(frozen=True)
class Vocabulary:
    """What a fit has learned or listed before it sees the tissue, and a prediction takes over."""

    cell_types: Sequence[str]
    programs: Programs | None = None
    regions: Sequence[str] = ()
    """The names of a guide's compartments."""


def side_by_side(programs: np.ndarray, measured: np.ndarray, types: sparse.csr_array | None) -> sparse.csr_array:
    """Return cells × columns, with rows that sum to 1 or 0. A cell's type counts as much as one program.

    A cell that lacks only one of the two gets the average there, or the lack itself would look like a structure.
    """
    if types is None:
        columns = sparse.csr_array(programs if programs.size else measured[:, None].astype(np.float32))
        has_values = measured
    else:
        untyped_share = (1 - types.sum(axis=1)).clip(0, 1).round(6)
        has_values = measured | (untyped_share < 1)
        if programs.size:
            mean_composition = types.sum(axis=0) / types.sum()
            imputed = sparse.csr_array(untyped_share[:, None]) @ sparse.csr_array(mean_composition[None])
            columns = sparse.hstack([sparse.csr_array(programs), types + imputed], format="csr")
        else:
            columns = types
    row_weights = has_values / np.maximum(columns.sum(axis=1), 1e-12)
    normalised = sparse.diags_array(row_weights) @ columns
    return sparse.csr_array(normalised, dtype=np.float32).sorted_indices()
