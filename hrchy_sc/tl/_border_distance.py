"""`tl.border_distance`."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData

from hrchy_sc._geometry.border import signed_distance
from hrchy_sc._input.container import Data, require_writable, target
from hrchy_sc._messages import InputError, listing, logger
from hrchy_sc._result.patients import key_list
from hrchy_sc._result.result import Result
from hrchy_sc._result.write import check_derived, write_derived


def border_distance(
    adata: Data,
    structure: str | Sequence[str],
    *,
    level: str | None = None,
    table_key: str | None = None,
    key_added: str = "border_distance",
    copy: bool = False,
) -> AnnData | None:
    """Measure each cell's signed distance to the border of a structure, within its sample.

    The border runs between cells of the structure and the cells that they touch. The edge of the tissue, a hole, and
    the gap between two cores are no border.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy`.
    structure
        The name of a TC or a CN, or a list of them, which are taken as one region.
    level
        The level, where the name occurs at several or in another result than the main one.
    table_key
        The table of a SpatialData.
    key_added
        The column of `obs`.
    copy
        Return a copy, and leave `adata` as it is.

    Returns
    -------
    Nothing, or the copy. Sets `obs[key_added]`, in the unit of the coordinates: negative inside the structure,
    positive outside, and NaN in a sample that has no such border.

    Examples
    --------
    >>> adata = hs.datasets.simulate(shape="follicles")
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> hs.tl.border_distance(adata, "TC2")
    >>> bool((adata.obs.loc[adata.obs["TC"] == "TC2", "border_distance"] < 0).all())
    True
    """
    result = Result.find(adata, table_key, level=level)
    names = key_list(structure)
    if not names:
        raise InputError("`structure` needs at least one name.")
    inside = np.zeros(result.adata.n_obs, bool)
    for name in names:
        labels = result.labels(result.level_of(name, level))
        inside |= labels == name
    require_writable(result.adata, copy)
    check_derived(result, "obs", key_added)
    layout = result.layout()
    distance = np.empty(len(inside))
    samples = layout.rows()
    for rows in samples.values():
        distance[rows] = signed_distance(layout.xy[rows], inside[rows])
    without = [sample for sample, rows in samples.items() if np.isnan(distance[rows[0]])]
    if without:
        logger.info(f"{len(without)} samples have no such border, and their cells get NaN: {listing(without)}.")
    table = target(result.adata, copy)
    write_derived(table, result.key, obs={key_added: distance})
    return table if copy else None
