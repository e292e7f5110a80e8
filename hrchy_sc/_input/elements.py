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
    if isinstance(data, AnnData) or not (key := region_key(adata)):
        return None
    from spatialdata import get_centroids

    instances = adata.obs[adata.uns["spatialdata_attrs"]["instance_key"]].to_numpy()
    centroids = []
    for region, rows in adata.obs.groupby(key, observed=True).indices.items():
        if region not in data:
            return None
        points = get_centroids(data[region], next(iter(_systems(data[region])))).compute()
        centroids.append(points[[axis for axis in "xyz" if axis in points]].reindex(instances[rows]).set_axis(rows))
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
    source, target = np.column_stack([xy[rows, :2], np.ones(len(rows))]), centroids[rows, :2]
    matrix = np.linalg.lstsq(source, target)[0]
    if len(rows) < 3 or np.median(np.linalg.norm(source @ matrix - target, axis=1)) > 2 * spacing(target):
        raise InputError(
            "No shift, turn or scaling puts the coordinates on the cells of the SpatialData, so they may be local to "
            "each field of view. Fit again with `spatial_key=` for the slide's coordinates, or with a sample for each "
            "field."
        )
    onto_main = transformations.Affine(np.vstack([matrix.T, [0, 0, 1]]), ("x", "y"), ("x", "y"))
    (main, into_main), *others = _systems(data[adata.obs[region_key(adata)].iloc[rows[0]]]).items()
    onto_others = {
        name: transformations.Sequence([onto_main, into_main.inverse(), deepcopy(into)]) for name, into in others
    }
    return {main: onto_main} | onto_others
