"""Checks of a graph that another tool built, which has left no record of the cells that it was built for."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse
from scipy.spatial import KDTree

from hrchy_sc._geometry.neighbors import probe_rows, rows_by_group
from hrchy_sc._messages import InputError

from .layout import Layout, sample_columns

_FIX = "Build it again, with `hs.pp.build_graph(adata, library_key=...)` or with squidpy."


def _crossing(graph: sparse.csr_array, codes: np.ndarray) -> int:
    return int((np.repeat(codes, np.diff(graph.indptr)) != codes[graph.indices]).sum()) // 2


def separated_by(adata: AnnData, graph: sparse.csr_array) -> str | None:
    """Return the column of samples that no edge crosses, if there is one."""
    return next((key for key, codes in sample_columns(adata).items() if not _crossing(graph, codes)), None)


def check_foreign(adata: AnnData, graph: sparse.csr_array, layout: Layout, params: Mapping[str, Any]) -> None:
    """Refuse a graph that does not fit the cells."""
    if crossing := _crossing(graph, layout.codes):
        raise InputError(f"The spatial graph has {crossing:,} edges between samples of {layout.library_key!r}. {_FIX}")
    if (isolated := int((np.diff(graph.indptr) == 0).sum())) > adata.n_obs / 2:
        raise InputError(f"In the spatial graph, {isolated:,} of {adata.n_obs:,} cells have no neighbour. {_FIX}")
    if _lost_cells(adata, layout, params):
        raise InputError(f"The spatial graph is stale: cells were dropped after it was built. {_FIX}")
    if _elsewhere(graph, layout):
        raise InputError(
            f"The spatial graph is stale: it does not link the cells that are neighbours in "
            f"`obsm[{layout.spatial_key!r}]`. If it holds several samples, pass `library_key=`. Otherwise: {_FIX}"
        )


def _lost_cells(adata: AnnData, layout: Layout, params: Mapping[str, Any]) -> bool:
    """Say whether cells have fewer edges than squidpy's record promises, as those of KNN and Delaunay graphs do."""
    if params.get("coord_type") != "generic" or params.get("radius") is not None:
        return False
    degree = np.diff((sparse.csr_array(adata.obsp["spatial_connectivities"]) != 0).indptr)
    if "n_neighbors" in params:
        short = (degree < params["n_neighbors"]).mean()
    else:
        # A triangulation has six neighbours for each point, less the hull's. Repeated points stay isolated.
        points = np.bincount(layout.codes, degree > 0)
        short = 1 - degree.sum() / max((6 * points - 6 - 8 * np.sqrt(points)).sum(), 1)
    if short <= 0.02 or "spatial_distances" not in adata.obsp:
        return bool(short > 0.02)
    # `percentile=` cuts edges too and is not recorded, but it leaves lengths that end abruptly, not in a thin tail.
    lengths = sparse.csr_array(adata.obsp["spatial_distances"]).data
    return bool((lengths > 0.9 * lengths.max()).mean() < 0.002 or short > 0.6)


def _elsewhere(graph: sparse.csr_array, layout: Layout) -> bool:
    """Say whether, in some sample, most cells are not linked to any of their three nearest."""
    for rows in rows_by_group(layout.codes):
        probes = rows[probe_rows(len(rows), 500)]
        probes = probes[np.diff(graph.indptr)[probes] > 0] if len(rows) > 20 else probes[:0]
        if len(probes):
            nearest = rows[KDTree(layout.xy[rows], balanced_tree=False).query(layout.xy[probes], 4)[1]]
            if graph[probes.repeat(4), nearest.ravel()].reshape(-1, 4).any(axis=1).mean() < 0.8:
                return True
    return False
