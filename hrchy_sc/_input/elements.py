"""The shapes or labels that a SpatialData's table annotates."""

from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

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
    """Return the transformations that put the coordinates of these rows on their element."""
    if (centroids := element_centroids(data, adata)) is None:
        return None
    from spatialdata.transformations import Identity

    systems = _systems(data[adata.obs[region_key(adata)].iloc[rows[0]]])
    # Coordinates are either the centroids that we took, or a reader's, which are in the element's own frame.
    taken = np.abs(centroids[rows, :2] - xy[rows, :2]).mean() < 1e-6 * np.ptp(xy[rows])
    return {next(iter(systems)): Identity()} if taken else deepcopy(systems)
