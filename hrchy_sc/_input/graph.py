"""The spatial graph: build ours, or check and use the one that is there."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from hrchy_sc._geometry.neighbors import neighbor_distance, rows_by_group
from hrchy_sc._messages import InputError, logger

from .container import Data
from .foreign_graph import check_foreign, separated_by
from .layout import Layout, LibraryKey
from .limits import check_edges
from .options import positive, whole_number
from .overlap import refuse_overlap

N_NEIGHS = 20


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
    def build(cls, data: Data, adata: AnnData, spatial_key: str, library_key: LibraryKey, recipe: Recipe) -> Self:
        """Build our graph, without storing it."""
        layout = Layout.read(data, adata, spatial_key, library_key or None)
        if library_key is not False:
            refuse_overlap(adata, layout)
        check_edges(adata.n_obs, min(recipe.n_neighs, int(np.bincount(layout.codes).max())))
        from .builder import UndirectedKNN

        builder = UndirectedKNN(layout.codes, recipe.n_neighs, recipe.max_distance)
        connectivities, distances = builder.run(layout.xy)
        if recipe.max_distance is not None:
            _refuse_isolation(connectivities, layout, recipe.max_distance)
        params = builder.uns_params() | {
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
            asked, library_key = library_key, params["library_key"] or None if library_key is None else library_key
            if stored is not None:
                layout = Layout.read(data, adata, spatial_key, library_key or None)
                if _still_fits(layout, params["fingerprints"]):
                    return cls(layout, _undirected(stored), recipe)
                why = "was built for other samples" if asked is not None else "is older than the cells' last change"
                logger.warning(f"The spatial graph {why}, so it is built again with the same settings.")
        elif stored is not None:
            adjacency = _undirected(stored)
            if library_key is None and (library_key := separated_by(adata, adjacency)):
                logger.info(
                    f"The spatial graph keeps the groups of `obs[{library_key!r}]` apart: they are the samples."
                )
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
            slots = {f"{kind}_key": f"{key}_{kind}" for kind in ("connectivities", "distances")}
            adata.obsp[slots["connectivities_key"]] = self._new["connectivities"]
            adata.obsp[slots["distances_key"]] = self._new["distances"]
            adata.uns[f"{key}_neighbors"] = slots | {"params": self._new["params"]}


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
    if (isolated := int((np.diff(graph.indptr) == 0).sum())) > graph.shape[0] / 2:
        typical = neighbor_distance(layout.xy[max(rows_by_group(layout.codes), key=len)], 1)
        raise InputError(
            f"`max_distance={max_distance:g}` leaves {isolated:,} of {graph.shape[0]:,} cells without a neighbour. The "
            f"typical spacing between nearest cells is {typical:.3g}, so try about {8 * typical:.3g}."
        )
