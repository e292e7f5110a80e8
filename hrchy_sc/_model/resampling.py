"""Fits to resampled cells, and what they show about a given result."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy.sparse.csgraph import dijkstra

from hrchy_sc._geometry.neighbors import rows_by_group

from . import constants
from .content.composition import Composition
from .content.profiles import Profiles
from .data.blocks import Blocks
from .data.neighborhoods import Neighborhoods
from .data.products import CPU, one_hot, to_numpy
from .data.tiles import Survey, TrainingSet, choose_tiles, drawn_rows
from .data.tissue import Tissue, group_means, renumber
from .fit import fit
from .settings import DefaultSettings, Options

_HIDDEN = 0.3
# Two epochs settle the tree, and further ones only move borders.
_STEPS = 6
# With fewer batches than this, their tiles are resampled instead.
_ENOUGH_BATCHES = 5
_SMALL_TILE = 64


@dataclass(frozen=True)
class Refit:
    """The labels of one fit (cells × levels), and the cells that it has not seen."""

    labels: np.ndarray
    hidden: np.ndarray


@dataclass(frozen=True)
class Resampler:
    """The training set of a tissue, so that the cost does not grow with its size."""

    training: TrainingSet

    @classmethod
    def of(cls, tissue: Tissue) -> tuple[Self, np.ndarray]:
        """Draw the training set. Also return where its cells are in the tissue."""
        blocks = Blocks(tissue)
        (tile_weights,) = choose_tiles([Survey.of(blocks)])
        training = TrainingSet.draw(blocks, tile_weights)
        assert training is not None  # the only part always has a tile drawn
        return cls(training), drawn_rows(blocks, tile_weights)

    @cached_property
    def neighborhoods(self) -> Neighborhoods:
        """Return those of the training set."""
        return Neighborhoods.of(self.training.tissue, CPU)

    def refit(self, options: Options, seed: int, device: torch.device) -> Refit:
        """Hide some cells, weight the batches or the tiles at random (a Bayesian bootstrap), and fit unguided."""
        options = replace(options, settings=DefaultSettings(steps=_STEPS), guided=False, lineages=None)
        rng = np.random.default_rng(seed)
        tissue = self.training.tissue
        hidden = rng.random(len(tissue)) < _HIDDEN
        if tissue.batch.max() + 1 >= _ENOUGH_BATCHES:
            bootstrap_group = tissue.batch
        else:
            bootstrap_group = np.arange(len(tissue)) // _SMALL_TILE
        group_weight = rng.exponential(size=bootstrap_group.max() + 1)
        weight = self.training.weight * group_weight[bootstrap_group]

        shown = tissue.hiding(hidden)
        resampled = replace(self.training, tissue=shown, weight=weight)
        model = fit(resampled, options, device, advance=lambda: None).model
        cluster = model.label(shown, device).argmax(axis=1)
        return Refit(model.groups[cluster], hidden)

    def describe(self, structure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return structures × columns of frequencies, free of batch effects, and the contact between structures."""
        tissue = self.training.tissue
        cells = Composition(tissue.types, self.training.weight, tissue.batch, 1.0, CPU)
        counts, _ = cells.count(one_hot(structure))
        profiles = Profiles.of(counts, cells.average)
        frequencies = profiles.enrichment * cells.average + constants.RARE_TYPE * cells.average.mean()
        return frequencies, self._contact(structure)

    def step(self, refit: Refit, parent: np.ndarray) -> float:
        """Return how sharp the borders between touching CNs of different parents are.

        That is the difference in types between the halves of two CNs that face each other, relative to that between
        the whole CNs.

        It is 1 at sharp borders, and 0.5 between the bands of a gradient. It is measured on the hidden cells, since
        borders are drawn where the others happen to differ. A CN of the refit gets the `parent` of most of its cells.
        """
        tissue = self.training.tissue
        values = tissue.types.toarray()
        average = values.mean(axis=0)
        values -= group_means(values, tissue.batch)[tissue.batch]
        values /= np.sqrt(average + average.mean())
        cn = renumber(refit.labels[:, 0])
        members = rows_by_group(cn)
        parent_of = np.array([np.bincount(parent[rows]).argmax() for rows in members])
        different_parents = parent_of[:, None] < parent_of  # each pair once
        contact = self._contact(cn) * different_parents
        graph = self.neighborhoods.near.matrix
        distance_to = [dijkstra(graph, indices=rows, unweighted=True, min_only=True) for rows in members]

        def means(own: int, other: int) -> np.ndarray:
            """Return the means of a CN's shown cells, its hidden ones, and the half of those nearer to the other CN."""
            distance = distance_to[other]
            reachable = np.isfinite(distance[members[own]])
            rows = members[own][reachable]
            shown = rows[~refit.hidden[rows]]
            hidden = rows[refit.hidden[rows]]
            nearest_first = hidden[np.argsort(distance[hidden], kind="stable")]
            nearer_half = nearest_first[: (len(hidden) + 1) // 2]
            subsets = shown, hidden, nearer_half
            return np.array([values[cells].sum(axis=0) / max(len(cells), 1) for cells in subsets])

        # The differences among hidden cells are projected on that among shown cells, whose noise is independent.
        whole_difference = half_difference = 0.0
        for first, second in np.argwhere(contact > 0):
            direction, between_wholes, between_halves = means(first, second) - means(second, first)
            weighted_direction = contact[first, second] * direction
            whole_difference += weighted_direction @ between_wholes
            half_difference += weighted_direction @ between_halves
        return half_difference / whole_difference if whole_difference > 0 else 0.0

    def _contact(self, structure: np.ndarray) -> np.ndarray:
        member = one_hot(structure)
        contact = to_numpy(member.T @ (self.neighborhoods.near @ member))
        return (contact + contact.T) / 2
