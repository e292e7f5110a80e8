"""`tl.components`."""

import geopandas
import pandas as pd

from hrchy_sc._input.container import Data
from hrchy_sc._result.instances import instances
from hrchy_sc._result.result import Result
from hrchy_sc._result.write import keep_table


def components(
    adata: Data,
    *,
    level: str = "TC",
    min_cells: int | None = None,
    table_key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> geopandas.GeoDataFrame:
    """Find and measure each connected instance of a structure: each follicle, each tumour nest.

    An instance covers the places whose nearest cell is one of its own, out to half a spacing beyond the tissue's
    last cells. Three coordinates are projected onto the first two.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy`.
    level
        The level's column in `obs`.
    min_cells
        Leave out smaller instances. By default 25 cells or 3 spots, since smaller clumps arise by chance.
    table_key
        The table of a SpatialData.
    key_added
        The key in `obs` and `uns`, by default `"<level>_component"`.
    copy
        Only return the table.

    Returns
    -------
    A row for each `component`, with `sample`, `structure`, `parent`, `n_cells`, `area` and `perimeter` in the unit
    of the coordinates, `circularity` (4π area / perimeter²), `solidity` (area over that of the convex hull),
    `elongation` (1 − width / length), the centroid `x` and `y`, and the outline in `geometry`. Also sets
    `obs[key_added]`, missing for cells in no instance, and `uns[key_added]`, the table without the outlines.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_cells=10_000, shape="follicles", sizes=[[50, 30], [12, 8]], n_follicles=4)
    >>> hs.tl.hierarchy(adata, n_cn=4, n_tc=2)
    >>> int((hs.tl.components(adata)["structure"] == "TC2").sum())
    4
    """
    result = Result.find(adata, table_key, level=level)
    table, of_cell = instances(result, level, min_cells)
    name = key_added or f"{level}_component"
    keep_table(result, name, pd.DataFrame(table.drop(columns="geometry")), copy, obs={name: of_cell})
    return table
