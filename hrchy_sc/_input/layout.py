"""Where the cells are, and in which sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.spatial import KDTree

from hrchy_sc._geometry.neighbors import probe_rows, rows_by_group
from hrchy_sc._messages import InputError, listing

from .container import Data
from .elements import element_centroids, region_key
from .names import as_labels, complete_labels, is_called

LibraryKey = str | Literal[False] | None
"""A column of `obs`; None to take the graph's; False for one tissue, whatever the columns suggest."""

BatchKey = str | Literal[False] | None
"""A column of `obs`; None for the samples; False for no batches."""

WHOLE = "all"
"""The name of the only sample, where there is no library key."""

PATIENTS = "patient|donor|subject|participant|caseid|mouse|animal|pid"
_SAMPLES = f"sample|library|image|img|roi|fov|slide|section|slice|core|batch|region|origident|{PATIENTS}"


@dataclass(frozen=True)
class Layout:
    """Validated coordinates and sample labels."""

    xy: np.ndarray
    samples: pd.Categorical
    spatial_key: str
    library_key: str | None

    @classmethod
    def read(cls, data: Data, adata: AnnData, spatial_key: str, library_key: str | None) -> Self:
        """Read the coordinates and the samples."""
        if not adata.n_obs:
            raise InputError("The AnnData has no cells.")
        return cls(_coordinates(data, adata, spatial_key), read_samples(adata, library_key), spatial_key, library_key)

    @cached_property
    def codes(self) -> np.ndarray:
        """Number the samples by first appearance, so that their names have no effect on a fit."""
        return pd.factorize(self.samples.codes)[0].astype(np.int32)

    def rows(self) -> dict[str, np.ndarray]:
        """Return each sample's rows, in the order of the categories."""
        return dict(zip(self.samples.categories, rows_by_group(self.samples.codes), strict=True))

    def keep_coordinates(self, adata: AnnData) -> None:
        """Store coordinates that came from a SpatialData's elements, for later tools."""
        if self.spatial_key not in adata.obsm:
            adata.obsm[self.spatial_key] = self.xy


def read_samples(adata: AnnData, library_key: str | None) -> pd.Categorical:
    """Return each cell's sample."""
    if library_key is None:
        return pd.Categorical.from_codes(np.zeros(adata.n_obs, np.int8), [WHOLE])
    return complete_labels(adata, library_key, "library_key")


def _coordinates(data: Data, adata: AnnData, key: str) -> np.ndarray:
    values: Any = adata.obsm[key] if key in adata.obsm else element_centroids(data, adata)
    if values is None:
        raise InputError(
            f"There are no coordinates in `obsm[{key!r}]`. Store them there, as in "
            f"`adata.obsm[{key!r}] = adata.obs[['x', 'y']].to_numpy()`, or pass `spatial_key=` "
            f"(in `obsm`: {listing(adata.obsm)})."
        )
    xy = as_numbers(values.toarray() if sparse.issparse(values) else values, f"`obsm[{key!r}]`")
    if xy.ndim != 2 or xy.shape[1] not in {2, 3}:
        raise InputError(f"`obsm[{key!r}]` must have 2 or 3 columns of coordinates, and its shape is {xy.shape}.")
    if missing := int((~np.isfinite(xy).all(axis=1)).sum()):
        raise InputError(f"{missing:,} cells have a missing or infinite coordinate in `obsm[{key!r}]`. Drop them.")
    return xy


def as_numbers(values: object, name: str) -> np.ndarray:
    """Return an array or a table as floats."""
    try:
        return (
            values.to_numpy(float, na_value=np.nan) if isinstance(values, pd.DataFrame) else np.asarray(values, float)
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only numbers: {error}") from error


def sample_columns(adata: AnnData) -> dict[str, np.ndarray]:
    """Return the codes of the columns that look as if they named several samples, finest first."""
    keys = [key for key in adata.obs if is_called(key, _SAMPLES) or key == region_key(adata)]
    codes = {key: as_labels(adata.obs[key]).codes.astype(np.int32) + 1 for key in keys}
    several = {key: of_key for key, of_key in codes.items() if 1 < len(np.unique(of_key)) <= adata.n_obs / 2}
    return dict(sorted(several.items(), key=lambda item: -item[1].max()))


def refuse_overlap(adata: AnnData, layout: Layout) -> None:
    """Refuse to treat as one tissue what a column marks as samples that lie on top of each other."""
    first = np.unique(layout.codes, return_index=True)[1][layout.codes]
    if not (columns := {key: codes for key, codes in sample_columns(adata).items() if (codes != codes[first]).any()}):
        return
    xy = np.column_stack([layout.xy, layout.codes * 2 * np.ptp(layout.xy)])  # which keeps the samples apart
    probes = probe_rows(len(xy), 50_000)
    pair = KDTree(xy, balanced_tree=False).query(xy[probes], 2)[1]
    nearest = np.where(pair[:, 0] == probes, pair[:, 1], pair[:, 0])
    for key, codes in columns.items():
        # Between stitched fields of view, only cells on a seam have a stranger as their nearest neighbour.
        stranger = pd.Series(codes[nearest] != codes[probes]).groupby(codes[probes]).agg(["mean", "size"])
        if (
            np.average(stranger["mean"], weights=stranger["size"]) > 0.15
            or ((stranger["mean"] > 0.3) & (stranger["size"] >= 50)).any()
        ):
            fix = (
                f"Pass `library_key={key!r}` to keep them apart, or `library_key=False` if they are one tissue."
                if layout.library_key is None
                else f"They do so within {layout.library_key!r}. Give `library_key=` a column with a name for each "
                f"image, or rename {key!r} if it marks no samples."
            )
            raise InputError(
                f"The groups in `obs[{key!r}]` overlap in space, so they look like separate samples. {fix}"
            )
