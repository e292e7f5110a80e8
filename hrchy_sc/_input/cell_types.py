"""Cell types or spot fractions, as one matrix."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from hrchy_sc._messages import InputError, listing, logger

from .layout import as_numbers
from .limits import MAX_TYPES, check_types
from .names import as_labels, from_column

TYPE_COLUMN = re.compile(r"type|pheno|cluster|class|annot|label|leiden|louvain", re.IGNORECASE)
_ROUNDING = 1e-3


@dataclass(frozen=True)
class CellTypes:
    """Cells × types, with rows that sum to 1, or to 0 where the type is missing."""

    matrix: sparse.csr_array
    names: list[str]
    """In the order of first appearance, or of the columns, so that what types are called has no effect on a fit."""
    shown: list[str]
    """The same names, in the order for tables and plots."""
    fractions: bool

    @classmethod
    def read(cls, adata: AnnData, cell_type_key: str | None, proportions_key: str | None) -> Self:
        """Read fractions if they are named, and otherwise types."""
        if proportions_key is not None:
            matrix, names = _fractions(adata, proportions_key)
            types = cls(matrix, names, names, fractions=True)
        else:
            labels = read_labels(adata, cell_type_key)
            matrix, names = _one_hot(labels)
            types = cls(matrix, names, list(labels.categories), fractions=False)
        if not matrix.nnz:
            raise InputError(f"Every cell's type is missing in {proportions_key or cell_type_key!r}.")
        check_types(len(types.names))
        return types

    @property
    def known(self) -> np.ndarray:
        """Say which cells have a type."""
        return np.diff(self.matrix.indptr) > 0

    def note_missing(self) -> None:
        """Log how many cells have no type."""
        n_missing = int((~self.known).sum())
        if n_missing:
            logger.info(f"{n_missing:,} cells have no type. They are labelled from their neighbours.")

    def in_order(self, names: Sequence[str]) -> sparse.csr_array:
        """Return a column for each of these names. Other types are left out."""
        if list(names) == self.names:
            return self.matrix
        new_column = pd.Index(names).get_indexer(self.names)
        kept = np.flatnonzero(new_column >= 0)
        ones = np.ones(len(kept), np.float32)
        selection = sparse.csr_array((ones, (kept, new_column[kept])), shape=(len(self.names), len(names)))
        return self.matrix @ selection


def read_labels(adata: AnnData, key: str | None) -> pd.Categorical:
    """Return the column of cell types."""
    if key not in adata.obs:
        text = [name for name in adata.obs if not pd.api.types.is_numeric_dtype(adata.obs[name])]
        likely = [name for name in adata.obs if TYPE_COLUMN.search(str(name))] or text
        tables = [name for name, value in adata.obsm.items() if np.ndim(value) == 2 and name != "spatial"]
        raise InputError(
            f"There is no column {key!r} in `obs`. Pass `cell_type_key=` (likely columns: {listing(likely)}), "
            f"`proportions_key=` for spots (in `obsm`: {listing(tables)}), or `use_rep='X'` to fit on expression."
        )
    values = adata.obs[key]
    n_values = values.nunique()
    is_continuous = pd.api.types.is_float_dtype(values) and (values.dropna() % 1).any()
    is_id = n_values > max(adata.n_obs / 2, 50)
    if is_continuous or is_id:
        raise InputError(
            f"`obs[{key!r}]` has {n_values:,} values for {adata.n_obs:,} cells, so it is continuous or an ID, not cell "
            f"types (the limit is {MAX_TYPES:,} types). Pass `cell_type_key=` with a column of labels."
        )
    return as_labels(values)


def _one_hot(labels: pd.Categorical) -> tuple[sparse.csr_array, list[str]]:
    """Return cells × types and the types' names, in the order of first appearance. A missing type is an empty row."""
    known = labels.codes >= 0
    indices, code_of_column = pd.factorize(labels.codes[known])
    indptr = np.concatenate([[0], np.cumsum(known)]).astype(np.int32)
    ones = np.ones(len(indices), np.float32)
    matrix = sparse.csr_array((ones, indices.astype(np.int32), indptr), shape=(len(labels), len(code_of_column)))
    return matrix, list(labels.categories[code_of_column])


def _fractions(adata: AnnData, key: str) -> tuple[sparse.csr_array, list[str]]:
    """Return spots × types, with each row divided by its sum, and the types' names."""
    if key not in adata.obsm:
        raise InputError(f"`proportions_key={key!r}` is not in `obsm`, which has {listing(adata.obsm)}.")
    values = adata.obsm[key]
    if np.ndim(values) != 2:
        raise InputError(f"`obsm[{key!r}]` must be a table of spots × cell types.")
    names = [from_column(name) for name in getattr(values, "columns", range(values.shape[1]))]
    if len(set(names)) < len(names):
        raise InputError(f"`obsm[{key!r}]` names a cell type twice. Give each column its own name.")
    if not sparse.issparse(values):
        values = as_numbers(values, f"`obsm[{key!r}]`")
    matrix = sparse.csr_array(values).astype(np.float64, copy=True)
    matrix.data[np.isnan(matrix.data)] = 0
    # Solvers such as RCTD's leave weights a little below zero.
    rounding = _ROUNDING * np.max(matrix.data, initial=0, where=np.isfinite(matrix.data))
    matrix.data[(matrix.data < 0) & (matrix.data >= -rounding)] = 0
    n_invalid = int(((matrix.data < 0) | np.isinf(matrix.data)).sum())
    if n_invalid:
        raise InputError(
            f"`obsm[{key!r}]` has {n_invalid:,} negative or infinite values. It must hold fractions, weights or counts."
        )
    matrix.eliminate_zeros()
    matrix.data /= np.repeat(matrix.sum(axis=1), np.diff(matrix.indptr))
    return matrix.astype(np.float32), names
