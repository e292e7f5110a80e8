"""The spatial graph: build ours, or check and use the one that is there."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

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

if TYPE_CHECKING:
    import torch

N_NEIGHS = 20

Search = Callable[[np.ndarray, np.ndarray, int, float | None], sparse.csr_array]
"""A neighbour search. It takes coordinates, samples, `n_neighs` and `max_distance`, and returns the edges' lengths."""


def search_on(device: torch.device) -> Search:
    """Return the neighbour search for a device. All find the same graph."""
    if device.type == "cpu":
        return knn_distances
    from hrchy_sc._geometry import gpu

    return partial(gpu.knn_distances, device=device)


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
    """A spatial graph that matches the cells' current coordinates and samples."""

    layout: Layout
    adjacency: sparse.csr_array
    """Symmetric, without self-loops."""
    recipe: Recipe | None
    """None for the user's own graph."""
    _to_store: dict[str, Any] = field(default_factory=dict)
    """The matrices and parameters that `write` stores. Empty if the graph was read from the AnnData."""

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
        largest_sample = int(np.bincount(layout.codes).max())
        check_edges(adata.n_obs, min(recipe.n_neighs, largest_sample))
        distances = sparse.csr_matrix(search(layout.xy, layout.codes, recipe.n_neighs, recipe.max_distance))
        ones = np.ones_like(distances.data)
        connectivities = sparse.csr_matrix((ones, distances.indices.copy(), distances.indptr.copy()), distances.shape)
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
        to_store = {"connectivities": connectivities, "distances": distances, "params": params}
        return cls(layout, sparse.csr_array(connectivities), recipe, to_store)

    @classmethod
    def rebuild(
        cls,
        data: Data,
        adata: AnnData,
        spatial_key: str | None,
        library_key: LibraryKey,
        recipe: Recipe,
        search: Search,
    ) -> Self:
        """Build a graph in place of any stored one, by default with that one's coordinates and samples."""
        params = _stored_params(adata)
        if library_key is None:
            library_key = params.get("library_key") or None
        spatial_key = spatial_key or params.get("spatial_key", "spatial")
        return cls.build(data, adata, spatial_key, library_key, recipe, search)

    @classmethod
    def obtain(
        cls,
        data: Data,
        adata: AnnData,
        spatial_key: str | None,
        library_key: LibraryKey,
        recipe: Recipe | None = None,
        search: Search = knn_distances,
    ) -> Self:
        """Use the stored graph. Where there is none, or ours no longer fits, build one without storing it."""
        params = _stored_params(adata)
        stored = adata.obsp.get("spatial_connectivities")
        spatial_key = spatial_key or params.get("spatial_key", "spatial")
        is_ours = "fingerprints" in params
        if stored is not None and not is_ours:
            return cls._from_foreign(data, adata, spatial_key, library_key, params)

        if is_ours:
            recipe = Recipe(int(params["n_neighbors"]), float(params["max_distance"]) or None)
            samples_were_named = library_key is not None
            if not samples_were_named:
                library_key = params["library_key"] or None
            if stored is not None:
                layout = Layout.read(data, adata, spatial_key, library_key or None)
                if _still_fits(layout, params["fingerprints"]):
                    return cls(layout, _undirected(stored), recipe)
                why = "was built for other samples" if samples_were_named else "is older than the cells' last change"
                logger.warning(f"The spatial graph {why}, so it is built again with the same settings.")
        return cls.build(data, adata, spatial_key, library_key, recipe or Recipe(), search)

    @classmethod
    def _from_foreign(
        cls, data: Data, adata: AnnData, spatial_key: str, library_key: LibraryKey, params: dict[str, Any]
    ) -> Self:
        """Check and use a stored graph that another tool built."""
        adjacency = _undirected(adata.obsp["spatial_connectivities"])
        if library_key is None:
            sample_column = separated_by(adata, adjacency)
            if sample_column:
                logger.info(
                    f"The spatial graph keeps the groups of `obs[{sample_column!r}]` apart: they are the samples."
                )
                library_key = sample_column
        layout = Layout.read(data, adata, spatial_key, library_key or None)
        if library_key is None:
            refuse_overlap(adata, layout)
        check_foreign(adata, adjacency, layout, params)
        return cls(layout, adjacency, recipe=None)

    def write(self, adata: AnnData, key: str = "spatial") -> None:
        """Store a graph that was built, in squidpy's slots."""
        self.layout.keep_coordinates(adata)
        if self._to_store:
            record = {"params": self._to_store["params"]}
            for kind in ("connectivities", "distances"):
                adata.obsp.pop(f"{key}_{kind}", None)
                if kind in self._to_store:
                    adata.obsp[f"{key}_{kind}"] = self._to_store[kind]
                    record[f"{kind}_key"] = f"{key}_{kind}"
            adata.uns[f"{key}_neighbors"] = record

    def without_distances(self) -> Self:
        """Leave out the lengths of a graph that was built, which no tool reads and which double its size."""
        to_store = {name: value for name, value in self._to_store.items() if name != "distances"}
        return replace(self, _to_store=to_store)


def _stored_params(adata: AnnData) -> dict[str, Any]:
    return adata.uns.get("spatial_neighbors", {}).get("params", {})


def _fingerprints(layout: Layout) -> np.ndarray:
    """Hash each sample's coordinates, in a way that the order of the rows does not change."""
    hashes = pd.util.hash_pandas_object(pd.DataFrame(layout.xy), index=False).to_numpy()
    sums = np.array([hashes[rows].sum() for rows in rows_by_group(layout.codes)])
    return sums.view(np.int64)


def _still_fits(layout: Layout, recorded: np.ndarray) -> bool:
    """Say whether every sample is unchanged since the graph was built. Whole samples may have been dropped."""
    return bool(np.isin(_fingerprints(layout), recorded).all())


def _undirected(stored: Any) -> sparse.csr_array:
    """Return the graph's pattern, symmetric and without self-loops. One that is so already is not copied."""
    graph = sparse.csr_array(stored)
    is_binary = (graph.data == 1).all()
    if is_binary and not graph.diagonal().any() and _is_symmetric(graph):
        return graph
    upper = sparse.triu((graph != 0) + (graph != 0).T, k=1, format="csr").astype(np.float32)
    return sparse.csr_array(upper + upper.T)


def _is_symmetric(graph: sparse.csr_array) -> bool:
    """Compare the products with a random vector from both sides, which is cheaper than a transposed copy."""
    vector = np.random.default_rng(0).integers(1, 1024, graph.shape[0]).astype(np.float32)
    return np.array_equal(graph @ vector, vector @ graph)


def _refuse_isolation(graph: sparse.csr_matrix, layout: Layout, max_distance: float) -> None:
    """Refuse a `max_distance` that leaves most cells without a neighbour."""
    isolated = int((np.diff(graph.indptr) == 0).sum())
    if isolated > graph.shape[0] / 2:
        largest_sample = max(rows_by_group(layout.codes), key=len)
        typical = neighbor_distance(layout.xy[largest_sample], 1)
        raise InputError(
            f"`max_distance={max_distance:g}` leaves {isolated:,} of {graph.shape[0]:,} cells without a neighbour. The "
            f"typical spacing between nearest cells is {typical:.3g}, so try about {8 * typical:.3g}."
        )
