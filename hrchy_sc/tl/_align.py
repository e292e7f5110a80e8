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
from hrchy_sc._result.tree import labels_of_clusters, name_clusters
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
    numbers_given = levels or n_cn is not None or n_tc is not None
    asked = check_levels(n_cn, n_tc, levels) if numbers_given else {}
    unknown = asked.keys() - names
    if unknown:
        raise InputError(f"The result has the levels {listing(names)}, not {listing(unknown)}. Pass `levels=`.")
    key_added = key_added or result.key
    keys = level_keys(names, key_added)
    check_room(result.adata, key_added, list(keys), result.record["params"], copy)

    suffix = LOCAL if result.param("aligned") else ""
    local = [complete_labels(result.adata, level + suffix, "level") for level in result.levels]
    local_soft = result.soft(result.levels[0] + suffix)
    unified = _unify(result, local, [asked.get(name) for name in names], profile)

    cluster = unified[0]
    groups_of_clusters = np.column_stack(unified)[_first_cells(cluster)]
    tree = name_clusters(groups_of_clusters, np.bincount(cluster), keys)
    cluster_of_local = cluster[_first_cells(local[0].codes)]
    soft = soft_in_cohort(local_soft, local[0], cluster_of_local)
    labels = labels_of_clusters(cluster, soft, tree)

    loss = result.record["loss"]
    record = {
        **result.record,
        "params": {**result.record["params"], "aligned": True, "profile": profile},
        "tree": tree,
        "colors": nested_colors(tree),
        "fit": digest(cluster),
        "loss": loss.assign(level=loss["level"].cat.rename_categories(list(keys))),
    }
    xy = result.layout().xy
    table = write_result(result.adata, key_added, record, labels, copy)
    write_origin(table, key_added, xy, None)
    local_keys = [level + LOCAL for level in keys]
    obs = dict(zip(local_keys, local, strict=True))
    write_derived(table, key_added, obs=obs, obsm={f"{local_keys[0]}_soft": pd.DataFrame(local_soft)})
    return table if copy else None


def _unify(result: Result, local: list[pd.Categorical], counts: list[int | None], profile: str) -> list[np.ndarray]:
    """Cluster the samples' own structures from the top down. Return each cell's group at each level, finest first."""
    samples = result.samples()
    parent = np.zeros(result.adata.n_obs, int)
    top_down = []
    for labels, count in zip(reversed(local), reversed(counts), strict=True):
        first_cells = _first_cells(labels.codes)
        most_in_a_sample = int(np.bincount(samples.codes[first_cells]).max())
        profiles = _profiles(result, labels, profile)
        group_of_structure = ward_groups(profiles, count or most_in_a_sample, within=parent[first_cells])
        group = group_of_structure[labels.codes]
        top_down.append(group)
        parent = group
    return top_down[::-1]


def _first_cells(codes: np.ndarray) -> np.ndarray:
    """Return the first row that has each code."""
    _, rows = np.unique(codes, return_index=True)
    return rows


def _profiles(result: Result, labels: pd.Categorical, profile: str) -> np.ndarray:
    """Return structures × types."""
    types = result.cell_types()
    if profile == "composition":
        counts = totals(types.matrix, labels.codes)
        return np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12))
    scores = np.zeros((len(labels.categories), len(types.names)))
    typed = np.flatnonzero(types.known)
    for of_sample in rows_by_group(result.samples().codes[typed]):
        if not len(of_sample):
            continue
        rows = typed[of_sample]
        present, structure = np.unique(labels.codes[rows], return_inverse=True)
        scores[present] = -log_p_values(types.matrix[rows], structure, types.fractions) / np.log(10)
    return scores
