"""`datasets.osmfish`."""

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData

from hrchy_sc._input.build import UNIT, from_table

from ._download import fetch

_MICRONS_PER_PIXEL = 0.065


def osmfish() -> AnnData:
    """Load the mouse somatosensory cortex: osmFISH, 4,839 cells, 33 genes (Codeluppi et al., Nature Methods 2018).

    Returns
    -------
    `X` has raw counts. `obs` has the study's 11 regions in `"truth_CN"` and its cell clusters in `"cluster"`. The
    cells that it excluded are left out. Coordinates are in µm.

    Examples
    --------
    >>> adata = hs.datasets.osmfish()  # doctest: +SKIP
    """
    (path,) = fetch("osmFISH_SScortex_mouse_all_cells.loom")
    with h5py.File(path, "r") as loom:
        cells = pd.DataFrame({name: values[:] for name, values in loom["col_attrs"].items()})
        genes = loom["row_attrs/Gene"][:].astype(str)
        counts = loom["matrix"][:].T.astype(np.float32)
    valid = cells["Valid"].to_numpy(bool)
    cells = cells[valid]
    obs = pd.DataFrame({"truth_CN": cells["Region"], "cluster": cells["ClusterName"]})
    located = from_table(obs, cells[["X", "Y"]].to_numpy() * _MICRONS_PER_PIXEL)
    var = pd.DataFrame(index=genes)
    return AnnData(counts[valid], located.obs, var, obsm=dict(located.obsm), uns={UNIT: "µm"})
