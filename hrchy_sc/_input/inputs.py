"""Everything that a fit or a prediction reads from an AnnData."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from hrchy_sc._geometry.neighbors import knn_distances
from hrchy_sc._messages import InputError, listing, logger, warn
from hrchy_sc._model import constants
from hrchy_sc._model.data.tissue import Tissue, membership
from hrchy_sc._model.expression.components import Components, Excerpt
from hrchy_sc._model.expression.programs import Moments, Programs, Scores

from .cell_types import CellTypes
from .container import Data, table_of
from .expression import Expression
from .graph import Graph, Recipe, Search
from .guide import read_annotation
from .keys import Keys
from .limits import check_sample
from .names import complete_labels
from .vocabulary import Vocabulary, side_by_side

_ASSUMED_STRUCTURES = 20
"""For the check of memory, which comes before the number of structures is known."""


@dataclass(frozen=True)
class Inputs:
    """Validated types, expression or both, and a graph that fits them."""

    types: CellTypes | None
    expression: Expression | None
    graph: Graph
    batch: np.ndarray
    """Each cell's batch, numbered by first appearance."""
    params: dict[str, Any]
    """The keys and the graph's settings that were used, as a result records them."""
    annotation: pd.Categorical | None = None
    """The regions that the user has drawn."""

    @classmethod
    def read(
        cls, data: Data, keys: Keys, recipe: Recipe | None = None, rebuild: bool = False, search: Search = knn_distances
    ) -> Self:
        """Read the inputs. A graph is built by `recipe` if none is stored, or in any case with `rebuild`."""
        adata = table_of(data, keys.table_key)
        if not adata.n_obs:
            raise InputError("The AnnData has no cells.")
        keys = keys.completed()
        types = CellTypes.read(adata, keys.cell_type_key, keys.proportions_key) if keys.names_types else None
        expression = None if keys.use_rep is None else Expression.read(adata, keys.use_rep, keys.layer)
        annotation = None if keys.guide_key is None else read_annotation(adata, keys.guide_key)
        if rebuild and recipe:
            graph = Graph.rebuild(data, adata, keys.spatial_key, keys.library_key, recipe, search)
        else:
            graph = Graph.obtain(data, adata, keys.spatial_key, keys.library_key, recipe, search)
        batch = _batches(adata, keys.batch_key, types) if keys.batch_key else graph.layout.codes

        largest_group = max(np.bincount(graph.layout.codes).max(), np.bincount(batch).max())
        n_types = len(types.names) if types else 0
        n_program_sides = 2 * constants.MOST_PROGRAMS if expression else 0
        check_sample(int(largest_group), n_types + n_program_sides, _ASSUMED_STRUCTURES)
        if expression:
            expression.note()
        elif types:
            types.note_missing()
        return cls(types, expression, graph, batch, _input_params(graph, keys), annotation)

    @classmethod
    def like(cls, fitted: Mapping[str, Any], data: Data, keys: Keys, search: Search = knn_distances) -> Self:
        """Read the inputs for a prediction. Keys that are not given are taken from `fitted`, the fit's parameters."""
        if keys.names_expression and "use_rep" not in fitted:
            raise InputError("The reference was fitted on cell types, so it cannot read `use_rep` or `layer`.")
        fitted_on_types = "cell_type_key" in fitted or "proportions_key" in fitted
        if keys.names_types and not fitted_on_types:
            raise InputError("The reference was fitted on expression alone, so it cannot read cell types.")
        recipe = Recipe(int(fitted["n_neighs"]), fitted.get("max_distance")) if "n_neighs" in fitted else None
        keys = keys.like(fitted, table_of(data, keys.table_key))
        return cls.read(data, keys, recipe, search=search)

    @property
    def type_names(self) -> list[str]:
        """Return the cell types, if there are any."""
        return self.types.names if self.types else []

    @property
    def region_names(self) -> list[str]:
        """Return the drawn regions, if there are any."""
        return [] if self.annotation is None else list(self.annotation.categories)

    def excerpt(self) -> Excerpt | None:
        """Return the expression of a subsample of cells, if there is any."""
        if self.expression is None:
            return None
        batch = self._corrected_batch
        return self.expression.excerpt(np.zeros_like(self.batch) if batch is None else batch)

    def scores(self, components: Components) -> Scores:
        """Project the expression onto the principal components."""
        if self.expression is None:
            raise InputError("The model reads expression. Pass `use_rep=`.")
        return self.expression.scores(components)

    def moments(self, scores: Scores) -> Moments:
        """Return the sums from which the programs are learned."""
        return Moments.of(scores, self.graph.adjacency, self._corrected_batch)

    def learn(self) -> tuple[Vocabulary, Tissue]:
        """Learn a vocabulary from these cells. Return it, and the tissue described by it."""
        excerpt = self.excerpt()
        if excerpt is None:
            vocabulary = Vocabulary(self.type_names, regions=self.region_names)
            return vocabulary, self.tissue(vocabulary)
        components = Components.learn(excerpt)
        scores = self.scores(components)
        programs = Programs.learn(components, self.moments(scores))
        vocabulary = Vocabulary(self.type_names, programs, self.region_names)
        return vocabulary, self.tissue(vocabulary, scores)

    def tissue(self, vocabulary: Vocabulary, scores: Scores | None = None) -> Tissue:
        """Return what the model sees. `scores` spares projecting the expression again."""
        columns = self.types and self.types.in_order(vocabulary.cell_types)  # None without types
        if vocabulary.programs:
            scores = scores or self.scores(vocabulary.programs.components)
            if not scores.known.all():
                logger.info(f"{(~scores.known).sum():,} cells have no values. They are labelled from their neighbours.")
            fractions = vocabulary.programs.fractions(scores, self._corrected_batch)
            columns = side_by_side(fractions, scores.known, columns)
        layout = self.graph.layout
        return Tissue(self.graph.adjacency, columns, layout.xy, layout.codes, self.batch, self._regions(vocabulary))

    def _regions(self, vocabulary: Vocabulary) -> np.ndarray:
        """Return each cell's position among the vocabulary's regions, or -1."""
        if self.annotation is None:
            return np.full(len(self.batch), -1, np.int16)
        unknown = [name for name in self.region_names if name not in vocabulary.regions]
        if unknown:
            raise InputError(
                f"`obs[{self.params['guide_key']!r}]` has {listing(unknown)}, and the reference was guided by "
                f"{listing(vocabulary.regions)}. Use those names, or drop the column."
            )
        return self.annotation.set_categories(vocabulary.regions).codes.astype(np.int16)

    @property
    def _corrected_batch(self) -> np.ndarray | None:
        """Return the batches whose shift in expression is removed, or None with `batch_key=False`."""
        return None if self.params.get("batch_key") is False else self.batch

    def unseen(self, vocabulary: Vocabulary) -> np.ndarray:
        """Report the types that are not in the vocabulary, and return their share of each cell's row."""
        if self.types is None:
            return np.zeros(len(self.batch))
        names = vocabulary.cell_types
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
        if vocabulary.programs:  # the types weigh as much in a row as one program
            return share / (1 + vocabulary.programs.count)
        return share


