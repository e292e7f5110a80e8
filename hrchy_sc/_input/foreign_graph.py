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


def _crossing(graph: sparse.csr_array, codes: np.ndarray) -> int:
    return int((np.repeat(codes, np.diff(graph.indptr)) != codes[graph.indices]).sum()) // 2


def separated_by(adata: AnnData, graph: sparse.csr_array) -> str | None:
    """Return the column of samples that no edge crosses, if there is one."""
    probes = probe_rows(graph.shape[0])
    edges = graph[probes].tocoo()
    source, target = probes[edges.row], edges.col
    columns = {key: codes for key, codes in grouping_columns(adata) if (codes[source] == codes[target]).all()}
    keys = sorted(columns, key=lambda key: (-columns[key].max(), not is_sample_column(adata, key)))
    return next((key for key in keys if not str(key).endswith(ORIGIN) and not _crossing(graph, columns[key])), None)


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
            f"`obsm[{layout.spatial_key!r}]`. {_FIX}"
        )


def _lost_cells(adata: AnnData, layout: Layout, params: Mapping[str, Any]) -> bool:
    """Say whether cells have fewer edges than squidpy's record promises, as those of KNN and Delaunay graphs do."""
    if params.get("coord_type") != "generic" or params.get("radius") is not None:
        return False
    stored = sparse.csr_array(adata.obsp["spatial_connectivities"]) != 0
    if "n_neighbors" in params:
        # Older releases of squidpy stored the transpose.
        both = (sparse.csr_array(graph) for graph in (stored, stored.T))
        lacking = all(_lacks_neighbors(graph, layout, int(params["n_neighbors"])) for graph in both)
        # They also recorded a number of neighbours for a triangulation, which is symmetric.
        if not lacking or (stored != stored.T).nnz:
            return lacking
    # A triangulation has six neighbours for each point, less the hull's. Repeated points stay isolated.
    degree = np.diff(stored.indptr)
    points = np.bincount(layout.codes, degree > 0)
    short = 1 - degree.sum() / max((6 * points - 6 - 8 * np.sqrt(points)).sum(), 1)
    if short <= 0.02 or "spatial_distances" not in adata.obsp:
        return bool(short > 0.02)
    # `percentile=` cuts edges too and is not recorded, but it leaves lengths that end abruptly, not in a thin tail.
    lengths = sparse.csr_array(adata.obsp["spatial_distances"]).data
    return bool((lengths > 0.9 * lengths.max()).mean() < 0.002)


def _lacks_neighbors(graph: sparse.csr_array, layout: Layout, k: int) -> bool:
    """Say whether cells lack some of their k nearest, although these are nearer than the sample's longest edge.

    `percentile=` is not recorded, but it cuts only the longest edges.
    """
    lacking = []
    for rows, probes, lengths in _probed_edges(graph, layout):
        distance = KDTree(layout.xy[rows], balanced_tree=False).query(layout.xy[probes], list(range(2, k + 2)))[0]
        # Two cells on one point may be left unlinked.
        due = ((distance > 0) & (distance < lengths.max() * (1 - 1e-6))).sum(axis=1)
        lacking.append(np.diff(graph.indptr)[probes] < due)
    return bool(lacking) and bool(np.concatenate(lacking).mean() > 0.02)


def _elsewhere(graph: sparse.csr_array, layout: Layout) -> bool:
    """Say whether, in some sample, many edges are as long as the distance between two cells taken at random."""
    for rows, probes, lengths in _probed_edges(graph, layout):
        strangers = np.random.default_rng(0).permutation(probes)
        typical = np.median(np.linalg.norm(layout.xy[probes] - layout.xy[strangers], axis=1))
        density = len(lengths) / len(probes) / len(rows)
        if (lengths > typical).mean() > 0.1 + 2 * density:
            return True
    return False


def _probed_edges(graph: sparse.csr_array, layout: Layout) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield the rows of each sample that is large enough to judge, some of them, and the lengths of their edges."""
    for rows in rows_by_group(layout.codes):
        probes = rows[probe_rows(len(rows), 500)]
        edges = graph[probes].tocoo()
        if len(rows) > 20 and edges.nnz:
            yield rows, probes, np.linalg.norm(layout.xy[probes[edges.row]] - layout.xy[edges.col], axis=1)
