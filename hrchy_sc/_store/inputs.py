"""Everything that a fit or a prediction reads from an AnnData."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hrchy_sc._messages import InputError, listing, warn
from hrchy_sc._model.tissue import Tissue

from .cell_types import CellTypes
from .container import Data, table_of
from .graph import Graph, Recipe
from .layout import LibraryKey
from .limits import check_sample
from .write import input_params


@dataclass(frozen=True)
class Inputs:
    """Validated types and a graph that fits them."""

    types: CellTypes
    graph: Graph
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
        check_sample(int(np.bincount(graph.layout.codes).max()), len(types.names), 20)
        types.note_missing()
        return cls(types, graph, input_params(graph, cell_type_key, proportions_key))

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
    ) -> Self:
        """Read the inputs from where the parameters of a fit say, unless they are named."""
        adata = table_of(data, table_key)
        if cell_type_key is None and proportions_key is None:
            cell_type_key, proportions_key = fitted.get("cell_type_key"), fitted.get("proportions_key")
        if library_key is None and fitted.get("library_key") in adata.obs:
            library_key = fitted["library_key"]
        if spatial_key is None and fitted["spatial_key"] in adata.obsm:
            spatial_key = fitted["spatial_key"]
        recipe = Recipe(int(fitted["n_neighs"]), fitted.get("max_distance")) if "n_neighs" in fitted else None
        return cls.read(data, table_key, cell_type_key, proportions_key, spatial_key, library_key, recipe)

    def tissue(self, names: Sequence[str] | None = None) -> Tissue:
        """Return what the model sees, with the types in their own order or in that of `names`."""
        types = self.types.matrix if names is None else self.types.in_order(names)
        return Tissue(self.graph.adjacency, types, self.graph.layout.xy, self.graph.layout.codes)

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
