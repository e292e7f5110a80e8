"""The spatial graph: build ours, or check and use the one that is there."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from hrchy_sc._geometry.neighbors import knn_distances, neighbor_distance, rows_by_group
from hrchy_sc._messages import InputError, logger

from .container import Data
from .foreign_graph import check_foreign, separated_by
from .layout import Layout, LibraryKey
from .limits import check_edges
from .options import positive, whole_number
from .overlap import refuse_overlap

N_NEIGHS = 20

Search = Callable[[np.ndarray, np.ndarray, int, float | None], sparse.csr_array]
"""From the coordinates, the samples, `n_neighs` and `max_distance`, to the edges' lengths."""


@dataclass(frozen=True)
class Recipe:
    """How to build a graph."""

    n_neighs: int = N_NEIGHS
    max_distance: float | None = None

    @classmethod
    def check(cls, n_neighs: int, max_distance: float | None) -> Self:
        """Validate the options."""
        distance = None if max_distance is None else positive(max_distance, "max_distance")
        return cls(whole_number(n_neighs, "n_neighs"), distance)


@dataclass(frozen=True)
class Graph:
    """A graph that fits the cells as they are now."""

    layout: Layout
    adjacency: sparse.csr_array
    """Symmetric, without self-loops."""
    recipe: Recipe | None
    """None for the user's own graph."""
    _new: dict[str, Any] = field(default_factory=dict)
    """What `write` has to store."""

    @classmethod
    def build(
        cls,
        data: Data,
        adata: AnnData,
        spatial_key: str,
        library_key: LibraryKey,
        recipe: Recipe,
        search: Search = knn_distances,
    ) -> Self:
        """Build our graph, without storing it."""
        layout = Layout.read(data, adata, spatial_key, library_key or None)
        if library_key is not False:
            refuse_overlap(adata, layout)
        check_edges(adata.n_obs, min(recipe.n_neighs, int(np.bincount(layout.codes).max())))
        distances = sparse.csr_matrix(search(layout.xy, layout.codes, recipe.n_neighs, recipe.max_distance))
        edges = np.ones_like(distances.data), distances.indices.copy(), distances.indptr.copy()
        connectivities = sparse.csr_matrix(edges, distances.shape)
        if recipe.max_distance is not None:
            _refuse_isolation(connectivities, layout, recipe.max_distance)
        params = {
            "coord_type": "generic",
            "n_neighbors": recipe.n_neighs,
            "spatial_key": spatial_key,
            "library_key": library_key or "",
            "max_distance": recipe.max_distance or 0.0,
            "fingerprints": _fingerprints(layout),
        }
        new = {"connectivities": connectivities, "distances": distances, "params": params}
        return cls(layout, sparse.csr_array(connectivities), recipe, new)

    @classmethod
    def obtain(
        cls, data: Data, adata: AnnData, spatial_key: str | None, library_key: LibraryKey, recipe: Recipe | None = None
    ) -> Self:
        """Use the stored graph. Where there is none, or ours no longer fits, build one without storing it."""
        params = adata.uns.get("spatial_neighbors", {}).get("params", {})
        stored = adata.obsp.get("spatial_connectivities")
        spatial_key = spatial_key or params.get("spatial_key", "spatial")
        if "fingerprints" in params:
            recipe = Recipe(int(params["n_neighbors"]), float(params["max_distance"]) or None)
            asked = library_key
            if library_key is None:
                library_key = params["library_key"] or None
            if stored is not None:
                layout = Layout.read(data, adata, spatial_key, library_key or None)
                if _still_fits(layout, params["fingerprints"]):
                    return cls(layout, _undirected(stored), recipe)
                why = "was built for other samples" if asked is not None else "is older than the cells' last change"
                logger.warning(f"The spatial graph {why}, so it is built again with the same settings.")
        elif stored is not None:
            adjacency = _undirected(stored)
            apart = separated_by(adata, adjacency) if library_key is None else None
            if apart:
                logger.info(f"The spatial graph keeps the groups of `obs[{apart!r}]` apart: they are the samples.")
                library_key = apart
            layout = Layout.read(data, adata, spatial_key, library_key or None)
            if library_key is None:
                refuse_overlap(adata, layout)
            check_foreign(adata, adjacency, layout, params)
            return cls(layout, adjacency, None)
        return cls.build(data, adata, spatial_key, library_key, recipe or Recipe())

    def write(self, adata: AnnData, key: str = "spatial") -> None:
        """Store a graph that was built, in squidpy's slots."""
        self.layout.keep_coordinates(adata)
        if self._new:
            record = {"params": self._new["params"]}
            for kind in ("connectivities", "distances"):
                adata.obsp.pop(f"{key}_{kind}", None)
                if kind in self._new:
                    adata.obsp[f"{key}_{kind}"] = self._new[kind]
                    record[f"{kind}_key"] = f"{key}_{kind}"
            adata.uns[f"{key}_neighbors"] = record

    def without_distances(self) -> Self:
        """Leave out the lengths of a graph that was built, which no tool reads and which double its size."""
        return replace(self, _new={name: value for name, value in self._new.items() if name != "distances"})


def _fingerprints(layout: Layout) -> np.ndarray:
    """Hash each sample's coordinates, in a way that the order of the rows does not change."""
    hashes = pd.util.hash_pandas_object(pd.DataFrame(layout.xy), index=False).to_numpy()
    return np.array([hashes[rows].sum() for rows in rows_by_group(layout.codes)]).view(np.int64)


def _still_fits(layout: Layout, recorded: np.ndarray) -> bool:
    return bool(np.isin(_fingerprints(layout), recorded).all())


def _undirected(stored: Any) -> sparse.csr_array:
    """Return the graph's pattern, symmetric and without self-loops. One that is so already is not copied."""
    graph = sparse.csr_array(stored)
    # A product with a random vector shows asymmetry without the cost of a transposed copy.
    probe = np.random.default_rng(0).integers(1, 1024, graph.shape[0]).astype(np.float32)
    if (graph.data == 1).all() and not graph.diagonal().any() and np.array_equal(graph @ probe, probe @ graph):
        return graph
    upper = sparse.triu((graph != 0) + (graph != 0).T, k=1, format="csr").astype(np.float32)
    return sparse.csr_array(upper + upper.T)


def _refuse_isolation(graph: sparse.csr_matrix, layout: Layout, max_distance: float) -> None:
    isolated = int((np.diff(graph.indptr) == 0).sum())
    if isolated > graph.shape[0] / 2:
        typical = neighbor_distance(layout.xy[max(rows_by_group(layout.codes), key=len)], 1)
        raise InputError(
            f"`max_distance={max_distance:g}` leaves {isolated:,} of {graph.shape[0]:,} cells without a neighbour. The "
            f"typical spacing between nearest cells is {typical:.3g}, so try about {8 * typical:.3g}."
        )
