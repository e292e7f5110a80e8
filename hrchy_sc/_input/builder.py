"""Our KNN graph as one of squidpy's graph builders. Importing this module imports squidpy."""

import logging
import warnings
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from hrchy_sc._geometry.neighbors import knn_distances

with warnings.catch_warnings(action="ignore"):  # squidpy's dependencies warn about each other on import
    from squidpy.gr import spatial_neighbors_from_builder
    from squidpy.gr.neighbors import GraphBuilderCSR


_SQUIDPY_LOGGER = logging.getLogger("spatialdata._logging")


def _not_about_libraries(record: logging.LogRecord) -> bool:
    """Hide squidpy's note that it sees one library, which is misleading: the builder keeps the samples apart."""
    return "libraries" not in record.getMessage()


class UndirectedKNN(GraphBuilderCSR):
    """Unlike squidpy's own KNN it is symmetric, breaks ties without bias, and copes with samples of any size."""

    def __init__(self, sample: np.ndarray, n_neighs: int, max_distance: float | None) -> None:
        super().__init__()
        self._sample = sample
        self._n_neighs = n_neighs
        self._max_distance = max_distance

    def build_graph(self, coords: np.ndarray) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
        """Return the connectivities and the distances."""
        distances = sparse.csr_matrix(knn_distances(coords, self._sample, self._n_neighs, self._max_distance))
        connectivities = distances.copy()
        connectivities.data[:] = 1
        return connectivities, distances

    def uns_params(self) -> dict[str, Any]:
        """Return squidpy's record of the graph."""
        return {"coord_type": "generic", "n_neighbors": self._n_neighs}


def through_squidpy(xy: np.ndarray, sample: np.ndarray, k: int, max_distance: float | None) -> sparse.csr_array:
    """Return the edges' lengths. A bare AnnData is used, so that the user's stays as it is until all has succeeded."""
    bare = AnnData(shape=(len(xy), 0), obsm={"spatial": xy})
    _SQUIDPY_LOGGER.addFilter(_not_about_libraries)
    try:
        built = spatial_neighbors_from_builder(bare, UndirectedKNN(sample, k, max_distance), copy=True)
    finally:
        _SQUIDPY_LOGGER.removeFilter(_not_about_libraries)
    return sparse.csr_array(built.distances)
