"""How many of the finest structures a tissue supports: as many as help to predict hidden cells."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from .. import constants
from ..content.composition import Composition
from ..content.profiles import Profiles
from ..data.neighborhoods import Neighborhoods
from ..data.tiles import TrainingSet
from .partition import reseed_from_misfits
from .patches import Patches
from .scale import Scale, hidden_folds

MOST = 30
"""The most structures that are ever chosen."""


def supported_count(training: TrainingSet, neighborhoods: Neighborhoods, scale: Scale) -> int:
    """Return the number of structures with the best prediction, less a charge for each."""
    folds = hidden_folds(len(training.tissue), scale.typed, scale.hidden_run)
    scores_by_fold = [_scores_along_merges(training, hidden, neighborhoods, scale) for hidden in folds]
    best = int(np.mean(scores_by_fold, axis=0).argmax())
    return best + 2  # the scores start at two structures


def _scores_along_merges(
    training: TrainingSet, hidden: np.ndarray, neighborhoods: Neighborhoods, scale: Scale
) -> list[float]:
    """Merge one pair at a time without seeing the hidden cells. Return the score of 2 structures, of 3, and so on."""
    tissue = training.tissue.hiding(hidden)
    cells = Composition(tissue.types, training.weight, tissue.batch, scale.noise, neighborhoods.wide.device)
    thinned = replace(scale, typed=scale.typed * (1 - constants.HIDDEN))
    patches = Patches(replace(training, tissue=tissue), cells, neighborhoods, thinned)
    scored = hidden
    if scale.repeats:
        # A hidden bin that has shown ones around it may share their cell.
        shown_around = neighborhoods.wide.matrix @ ~hidden
        scored = hidden & (shown_around < constants.HIDDEN)
    held_out = patches.content_of(training.tissue.hiding(~scored).types)

    finest_view, second_view, *_ = patches.views
    soft = patches.cluster(second_view, MOST * 3 // 2)
    soft = patches.refine(soft, rounds=2)
    soft = patches.merge(soft, MOST)
    soft = reseed_from_misfits(patches, soft, finest_view, MOST)
    scores = []
    for n_structures in range(MOST, 1, -1):
        soft = patches.merge(soft, n_structures)
        soft = patches.refine(soft, rounds=2)
        scores.append(_held_out_score(patches, held_out, soft))
    return scores[::-1]


def _held_out_score(patches: Patches, held_out: Composition, soft: Tensor) -> float:
    """Return the log-likelihood of the hidden cells relative to the spatial information, less the charges.

    With enough cells any faint gradient helps a little, so a structure is charged. One that has little in common
    with any other is no part of a gradient. It is not charged, and is kept however small it is.
    """
    counts, baseline = patches.content.count(soft)
    profiles = Profiles.of(counts, patches.content.average)
    likelihood = held_out.mean_log_probability(soft, profiles, baseline)

    divergence = profiles.divergence()
    np.fill_diagonal(divergence, np.inf)
    n_charged = soft.shape[1]
    # Among bins, a few cells of one type would pass as a distinct structure.
    if not patches.scale.repeats:
        n_charged -= int(np.count_nonzero(divergence.min(axis=1) > constants.DISTINCT))
    return likelihood / patches.scale.information - constants.CHARGE * n_charged
