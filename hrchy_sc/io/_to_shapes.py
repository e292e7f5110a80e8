"""`io.to_shapes`."""

import geopandas
from spatialdata.models import ShapesModel

from hrchy_sc._input.container import Data
from hrchy_sc._input.elements import transformations_of
from hrchy_sc._messages import InputError
from hrchy_sc._result.instances import instances, of_sample
from hrchy_sc._result.result import Result


def to_shapes(
    adata: Data,
    *,
    level: str = "TC",
    sample: str | None = None,
    min_cells: int | None = None,
    table_key: str | None = None,
) -> geopandas.GeoDataFrame:
    """Return the outlines of :func:`~hrchy_sc.tl.components` as a shapes element for a SpatialData.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy`. Pass the SpatialData itself, and the outlines get the
        transformations that put them on its cells.
    level
        The level's column in `obs`.
    sample
        The sample, if there are several.
    min_cells
        Leave out smaller instances. By default 25 cells or 3 spots, since smaller clumps arise by chance.
    table_key
        The table of a SpatialData.

    Returns
    -------
    The table of :func:`~hrchy_sc.tl.components`, ready for `sdata.shapes[name] = ...`.

    Examples
    --------
    >>> adata = hs.datasets.simulate()
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> sorted(set(hs.io.to_shapes(adata)["structure"]))
    ['TC1', 'TC2']
    """
    result = Result.find(adata, table_key, level=level)
    table, _ = instances(of_sample(result, sample), level, min_cells)
    if table.empty:
        raise InputError("No instance is large enough. Lower `min_cells`.")
    layout = result.layout()
    sample_name = table["sample"].iloc[0]
    rows = layout.rows()[sample_name]
    transformations = transformations_of(adata, result.adata, layout.xy, rows)
    return ShapesModel.parse(table, transformations=transformations)
