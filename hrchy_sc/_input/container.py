"""AnnData or SpatialData in, one table out."""

import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anndata as ad
from anndata import AnnData

from hrchy_sc._messages import InputError, listing

if TYPE_CHECKING:
    from spatialdata import SpatialData

type Data = AnnData | SpatialData


def _is_spatialdata(data: object) -> bool:
    return "spatialdata" in sys.modules and isinstance(data, sys.modules["spatialdata"].SpatialData)


def table_of(data: Data, table_key: str | None = None) -> AnnData:
    """Return the AnnData that a tool reads."""
    if isinstance(data, AnnData):
        return data
    if not _is_spatialdata(data):
        raise TypeError(f"Expected an AnnData or a SpatialData, not {type(data).__name__}.")
    if table_key is None and len(data.tables) == 1:
        return next(iter(data.tables.values()))
    if table_key not in data.tables:
        raise InputError(f"Pass `table_key=` with one of the SpatialData's tables: {listing(data.tables)}.")
    return data.tables[table_key]


def require_writable(adata: AnnData, copy: bool) -> None:
    """Refuse, before any work, the one kind of AnnData that cannot take new slots."""
    if adata.is_view and adata.isbacked and not copy:
        raise InputError("A subset of a backed AnnData cannot be changed. Pass `copy=True`, or call `.to_memory()`.")


def target(adata: AnnData, copy: bool) -> AnnData:
    """Return the AnnData to write to, once nothing can fail any more."""
    if copy:
        return adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    if adata.is_view:
        with warnings.catch_warnings(action="ignore"):
            adata.uns = dict(adata.uns)  # any assignment turns a view into an AnnData of its own
    return adata


def read_slots(path: Path, slots: tuple[str, ...]) -> dict[str, Any]:
    """Read some top-level slots of an h5ad file or a zarr store, and leave the expression matrix on the disk."""
    import h5py
    import zarr

    def read(group: Any) -> dict[str, Any]:
        if "obs" not in group:
            raise InputError(f"{path} holds no AnnData. For a SpatialData store, give its folder `tables/<name>`.")
        return {slot: ad.io.read_elem(group[slot]) for slot in slots if slot in group}

    if not path.exists():
        raise InputError(f"{path} does not exist.")
    try:
        if path.is_dir():
            return read(zarr.open_group(path, mode="r"))
        with h5py.File(path, "r") as file:
            return read(file)
    except OSError as error:
        raise InputError(f"{path} cannot be opened as h5ad or zarr: {error}") from error
