"""`pp.build_graph`."""

from anndata import AnnData

from hrchy_sc._input.container import Data, require_writable, table_of, target
from hrchy_sc._input.graph import N_NEIGHS, Graph, Recipe
from hrchy_sc._input.layout import LibraryKey
from hrchy_sc._input.names import check_key


def build_graph(
    adata: Data,
    *,
    n_neighs: int = N_NEIGHS,
    library_key: LibraryKey = None,
    spatial_key: str = "spatial",
    max_distance: float | None = None,
    table_key: str | None = None,
    key_added: str = "spatial",
    copy: bool = False,
) -> AnnData | None:
    """Link each cell to its nearest neighbours in its own sample, in both directions.

    Parameters
    ----------
    adata
        An AnnData or a SpatialData.
    n_neighs
        Neighbours of each cell. A sample with fewer cells links all of them.
    library_key
        The column of `obs` that names the samples. Without it, samples that overlap in space are refused; `False`
        treats them as one tissue.
    spatial_key
        The 2 or 3 coordinates in `obsm`. A SpatialData's table that lacks them gets its elements' centroids.
    max_distance
        Leave out longer edges, such as those across a hole or between two cores. In the unit of the coordinates.
    table_key
        The table of a SpatialData.
    key_added
        The prefix of the slots. The other tools read those of `"spatial"`.
    copy
        Return a copy, and leave `adata` as it is.

    Returns
    -------
    Nothing, or the copy. Sets `obsp["spatial_connectivities"]`, `obsp["spatial_distances"]` and
    `uns["spatial_neighbors"]`, as squidpy does.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_samples=2)
    >>> hs.pp.build_graph(adata, library_key="sample")
    >>> adata.obsp["spatial_connectivities"].shape
    (10000, 10000)
    """
    table = table_of(adata, table_key)
    check_key(key_added, "key_added")
    require_writable(table, copy)
    recipe = Recipe.check(n_neighs, max_distance)

    from hrchy_sc._input.builder import through_squidpy  # squidpy takes seconds to import

    graph = Graph.build(adata, table, spatial_key, library_key, recipe, search=through_squidpy)
    table = target(table, copy)
    graph.write(table, key_added)
    return table if copy else None
