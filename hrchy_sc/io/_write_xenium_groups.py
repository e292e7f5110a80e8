"""`io.write_xenium_groups`."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from hrchy_sc._input.container import Data
from hrchy_sc._input.options import one_of
from hrchy_sc._messages import InputError
from hrchy_sc._result.colors import hex_color
from hrchy_sc._result.result import Result

from ._write_csv import write_csv


def write_xenium_groups(
    adata: Data,
    path: str | os.PathLike[str],
    *,
    level: str = "CN",
    sample: str | None = None,
    table_key: str | None = None,
) -> None:
    """Write one level's labels and colours as cell groups, which Xenium Explorer imports under Cells.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy`, with Xenium's IDs in `obs["cell_id"]` or as its `obs_names`.
    path
        The CSV file to write. It has the columns `cell_id`, `group` and `color`.
    level
        The level's column in `obs`.
    sample
        The sample, if there are several. A file belongs to one region of a slide.
    table_key
        The table of a SpatialData.

    Examples
    --------
    >>> adata = hs.datasets.simulate()
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> hs.io.write_xenium_groups(adata, "groups.csv")
    """
    result = Result.find(adata, table_key, level=level)
    samples = result.samples()
    if sample is not None or len(samples.categories) > 1:
        one_of(sample, samples.categories, "sample")
    rows = slice(None) if sample is None else np.flatnonzero(samples == sample)
    ids = cell_ids(result)[rows]
    if not ids.is_unique:
        raise InputError("The cell IDs are not distinct. Put Xenium's own in `obs['cell_id']`.")
    labels = result.labels(level)[rows]
    palette = result.colors(level).map(hex_color).to_numpy()
    groups = pd.DataFrame({"cell_id": ids, "group": labels, "color": palette[labels.codes]})
    write_csv(groups, Path(path), marked=False)


def cell_ids(result: Result) -> pd.Index:
    """Return the instrument's IDs of the cells."""
    return pd.Index(result.adata.obs.get("cell_id", result.adata.obs_names))
