"""A count matrix, and its join to the table of cells."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from hrchy_sc._messages import InputError, listing, logger


def with_counts(cells: AnnData, rows: np.ndarray, counts: AnnData, name: str) -> AnnData:
    """Return the cells with these rows of the counts as `X`. A row of -1 gives a cell no counts."""
    matched = np.flatnonzero(rows >= 0)
    n_without_counts = len(rows) - len(matched)
    if n_without_counts:
        logger.info(f"{n_without_counts:,} of {len(rows):,} cells are not in {name}, so they have no counts.")
    n_unused_rows = counts.n_obs - len(matched)
    if n_unused_rows:
        logger.info(f"{n_unused_rows:,} rows of {name} are not among the cells: left out.")
    ones = np.ones(len(matched), np.float32)
    selection = sparse.csr_matrix((ones, (matched, rows[matched])), shape=(len(rows), counts.n_obs))
    matrix = selection @ sparse.csr_matrix(counts.X)
    return AnnData(matrix, cells.obs, counts.var, obsm=dict(cells.obsm))


def is_10x(path: Path) -> bool:
    """Say whether the counts are in one of 10x Genomics' formats, and not in a table."""
    return path.is_dir() or path.suffix.lower() == ".h5"


def read_10x(path: Path) -> AnnData:
    """Read the genes of an h5 file or a matrix folder, without the control probes."""
    import scanpy

    try:
        with warnings.catch_warnings(action="ignore"):  # about genes of the same name
            counts = scanpy.read_10x_mtx(path) if path.is_dir() else scanpy.read_10x_h5(path)
    except (OSError, KeyError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a count matrix of 10x Genomics: {error}") from error
    counts.var_names_make_unique()
    return counts


def rows_by_barcode(ids: pd.Series | None, counts: AnnData, name: str) -> np.ndarray:
    """Return the row of each cell, or -1."""
    if ids is None or not ids.is_unique:
        raise InputError(f"To join {name}, the table of cells needs a column of distinct IDs. Name it with `id_key`.")
    rows = counts.obs_names.get_indexer(ids)
    if (rows < 0).all():
        raise InputError(
            f"No cell ID in {name} ({listing(counts.obs_names, 3)}) matches one of the cells' ({listing(ids, 3)})."
        )
    return rows
