"""Checks of a graph that another tool built, which has left no record of the cells that it was built for."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse
from scipy.spatial import KDTree

from hrchy_sc._geometry.neighbors import probe_rows, rows_by_group
from hrchy_sc._messages import InputError

from .layout import ORIGIN, Layout, grouping_columns, is_sample_column

_FIX = "Build it again, with `hs.pp.build_graph(adata, library_key=...)` or with squidpy."


def _count_crossing_edges(graph: sparse.csr_array, codes: np.ndarray) -> int:
    """Count the edges of a symmetric graph whose two cells have different codes."""
    source_codes = np.repeat(codes, np.diff(graph.indptr))
    target_codes = codes[graph.indices]
    return int((source_codes != target_codes).sum()) // 2


def separated_by(adata: AnnData, graph: sparse.csr_array) -> str | None:
    """Return the column of samples that no edge crosses, if there is one."""
    # The edges of a few cells rule out most columns cheaply.
    probes = probe_rows(graph.shape[0])
    edges = graph[probes].tocoo()
    source = probes[edges.row]
    target = edges.col
    candidates = {key: codes for key, codes in grouping_columns(adata) if (codes[source] == codes[target]).all()}

    def most_groups_first(key: str) -> tuple[int, bool]:
        return -candidates[key].max(), not is_sample_column(adata, key)

    for key in sorted(candidates, key=most_groups_first):
        if not str(key).endswith(ORIGIN) and not _count_crossing_edges(graph, candidates[key]):
            return key
    return None


def check_foreign(adata: AnnData, graph: sparse.csr_array, layout: Layout, params: Mapping[str, Any]) -> None:
    """Refuse a graph that does not fit the cells."""
    n_crossing = _count_crossing_edges(graph, layout.codes)
    if n_crossing:
        raise InputError(
            f"The spatial graph has {n_crossing:,} edges between samples of {layout.library_key!r}. {_FIX}"
        )
    n_isolated = int((np.diff(graph.indptr) == 0).sum())
    if n_isolated > adata.n_obs / 2:
        raise InputError(f"In the spatial graph, {n_isolated:,} of {adata.n_obs:,} cells have no neighbour. {_FIX}")
    if _lost_cells(adata, layout, params):
        raise InputError(f"The spatial graph is stale: cells were dropped after it was built. {_FIX}")
    if _links_distant_cells(graph, layout):
        raise InputError(
            f"The spatial graph is stale: it does not link the cells that are neighbours in "
            f"`obsm[{layout.spatial_key!r}]`. {_FIX}"
        )


def _lost_cells(adata: AnnData, layout: Layout, params: Mapping[str, Any]) -> bool:
    """Say whether a KNN or Delaunay graph has fewer edges than squidpy's recorded parameters imply."""
    if params.get("coord_type") != "generic" or params.get("radius") is not None:
        return False
    stored = sparse.csr_array(adata.obsp["spatial_connectivities"]) != 0
    if "n_neighbors" in params:
        k = int(params["n_neighbors"])
        if not _lacks_neighbors(sparse.csr_array(stored), layout, k):
            return False
        # Older releases of squidpy stored the transpose.
        if not _lacks_neighbors(sparse.csr_array(stored.T), layout, k):
            return False
        # They also recorded a number of neighbours for a triangulation, which is symmetric.
        is_symmetric = (stored != stored.T).nnz == 0
        if not is_symmetric:
            return True
    return _triangulation_lacks_edges(adata, stored, layout)


def _triangulation_lacks_edges(adata: AnnData, graph: sparse.csr_array, layout: Layout) -> bool:
    # A triangulation has six neighbours for each point, less the hull's. Repeated points stay isolated.
    degree = np.diff(graph.indptr)
    n_points = np.bincount(layout.codes, weights=degree > 0)
    expected_degree_sum = (6 * n_points - 6 - 8 * np.sqrt(n_points)).sum()
    missing_share = 1 - degree.sum() / max(expected_degree_sum, 1)
    if missing_share <= 0.02:
        return False
    if "spatial_distances" not in adata.obsp:
        return True
    # `percentile=` cuts edges too and is not recorded, but it leaves lengths that end abruptly, not in a thin tail.
    lengths = sparse.csr_array(adata.obsp["spatial_distances"]).data
    share_near_longest = (lengths > 0.9 * lengths.max()).mean()
    return bool(share_near_longest < 0.002)


def _lacks_neighbors(graph: sparse.csr_array, layout: Layout, k: int) -> bool:
    """Say whether cells lack some of their k nearest, although these are nearer than the sample's longest edge.

    `percentile=` is not recorded, but it cuts only the longest edges.
    """
    degree = np.diff(graph.indptr)
    neighbor_ranks = list(range(2, k + 2))  # the nearest point is the cell itself
    lacking = []
    for rows, probes, lengths in _probed_edges(graph, layout):
        tree = KDTree(layout.xy[rows], balanced_tree=False)
        distance, _ = tree.query(layout.xy[probes], neighbor_ranks)
        # Two cells on one point may be left unlinked.
        should_be_linked = (distance > 0) & (distance < lengths.max() * (1 - 1e-6))
        lacking.append(degree[probes] < should_be_linked.sum(axis=1))
    if not lacking:
        return False
    return bool(np.concatenate(lacking).mean() > 0.02)


def _links_distant_cells(graph: sparse.csr_array, layout: Layout) -> bool:
    """Say whether, in some sample, many edges are as long as the distance between two cells taken at random."""
    for rows, probes, lengths in _probed_edges(graph, layout):
        shuffled = np.random.default_rng(0).permutation(probes)
        random_distance = np.median(np.linalg.norm(layout.xy[probes] - layout.xy[shuffled], axis=1))
        mean_degree = len(lengths) / len(probes)
        density = mean_degree / len(rows)
        if (lengths > random_distance).mean() > 0.1 + 2 * density:
            return True
    return False


def _probed_edges(graph: sparse.csr_array, layout: Layout) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each sample that is large enough to judge, yield its rows, a subsample, and the subsample's edge lengths."""
    for rows in rows_by_group(layout.codes):
        probes = rows[probe_rows(len(rows), 500)]
        edges = graph[probes].tocoo()
        if len(rows) > 20 and edges.nnz:
            offsets = layout.xy[probes[edges.row]] - layout.xy[edges.col]
            yield rows, probes, np.linalg.norm(offsets, axis=1)
