"""The shapes or labels that a SpatialData's table annotates."""

from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from hrchy_sc._geometry.neighbors import spacing
from hrchy_sc._messages import InputError

from .container import Data


def region_key(adata: AnnData) -> str | None:
    """Return the column that says which element each row belongs to."""
    return adata.uns.get("spatialdata_attrs", {}).get("region_key")


def _systems(element: Any) -> dict[str, Any]:
    """Return an element's transformations, the one to "global" first."""
    from spatialdata.transformations import get_transformation

    systems: Any = get_transformation(element, get_all=True)
    return dict(sorted(systems.items(), key=lambda item: item[0] != "global"))


def element_centroids(data: Data, adata: AnnData) -> np.ndarray | None:
    """Return each row's centroid in its element's main coordinate system, or None if there are no elements."""
    if isinstance(data, AnnData):
        return None
    key = region_key(adata)
    if not key:
        return None
    from spatialdata import get_centroids

    instance_key = adata.uns["spatialdata_attrs"]["instance_key"]
    instances = adata.obs[instance_key].to_numpy()
    centroids = []
    for region, rows in adata.obs.groupby(key, observed=True).indices.items():
        if region not in data:
            return None
        element = data[region]
        main_system = next(iter(_systems(element)))
        points = get_centroids(element, main_system).compute()
        axes = [axis for axis in "xyz" if axis in points]
        points_of_rows = points[axes].reindex(instances[rows])
        centroids.append(points_of_rows.set_axis(rows))
    return pd.concat(centroids).sort_index().to_numpy(float)


def transformations_of(data: Data, adata: AnnData, xy: np.ndarray, rows: np.ndarray) -> dict[str, Any] | None:
    """Return the transformations that put the coordinates of these rows on their element.

    Readers store coordinates in other units than the element's, or as (row, column). So the map from the coordinates
    to the element's centroids is fitted.
    """
    centroids = element_centroids(data, adata)
    if centroids is None:
        return None
    from spatialdata import transformations

    rows = rows[np.isfinite(centroids[rows]).all(axis=1)]
    matrix = _fit_affine(xy[rows, :2], centroids[rows, :2])
    onto_main = transformations.Affine(matrix, ("x", "y"), ("x", "y"))

    region = adata.obs[region_key(adata)].iloc[rows[0]]
    systems = _systems(data[region])
    main_system, *other_systems = systems
    onto: dict[str, Any] = {main_system: onto_main}
    for name in other_systems:
        main_to_element = systems[main_system].inverse()
        onto[name] = transformations.Sequence([onto_main, main_to_element, deepcopy(systems[name])])
    return onto


def _fit_affine(xy: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """Return the 3 × 3 affine matrix that maps the coordinates onto the centroids, by least squares."""
    homogeneous = np.column_stack([xy, np.ones(len(xy))])
    coefficients = np.linalg.lstsq(homogeneous, centroids)[0]
    residuals = np.linalg.norm(homogeneous @ coefficients - centroids, axis=1)
    if len(xy) < 3 or np.median(residuals) > 2 * spacing(centroids):
        raise InputError(
            "No shift, turn or scaling puts the coordinates on the cells of the SpatialData, so they may be local to "
            "each field of view. Fit again with `spatial_key=` for the slide's coordinates, or with a sample for each "
            "field."
        )
    return np.vstack([coefficients.T, [0, 0, 1]])
