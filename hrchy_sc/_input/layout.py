"""Where the cells are, and in which sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from hrchy_sc._geometry.neighbors import rows_by_group
from hrchy_sc._messages import InputError, listing, logger

from .columns import axes_in
from .container import Data
from .elements import element_centroids, region_key
from .names import complete_labels, is_called

LibraryKey = str | Literal[False] | None
"""A column of `obs`; None to take the graph's; False for one tissue, whatever the columns suggest."""

BatchKey = str | Literal[False] | None
"""A column of `obs`; None for the samples; False for no batches."""

WHOLE = "all"
"""The name of the only sample, where there is no library key."""

ORIGIN = "_origin"
"""The ending of the column of `obs` that says which fit labelled a cell."""

PATIENTS = "patient|donor|subject|participant|caseid|mouse|animal|pid"
SAMPLE_NAMES = f"sample|library|image|img|roi|fov|slide|section|slice|core|batch|region|origident|{PATIENTS}"
_MOST_IMAGES = 5000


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
        xy = _coordinates(data, adata, spatial_key)
        samples = read_samples(adata, library_key)
        return cls(xy, samples, spatial_key, library_key)

    @cached_property
    def codes(self) -> np.ndarray:
        """Number the samples by first appearance, so that their names have no effect on a fit."""
        return pd.factorize(self.samples.codes)[0].astype(np.int32)

    def rows(self) -> dict[str, np.ndarray]:
        """Return each sample's rows, in the order of the categories."""
        return dict(zip(self.samples.categories, rows_by_group(self.samples.codes), strict=True))

    def keep_coordinates(self, adata: AnnData) -> None:
        """Store coordinates that came from `obs` or from a SpatialData's elements, for later tools."""
        if self.spatial_key not in adata.obsm:
            adata.obsm[self.spatial_key] = self.xy


def read_samples(adata: AnnData, library_key: str | None) -> pd.Categorical:
    """Return each cell's sample."""
    if library_key is None:
        return pd.Categorical.from_codes(np.zeros(adata.n_obs, np.int8), [WHOLE])
    return complete_labels(adata, library_key, "library_key")


def _coordinates(data: Data, adata: AnnData, key: str) -> np.ndarray:
    values: Any = adata.obsm[key] if key in adata.obsm else element_centroids(data, adata)
    if values is None and key == "spatial":
        values = coordinates_in_obs(adata)
    if values is None:
        raise InputError(
            f"There are no coordinates in `obsm[{key!r}]`. Store them there, as in "
            f"`adata.obsm[{key!r}] = adata.obs[['x', 'y']].to_numpy()`, or pass `spatial_key=` "
            f"(in `obsm`: {listing(adata.obsm)})."
        )
    if sparse.issparse(values):
        values = values.toarray()
    xy = as_numbers(values, f"`obsm[{key!r}]`")
    if xy.ndim != 2 or xy.shape[1] not in {2, 3}:
        raise InputError(f"`obsm[{key!r}]` must have 2 or 3 columns of coordinates, and its shape is {xy.shape}.")
    n_missing = int((~np.isfinite(xy).all(axis=1)).sum())
    if n_missing:
        raise InputError(f"{n_missing:,} cells have a missing or infinite coordinate in `obsm[{key!r}]`. Drop them.")
    return xy


def coordinates_in_obs(adata: AnnData, keys: Sequence[str] | None = None) -> np.ndarray | None:
    """Return the coordinates from these columns of `obs`, or from ones with known names, as scimap stores them."""
    header = [name for name in adata.obs if isinstance(name, str)]
    axes = axes_in(header, keys)
    if not axes:
        return None
    logger.info(f"The coordinates are {listing(chain.from_iterable(axes))} of `obs`.")
    coordinates = []
    for columns in axes:
        values = as_numbers(adata.obs[columns], f"`obs[{columns[0]!r}]`")
        coordinates.append(values.mean(axis=1))
    return np.column_stack(coordinates)


def as_numbers(values: object, name: str) -> np.ndarray:
    """Return an array or a table as floats."""
    try:
        if isinstance(values, pd.DataFrame):
            return values.to_numpy(float, na_value=np.nan)
        return np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only numbers: {error}") from error


def is_sample_column(adata: AnnData, key: str) -> bool:
    """Say whether a column is called like one of samples."""
    return is_called(key, SAMPLE_NAMES) or key == region_key(adata) or str(key).endswith(ORIGIN)


def grouping_columns(adata: AnnData, but: str | None = None) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the codes of each column that could name several samples."""
    for key, values in adata.obs.items():
        is_result_level = f"{key}_soft" in adata.obsm
        if key == but or is_result_level:
            continue
        is_continuous = pd.api.types.is_float_dtype(values) and (values.iloc[:1000].dropna() % 1).any()
        if is_continuous:
            continue
        codes, groups = pd.factorize(values, use_na_sentinel=False)
        most_groups = adata.n_obs / 2 if is_sample_column(adata, key) else min(adata.n_obs / 20, _MOST_IMAGES)
        if 1 < len(groups) <= most_groups:
            yield key, codes.astype(np.int32)
