"""An AnnData from plain tables."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .names import as_column, as_labels

PROPORTIONS = "proportions"
UNIT = "spatial_unit"
"""The key in `uns` of the coordinates' unit, for scale bars."""


def from_table(
    obs: pd.DataFrame, xy: np.ndarray, fractions: pd.DataFrame | None = None, ids: pd.Series | None = None
) -> AnnData:
    """Return an AnnData without `X` that can be saved: text becomes categories, and cells are named by ID or row."""
    columns = {}
    for name, values in obs.items():
        is_numeric = pd.api.types.is_numeric_dtype(values)
        columns[as_column(str(name))] = values.array if is_numeric else as_labels(values)
    index = np.arange(len(xy)).astype(str) if ids is None else ids.to_numpy(object)
    adata = AnnData(obs=pd.DataFrame(columns, index=index), obsm={"spatial": xy})
    if fractions is not None:
        named = fractions.rename(columns=lambda name: as_column(str(name)))
        adata.obsm[PROPORTIONS] = named.set_axis(adata.obs_names)
    return adata
