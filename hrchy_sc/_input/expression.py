"""Expression or an embedding, read a chunk of rows at a time, so that it may be sparse, backed or dask."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from scipy import sparse

from hrchy_sc._messages import InputError, listing, logger
from hrchy_sc._model import constants
from hrchy_sc._model.expression.components import Components, Excerpt, Kind
from hrchy_sc._model.expression.programs import Scores

from .layout import as_numbers

_CHUNK_ENTRIES = 20_000_000
# No logarithm of a count is larger.
_LARGEST_LOG = 20
_BASES = (np.e, 2.0, 10.0)


@dataclass(frozen=True)
class Expression:
    """A matrix of cells × genes, and how its values are read."""

    matrix: Any
    genes: pd.Index
    slot: str
    """Where it is, for messages."""
    kind: Kind
    log_base: float | None
    """Set for log-normalised counts, whose logarithm is undone."""

    @classmethod
    def read(cls, adata: AnnData, use_rep: str = "X", layer: str | None = None) -> Self:
        """Find the matrix, and tell from its values what they are."""
        matrix, genes, slot = _locate(adata, use_rep, layer)
        if use_rep != "X":
            return cls(matrix, genes, slot, "an embedding", None)
        kind, log_base = _infer_kind(matrix, slot)
        return cls(matrix, genes, slot, kind, log_base)

    def note(self) -> None:
        """Say how the values are read."""
        how = {
            "counts": "counts, and each cell is divided by its total",
            "intensities": "intensities, and each channel is scaled",
            "scaled values": "scaled values, since some are negative",
            "an embedding": "an embedding. All cells, later ones too, must lie in the same one",
        }
        prefix = "log-normalised " if self.log_base else ""
        logger.info(f"{self.slot} is read as {prefix}{how[self.kind]}.")

    def chunks(self) -> Iterator[tuple[slice, sparse.csr_array]]:
        """Yield runs of rows, without any logarithm. A row of an embedding that has a missing value is empty."""
        for rows, chunk in _chunks(self.matrix):
            if self.log_base:
                chunk.data = np.expm1(chunk.data * np.float32(np.log(self.log_base)))
            if self.kind == "an embedding" and not np.isfinite(chunk.data).all():
                incomplete_rows = ~np.isfinite(chunk.sum(axis=1))
                chunk.data[np.repeat(incomplete_rows, np.diff(chunk.indptr))] = 0
                chunk.eliminate_zeros()
            yield rows, chunk

    def excerpt(self, batch: np.ndarray) -> Excerpt:
        """Return a random subsample, of bounded size, of the cells that have values."""
        n_cells = self.matrix.shape[0]
        chosen = np.random.default_rng(0).random(n_cells) < constants.EXCERPT_CELLS / n_cells
        values = sparse.vstack([chunk[chosen[rows]] for rows, chunk in self.chunks()], format="csr")
        known = np.diff(values.indptr) > 0
        if not known.any():
            raise InputError(f"{self.slot} holds only zeros or missing values.")
        batch_codes, _ = pd.factorize(batch[chosen][known])
        return Excerpt(self.kind, self.genes, values[known], batch_codes)

    def scores(self, components: Components) -> Scores:
        """Project all cells. Genes are matched by name."""
        columns = self._columns_of(components)
        present = columns >= 0
        if not present.all():
            components = components.restricted_to(present)
            columns = columns[present]
        in_model_order = np.array_equal(columns, np.arange(len(self.genes)))

        n_cells = self.matrix.shape[0]
        values = np.empty((n_cells, components.axes.shape[1]), np.float32)
        depth = np.empty(n_cells)
        for rows, chunk in self.chunks():
            if not in_model_order:
                chunk = chunk[:, columns]
            values[rows] = components.project(chunk)
            if self.kind == "counts":
                depth[rows] = _total_counts(chunk)
            else:  # 1 for a cell that has values, and otherwise 0
                depth[rows] = np.diff(chunk.indptr) > 0
        if not depth.any():
            raise InputError(f"{self.slot} holds only zeros or missing values.")
        return Scores(values, depth)

    def _columns_of(self, components: Components) -> np.ndarray:
        """Return the column of each of the model's genes, or -1. Refuse values that the model cannot read."""
        if self.kind != components.kind:
            raise InputError(
                f"{self.slot} holds {self.kind}, and the model was fitted on {components.kind}. Give it the same "
                "kind of values, with `layer=` if they are in one."
            )
        wanted = components.genes
        columns = self.genes.get_indexer(wanted)
        missing = wanted[columns < 0]
        if self.kind == "an embedding" and len(missing):
            raise InputError(f"{self.slot} lacks {len(missing)} of the {len(wanted)} columns that the model reads.")
        if len(missing) > len(wanted) / 2:
            raise InputError(
                f"Only {len(wanted) - len(missing):,} of the model's {len(wanted):,} genes ({listing(wanted, 3)}) are "
                f"in `var_names` ({listing(self.genes, 3)}), and half are needed. Genes are matched by name."
            )
        if len(missing):
            logger.warning(f"{len(missing):,} of the model's {len(wanted):,} genes are missing: {listing(missing, 4)}.")
        return columns


