"""A bounded set of tiles, so that a fit costs the same for any number of cells.

Tiles are spread evenly over the samples. Those least like any that were drawn are added, so that a rare structure
is found wherever it lies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize, sparse

from .. import constants
from .blocks import Blocks
from .products import row_means
from .tissue import Tissue, membership

# A tile is compared with others in this many pieces, so that a small structure stands out in one of them.
_PIECES = 8
# There are fewer training cells where cells × types would pass this.
_MOST_ENTRIES = 20_000_000
_CHUNK = 4096


@dataclass(frozen=True)
class Survey:
    """The tiles of a tissue, in its spatial order."""

    sizes: np.ndarray
    sample_sizes: np.ndarray
    """The size of each tile's sample."""
    pieces: sparse.csr_array
    """The square root of the composition of each piece of each tile."""
    regions: np.ndarray
    """A row (tile, region) for each of the user's regions that a tile has cells of."""

    @classmethod
    def of(cls, blocks: Blocks) -> Self:
        """Cut each sample into tiles."""
        sizes, sample_sizes = _tile_sizes(blocks)
        tile = np.repeat(np.arange(len(sizes)), sizes)
        tile_starts = np.cumsum(sizes) - sizes
        position_in_tile = np.arange(len(tile)) - tile_starts[tile]
        # A small tile fills only its first pieces, so that none has too few cells.
        padded_sizes = np.maximum(sizes, constants.TILE // 2)
        piece = tile * _PIECES + position_in_tile * _PIECES // padded_sizes[tile]
        rows = np.concatenate(blocks.samples)
        counts = membership(piece) @ blocks.tissue.types[rows]
        counts.resize((len(sizes) * _PIECES, counts.shape[1]))
        region = blocks.tissue.region[rows]
        tile_has_region = sparse.coo_array((region >= 0, (tile, region.clip(0)))).tocsr()
        regions = np.column_stack(tile_has_region.nonzero())
        return cls(sizes, sample_sizes, row_means(counts).sqrt(), regions)


@dataclass(frozen=True)
class TrainingSet:
    """The cells of the chosen tiles."""

    tissue: Tissue
    weight: np.ndarray
    """Each cell's weight in the objective."""
    intact: np.ndarray
    """Which cells have kept all their neighbours."""
    sample_size: np.ndarray
    """The size of each cell's whole sample."""

    @classmethod
    def draw(cls, blocks: Blocks, tile_weights: np.ndarray) -> Self | None:
        """Take the tiles that have a weight, if there are any."""
        tile_sizes, _ = _tile_sizes(blocks)
        weight = np.repeat(tile_weights, tile_sizes)
        rows = drawn_rows(blocks, tile_weights)
        if not len(rows):
            return None
        tissue = blocks.tissue.take(rows)
        intact = np.diff(tissue.graph.indptr) == np.diff(blocks.tissue.graph.indptr)[rows]
        sample_size = np.bincount(blocks.tissue.sample)[blocks.tissue.sample[rows]]
        return cls(tissue, weight[weight > 0].astype(np.float32), intact, sample_size)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put the draws from several tissues together."""
        return cls(
            Tissue.join([part.tissue for part in parts]),
            np.concatenate([part.weight for part in parts]),
            np.concatenate([part.intact for part in parts]),
            np.concatenate([part.sample_size for part in parts]),
        )


def drawn_rows(blocks: Blocks, tile_weights: np.ndarray) -> np.ndarray:
    """Return the rows of the tiles that have a weight."""
    tile_sizes, _ = _tile_sizes(blocks)
    drawn = np.repeat(tile_weights > 0, tile_sizes)
    return np.concatenate(blocks.samples)[drawn]


def choose_tiles(surveys: Sequence[Survey]) -> list[np.ndarray]:
    """Return, for each survey, the weight of a cell in each tile: 0 if it is not drawn, and at least 1 if it is."""
    sizes = np.concatenate([survey.sizes for survey in surveys])
    sample_sizes = np.concatenate([survey.sample_sizes for survey in surveys])
    pieces = sparse.vstack([survey.pieces for survey in surveys], format="csr")
    budget = min(constants.TRAINING_CELLS, _MOST_ENTRIES // pieces.shape[1])

    # A sample counts by the root of its size, so a large one cannot drown the rest.
    # Samples smaller than a tile are weighted linearly.
    weight = 1 / np.sqrt(np.maximum(sample_sizes, constants.TILE))
    probability = _inclusion_probabilities(weight, sizes, budget)
    # Systematic sampling: a tile is drawn where the rounded running sum of the probabilities rises.
    n_drawn_so_far = np.floor(np.cumsum(probability) + 0.5)
    drawn = np.diff(n_drawn_so_far, prepend=0) > 0
    probability[_unusual_tiles(pieces, drawn)] = 1

    # Each survey numbers its own tiles from 0.
    starts = np.cumsum([0, *(len(survey.sizes) for survey in surveys)])
    regions_by_survey = [np.add(survey.regions, [start, 0]) for survey, start in zip(surveys, starts[:-1], strict=True)]
    regions = np.concatenate(regions_by_survey)
    probability[_guiding_tiles(regions, drawn)] = 1
    drawn |= probability == 1

    weight = np.where(drawn, weight / probability, 0)
    weight /= weight[drawn].min()
    return np.split(weight, starts[1:-1])


def _tile_sizes(blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
    """Return the size of each tile and of its sample. Halving a sample's spatial order again and again gives boxes."""
    sizes, sample_sizes = [], []
    for rows in blocks.samples:
        n_halvings = int(np.ceil(np.log2(len(rows) / constants.TILE)))
        n_tiles = 2 ** max(n_halvings, 0)
        boundaries = np.arange(n_tiles + 1) * len(rows) // n_tiles
        sizes.append(np.diff(boundaries))
        sample_sizes.append(np.full(n_tiles, len(rows)))
    return np.concatenate(sizes), np.concatenate(sample_sizes)


def _inclusion_probabilities(weight: np.ndarray, sizes: np.ndarray, budget: int) -> np.ndarray:
    """Return each tile's probability of being drawn: in proportion to its weight, as far as that stays below 1."""
    if sizes.sum() <= budget:
        return np.ones(len(sizes))

    def cells_over_budget(factor: float) -> float:
        return np.minimum(factor * weight, 1) @ sizes - budget

    factor = optimize.brentq(cells_over_budget, 0, 2 / weight.min())
    return np.minimum(factor * weight, 1)


def _guiding_tiles(regions: np.ndarray, drawn: np.ndarray) -> list[int]:
    """Return some tiles of each of the user's regions that the training set has too few of."""
    added: list[int] = []
    for region in np.unique(regions[:, 1]):
        tiles = regions[regions[:, 1] == region, 0]
        if drawn[tiles].sum() < constants.UNUSUAL_TILES:
            stride = 1 + len(tiles) // constants.UNUSUAL_TILES
            added.extend(tiles[::stride])
    return added


def _unusual_tiles(pieces: sparse.csr_array, drawn: np.ndarray) -> np.ndarray:
    """Return the tiles that hold the pieces least like any drawn piece."""
    if drawn.all():
        return np.empty(0, int)
    typed = np.diff(pieces.indptr) > 0
    drawn_pieces = pieces[np.repeat(drawn, _PIECES)].toarray()

    def best_overlap(first: int) -> np.ndarray:
        # The product of two pieces is their Bhattacharyya coefficient, which is 1 for the same composition.
        overlap = pieces[first : first + _CHUNK].toarray() @ drawn_pieces.T
        return overlap.max(axis=1)

    by_piece = np.concatenate([best_overlap(first) for first in range(0, len(typed), _CHUNK)])
    by_piece = np.where(typed, by_piece, 1)
    by_tile = by_piece.reshape(-1, _PIECES).min(axis=1)
    return np.argsort(by_tile, kind="stable")[: constants.UNUSUAL_TILES]