def _input_params(graph: Graph, keys: Keys) -> dict[str, Any]:
    """Return the record of where a result's inputs are."""
    params = asdict(keys) | {
        "cell_type_key": None if keys.proportions_key else keys.cell_type_key,
        "spatial_key": graph.layout.spatial_key,
        "library_key": graph.layout.library_key,
        "table_key": None,
        "n_neighs": graph.recipe and graph.recipe.n_neighs,
        "max_distance": graph.recipe and graph.recipe.max_distance,
    }
    return {name: value for name, value in params.items() if value is not None}


def _batches(adata: AnnData, batch_key: str, types: CellTypes | None) -> np.ndarray:
    """Read the batches. A column like the cell types is refused: correcting for it would remove all structure."""
    labels = complete_labels(adata, batch_key, "batch_key")
    codes = pd.factorize(labels.codes)[0].astype(np.int32)
    if types is None:
        return codes
    batch_by_type = membership(codes) @ types.matrix
    n_types_in_batch = np.diff(batch_by_type.indptr)
    share_in_pure_batches = (n_types_in_batch[codes] < 2).mean()
    if len(types.names) > 1 and share_in_pure_batches > 0.5:
        raise InputError(
            f"Most groups of `obs[{batch_key!r}]` hold a single cell type, so they are no batches. Give `batch_key=` "
            "a column of patients, slides or runs."
        )
    return codes
