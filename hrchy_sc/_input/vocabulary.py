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
    columns = sparse.csr_array(programs if programs.size else measured[:, None].astype(np.float32))
    if types is not None:
        untyped = (1 - types.sum(axis=1)).clip(0, 1).round(6)
        average = types.sum(axis=0) / types.sum()
        filled = types + sparse.csr_array(untyped[:, None]) @ sparse.csr_array(average[None])
        columns = sparse.hstack([columns, filled], format="csr") if programs.size else types
        measured = measured | (untyped < 1)
    weight = measured / np.maximum(columns.sum(axis=1), 1e-12)
    return sparse.csr_array(sparse.diags_array(weight) @ columns, dtype=np.float32).sorted_indices()
