"""`tl.align`."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from hrchy_sc._geometry.neighbors import rows_by_group
from hrchy_sc._input.container import Data
from hrchy_sc._input.names import complete_labels
from hrchy_sc._input.options import one_of
from hrchy_sc._input.request import check_levels
from hrchy_sc._messages import InputError, listing
from hrchy_sc._result.colors import nested_colors
from hrchy_sc._result.origin import digest, write_origin
from hrchy_sc._result.per_sample import LOCAL, soft_in_cohort
from hrchy_sc._result.result import Result
from hrchy_sc._result.tree import labels_of_units, name_units
from hrchy_sc._result.write import check_room, level_keys, write_derived, write_result
from hrchy_sc._stats.enrichment import log_p_values, totals
from hrchy_sc._stats.ward import ward_groups


def align(
    adata: Data,
    *,
    n_cn: int | None = None,
    n_tc: int | None = None,
    levels: Mapping[str, int | None] | None = None,
    profile: Literal["composition", "enrichment"] = "composition",
    key: str | None = None,
    table_key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Unify the structures of samples that were fitted alone, by Ward clustering of what they are made of.

    The top level is clustered first, and each lower one inside it, so the unified labels nest.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy` with `per_sample=True`.
    n_cn, n_tc, levels
        The numbers of unified structures. By default, the most that one sample has.
    profile
        `"enrichment"` is the paper's: the scores within each sample. They grow with the number of cells and say
        nothing in a uniform sample, so the default is the root of the type fractions.
    key
        The result in `uns`, if there are several.
    table_key
        The table of a SpatialData.
    key_added
        Write the unified labels as a second result, as in :func:`~hrchy_sc.tl.hierarchy`.
    copy
        Return a copy, and leave `adata` as it is.

    Returns
    -------
    Nothing, or the copy. The slots of :func:`~hrchy_sc.tl.hierarchy` get the unified structures. The samples' own
    stay in `obs["CN_local"]`, `obs["TC_local"]` and `obsm["CN_local_soft"]`, so that the call can be repeated.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_cells=3000, n_samples=2)
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2, library_key="sample", per_sample=True)
    >>> hs.tl.align(adata)
    >>> adata.obs["CN_local"].nunique(), adata.obs["CN"].nunique()
    (12, 6)
    """
    result = Result.find(adata, table_key, key=key)
    one_of(profile, ("composition", "enrichment"), "profile")
    if not result.param("per_sample"):
        raise InputError(
            "These labels are shared by all samples already. `align` follows a fit with `per_sample=True`."
        )
    names = list(result.param("levels"))
    asked = check_levels(n_cn, n_tc, levels) if levels or n_cn is not None or n_tc is not None else {}
    if unknown := asked.keys() - names:
        raise InputError(f"The result has the levels {listing(names)}, not {listing(unknown)}. Pass `levels=`.")
    key_added = key_added or result.key
    keys = level_keys(names, key_added)
    check_room(result.adata, key_added, list(keys), result.record["params"], copy)

    suffix = LOCAL if result.param("aligned") else ""
    local = [complete_labels(result.adata, level + suffix, "level") for level in result.levels]
    local_soft, samples = result.soft(result.levels[0] + suffix), result.samples()
    unified = np.zeros(result.adata.n_obs, int)
    columns: list[np.ndarray] = []
    for name, labels in zip(reversed(names), reversed(local), strict=True):
        first = np.unique(labels.codes, return_index=True)[1]
        count = asked.get(name) or int(np.bincount(samples.codes[first]).max())
        unified = ward_groups(_profiles(result, labels, profile), count, within=unified[first])[labels.codes]
        columns.insert(0, unified)

    first = np.unique(unified, return_index=True)[1]
    tree = name_units(np.column_stack(columns)[first], np.bincount(unified), keys)
    soft = soft_in_cohort(local_soft, local[0], unified[np.unique(local[0].codes, return_index=True)[1]])
    params = {**result.record["params"], "aligned": True, "profile": profile}
    record = {**result.record, "params": params, "tree": tree, "colors": nested_colors(tree), "fit": digest(unified)}
    record["loss"] = record["loss"].assign(level=record["loss"]["level"].cat.rename_categories(list(keys)))
    xy = result.layout().xy
    table = write_result(result.adata, key_added, record, labels_of_units(unified, soft, tree), copy)
    write_origin(table, key_added, xy, None)
    obs = {level + LOCAL: labels for level, labels in zip(keys, local, strict=True)}
    write_derived(table, key_added, obs=obs, obsm={f"{next(iter(obs))}_soft": pd.DataFrame(local_soft)})
    return table if copy else None


def _profiles(result: Result, labels: pd.Categorical, profile: str) -> np.ndarray:
    """Return structures × types."""
    types = result.cell_types()
    if profile == "composition":
        counts = totals(types.matrix, labels.codes)
        return np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12))
    scores, (typed,) = np.zeros((len(labels.categories), len(types.names))), np.nonzero(types.known)
    for rows in filter(len, (typed[part] for part in rows_by_group(result.samples().codes[typed]))):
        present, structure = np.unique(labels.codes[rows], return_inverse=True)
        scores[present] = -log_p_values(types.matrix[rows], structure, types.fractions) / np.log(10)
    return scores
