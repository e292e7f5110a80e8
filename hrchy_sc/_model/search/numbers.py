"""How many of the finest structures a tissue supports: as many as help to predict hidden cells."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from .. import constants
from ..content.composition import Composition
from ..content.profiles import Profiles
from ..data.neighborhoods import Neighborhoods
from ..data.tiles import TrainingSet
from .partition import with_misfits
from .patches import Patches
from .scale import Scale, hidden_folds

MOST = 30
"""The most structures that are ever chosen."""


def supported_count(training: TrainingSet, neighborhoods: Neighborhoods, scale: Scale) -> int:
    """Return the number of structures with the best prediction, less a charge for each."""
    folds = hidden_folds(len(training.tissue), scale.typed, scale.hidden_run)
    paths = [_path(training, hidden, neighborhoods, scale) for hidden in folds]
    return int(np.mean(paths, axis=0).argmax()) + 2


def _path(training: TrainingSet, hidden: np.ndarray, neighborhoods: Neighborhoods, scale: Scale) -> list[float]:
    """Merge one pair at a time without seeing the hidden cells. Return the worth of 2 structures, of 3, and so on."""
    tissue = training.tissue.hiding(hidden)
    cells = Composition(tissue.types, training.weight, tissue.batch, scale.noise, neighborhoods.wide.device)
    thinned = replace(scale, typed=scale.typed * (1 - constants.HIDDEN))
    patches = Patches(replace(training, tissue=tissue), cells, neighborhoods, thinned)
    scored = hidden
    if scale.repeats:
        # A hidden bin that has shown ones around it may share their cell.
        scored = hidden & (neighborhoods.wide.matrix @ ~hidden < constants.HIDDEN)
    unseen = patches.content_of(training.tissue.hiding(~scored).types)

    finest, fine, *_ = patches.views
    soft = patches.merge(patches.settle(patches.cluster(fine, MOST * 3 // 2), 2), MOST)
    soft = with_misfits(patches, soft, finest, MOST)
    worth = []
    for count in range(MOST, 1, -1):
        soft = patches.settle(patches.merge(soft, count), 2)
        worth.append(_worth(patches, unseen, soft))
    return worth[::-1]


def _worth(patches: Patches, unseen: Composition, soft: Tensor) -> float:
    """Return the log-likelihood of the hidden cells in units of the spatial information, less the charges.

    With enough cells any faint gradient helps a little, so a structure is charged. One that has little in common
    with any other is no part of a gradient. It goes free, and is kept however small it is.
    """
    counts, baseline = patches.content.count(soft)
    profiles = Profiles.of(counts, patches.content.average)
    likelihood = unseen.mean_log_probability(soft, profiles, baseline)

    divergence = profiles.divergence()
    np.fill_diagonal(divergence, np.inf)
    distinct = np.count_nonzero(divergence.min(axis=1) > constants.DISTINCT)
    # Among bins, a few cells of one type would pass as such a structure.
    charged = soft.shape[1] - (0 if patches.scale.repeats else distinct)
    return likelihood / patches.scale.information - constants.CHARGE * charged
