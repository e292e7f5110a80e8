"""Everything that a fit or a prediction reads from an AnnData."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from hrchy_sc._messages import InputError, listing, warn
from hrchy_sc._model.data.tissue import Tissue, membership

from .cell_types import CellTypes
from .container import Data, table_of
from .graph import Graph, Recipe
from .layout import BatchKey, LibraryKey
from .limits import check_sample
from .names import complete_labels


@dataclass(frozen=True)
class Inputs:
    """Validated types and a graph that fits them."""

    types: CellTypes
    graph: Graph
    batch: np.ndarray
    """Each cell's batch, numbered by first appearance."""
    params: dict[str, Any]
    """Where they came from."""

    @classmethod
    def read(
        cls,
        data: Data,
        table_key: str | None,
        cell_type_key: str | None,
        proportions_key: str | None,
        spatial_key: str | None,
        library_key: LibraryKey,
        batch_key: BatchKey,
        recipe: Recipe | None = None,
        rebuild: bool = False,
    ) -> Self:
        """Read the inputs. `recipe` is for the case that there is no graph, or that one is to be built anyway."""
        adata = table_of(data, table_key)
        if not adata.n_obs:
            raise InputError("The AnnData has no cells.")
        types = CellTypes.read(adata, cell_type_key, proportions_key)
        if rebuild and recipe:
            graph = Graph.build(data, adata, spatial_key or "spatial", library_key, recipe)
        else:
            graph = Graph.obtain(data, adata, spatial_key, library_key, recipe)
        params = _where_from(graph, cell_type_key, proportions_key)
        batch = graph.layout.codes
        if batch_key is not None:
            params["batch_key"] = batch_key
        if batch_key is not None and batch_key is not False:
            batch = _batches(adata, batch_key, types)
        largest = max(np.bincount(graph.layout.codes).max(), np.bincount(batch).max())
        check_sample(int(largest), len(types.names), 20)
        types.note_missing()
        return cls(types, graph, batch, params)

    @classmethod
    def like(
        cls,
        fitted: Mapping[str, Any],
        data: Data,
        table_key: str | None,
        cell_type_key: str | None,
        proportions_key: str | None,
        spatial_key: str | None,
        library_key: LibraryKey,
        batch_key: BatchKey,
    ) -> Self:
        """Read the inputs from where the parameters of a fit say, unless they are named."""
        adata = table_of(data, table_key)
        if cell_type_key is None and proportions_key is None:
            cell_type_key, proportions_key = fitted.get("cell_type_key"), fitted.get("proportions_key")
        if library_key is None and fitted.get("library_key") in adata.obs:
            library_key = fitted["library_key"]
        if batch_key is None and (fitted.get("batch_key") in adata.obs or not fitted.get("batch_key", True)):
            batch_key = fitted["batch_key"] or False
        if spatial_key is None and fitted["spatial_key"] in adata.obsm:
            spatial_key = fitted["spatial_key"]
        recipe = Recipe(int(fitted["n_neighs"]), fitted.get("max_distance")) if "n_neighs" in fitted else None
        return cls.read(data, table_key, cell_type_key, proportions_key, spatial_key, library_key, batch_key, recipe)

    def tissue(self, names: Sequence[str] | None = None) -> Tissue:
        """Return what the model sees, with the types in their own order or in that of `names`."""
        types = self.types.matrix if names is None else self.types.in_order(names)
        return Tissue(self.graph.adjacency, types, self.graph.layout.xy, self.graph.layout.codes, self.batch)

    def unseen(self, names: Sequence[str]) -> np.ndarray:
        """Report the types that are not among these names, and return each cell's share of them."""
        new = [name for name in self.types.shown if name not in set(names)]
        if len(new) == len(self.types.names):
            raise InputError(
                f"None of the cell types ({listing(new, 4)}) is known to the reference ({listing(names, 4)}). "
                "Types are matched by name."
            )
        share = self.types.in_order(new).sum(axis=1)
        if new:
            warn(
                f"The reference has never seen {listing(new)}, which make up {share.mean():.1%} of the cells. They are "
                "labelled from their neighbours, and raise the novelty score."
            )
        return share


def _where_from(graph: Graph, cell_type_key: str | None, proportions_key: str | None) -> dict[str, Any]:
    """Return the record of where a result's inputs are."""
    params = {
        "cell_type_key": None if proportions_key else cell_type_key,
        "proportions_key": proportions_key,
        "spatial_key": graph.layout.spatial_key,
        "library_key": graph.layout.library_key,
        "n_neighs": graph.recipe and graph.recipe.n_neighs,
        "max_distance": graph.recipe and graph.recipe.max_distance,
    }
    return {name: value for name, value in params.items() if value is not None}


def _batches(adata: AnnData, batch_key: str, types: CellTypes) -> np.ndarray:
    """Read the batches. A column that says what cells are would explain all structure away, so it is refused."""
    codes = pd.factorize(complete_labels(adata, batch_key, "batch_key").codes)[0].astype(np.int32)
    types_in_batch = np.diff((membership(codes) @ types.matrix).indptr)
    if len(types.names) > 1 and (types_in_batch[codes] < 2).mean() > 0.5:
        raise InputError(
            f"Most groups of `obs[{batch_key!r}]` hold a single cell type, so they are no batches. Give `batch_key=` "
            "a column of patients, slides or runs."
        )
    return codes