def _locate(adata: AnnData, use_rep: str, layer: str | None) -> tuple[Any, pd.Index, str]:
    """Return the matrix, distinct names for its columns, and its slot as messages write it."""
    layers = [name for name in adata.layers if name is not None]  # anndata lists `X` as the layer None
    if use_rep != "X":
        if layer is not None:
            raise InputError("`layer` goes with `use_rep='X'`. An embedding has no layers.")
        if use_rep not in adata.obsm or np.ndim(adata.obsm[use_rep]) != 2:
            raise InputError(f"`use_rep={use_rep!r}` is neither 'X' nor a table in `obsm` ({listing(adata.obsm)}).")
        matrix = adata.obsm[use_rep]
        slot = f"`obsm[{use_rep!r}]`"
        names = getattr(matrix, "columns", range(matrix.shape[1]))
        if isinstance(matrix, pd.DataFrame):
            matrix = as_numbers(matrix, slot)
    elif layer is not None:
        if layer not in layers:
            raise InputError(f"`layer={layer!r}` is not in `layers`, which has {listing(layers)}.")
        matrix = adata.layers[layer]
        slot = f"`layers[{layer!r}]`"
        names = adata.var_names
    else:
        matrix = adata.X if adata.n_vars else None
        slot = "`X`"
        names = adata.var_names
    if matrix is None or not matrix.shape[1]:
        raise InputError(
            f"{slot} is empty. Pass `layer=` ({listing(layers)}), or `use_rep=` with an embedding "
            f"({listing(name for name in adata.obsm if name != 'spatial')})."
        )
    if sparse.issparse(matrix):
        matrix = matrix.tocsr()
    genes = pd.Index([str(name) for name in names], dtype=object)
    return matrix, make_index_unique(genes), slot


def _infer_kind(matrix: Any, slot: str) -> tuple[Kind, float | None]:
    """Return what kind of values these are and, for log-normalised counts, the base of the logarithm."""
    lowest = 0.0
    highest = 0.0
    all_integers = True
    for _, chunk in _chunks(matrix):
        if not np.isfinite(chunk.data).all():
            raise InputError(f"{slot} has missing or infinite values. Drop those cells or genes, or fill them in.")
        lowest = min(lowest, chunk.data.min(initial=0))
        highest = max(highest, chunk.data.max(initial=0))
        all_integers = all_integers and bool((chunk.data == np.rint(chunk.data)).all())
    if lowest < 0:
        return "scaled values", None
    if all_integers:
        return "counts", None
    first_cells = _rows(matrix, 0, 1000)
    log_base = _log_base(first_cells) if highest < _LARGEST_LOG else None
    if log_base is not None or _are_scaled_counts(first_cells):
        return "counts", log_base
    return "intensities", None


def _chunks(matrix: Any) -> Iterator[tuple[slice, sparse.csr_array]]:
    size = max(_CHUNK_ENTRIES // matrix.shape[1], 2000)
    for first in range(0, matrix.shape[0], size):
        yield slice(first, first + size), _rows(matrix, first, first + size)


def _rows(matrix: Any, first: int, end: int) -> sparse.csr_array:
    """Return a copy of some rows."""
    rows = matrix[first : min(end, matrix.shape[0])]
    if hasattr(rows, "compute"):
        rows = rows.compute()
    if not sparse.issparse(rows):
        rows = np.asarray(rows, np.float32)
    chunk = sparse.csr_array(rows, dtype=np.float32, copy=True)
    chunk.eliminate_zeros()
    return chunk


def _smallest(values: sparse.csr_array) -> np.ndarray:
    """Return the smallest stored value of each row, or 1."""
    filled = np.diff(values.indptr) > 0
    smallest = np.ones(len(filled), np.float32)
    smallest[filled] = np.minimum.reduceat(values.data, values.indptr[:-1][filled])
    return smallest


def _total_counts(values: sparse.csr_array) -> np.ndarray:
    """Return each cell's total counts, also once they are normalised: its smallest value stands for one count."""
    return values.sum(axis=1) / _smallest(values)


def _are_scaled_counts(values: sparse.csr_array) -> bool:
    """Say whether the cells' values are whole multiples of their smallest, or add up to the same total."""
    multiples = values.data / np.repeat(_smallest(values), np.diff(values.indptr))
    # The smallest value is a multiple of itself in any data, and rounding errors grow with the multiple.
    informative = multiples[(multiples > 1.001) & (multiples < 20)]
    is_integer = np.abs(informative - np.rint(informative)) < 0.02
    if len(informative) and is_integer.mean() > 0.6:
        return True
    totals = values.sum(axis=1)
    totals = totals[totals > 0]
    return bool(len(totals) > 1 and totals.std() < 1e-3 * totals.mean())


def _log_base(values: sparse.csr_array) -> float | None:
    """Return the base in which the values are log(1 + normalised counts), if there is one."""
    for base in _BASES:
        natural_log = values * np.float32(np.log(base))
        if _are_scaled_counts(natural_log.expm1()):
            return base
    return None
