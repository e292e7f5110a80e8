"""The search for the finest structures. It is deterministic, so the result does not depend on the seed."""

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from .. import constants
from .kmeans import kmeans
from .patches import Patches, harden


def find_structures(patches: Patches, n_structures: int) -> Tensor:
    """Return a hard partition of the patches into at most `n_structures`."""
    soft = _consensus(patches, n_structures)
    for view in patches.views:
        candidate = reseed_from_misfits(patches, soft, view, n_structures)
        soft = max(soft, candidate, key=patches.score)
    return harden(soft)


def find_in_batches(patches: Patches, n_structures: int) -> tuple[Tensor, bool]:
    """Search with and without a version for each batch. Return the partition, and whether it needs the versions.

    Batches that differ only in their mix of structures do not, and versions could only mislead there: a niche that
    fills a sample would be taken for that sample's baseline.
    """
    in_one_batch = patches.in_one_batch()
    shared = find_structures(in_one_batch, n_structures)
    if len(patches.content.batch_sizes) == 1:
        return shared, False
    adapted = find_structures(patches, n_structures)
    gain = patches.score(adapted) - in_one_batch.score(shared) - patches.gain_by_chance()
    least_gain = constants.BATCH_EFFECT * patches.scale.information * patches.content.batch_sizes.sum()
    if gain > least_gain:
        return adapted, True
    return shared, False


def _consensus(patches: Patches, n_structures: int) -> Tensor:
    """Consensus clustering: partition each view twice, and cluster the patches by their assignments in all runs."""
    many = round(constants.OVER_CLUSTERING * n_structures)
    few = max(many // 2, n_structures)
    runs = []
    for view in patches.views:
        for n_initial in (few, many):
            initial = patches.cluster(view, n_initial)
            runs.append(_merge_gradually(patches, initial, n_structures))

    assignments = torch.cat(runs, dim=1).numpy()
    consensus = patches.cluster(assignments, few)
    consensus = patches.merge(consensus, n_structures)
    consensus = patches.refine(consensus, constants.ROUNDS)
    return patches.merge(consensus, n_structures)


def _merge_gradually(patches: Patches, soft: Tensor, n_structures: int) -> Tensor:
    """Merge a third of the structures at a time, and refine the borders in between."""
    while soft.shape[1] > n_structures:
        n_next = max(soft.shape[1] * 2 // 3, n_structures)
        soft = patches.refine(soft, rounds=1)
        soft = patches.merge(soft, n_next)
    return patches.refine(soft, constants.ROUNDS)


def reseed_from_misfits(patches: Patches, soft: Tensor, view: np.ndarray, n_structures: int) -> Tensor:
    """Start new structures from the patches that fit their own worst, and merge back to `n_structures`.

    The cheapest merge is made first, since the weakest structure may hold the patches that a better one needs.
    """
    soft = patches.merge(soft, max(n_structures - 1, 1))
    soft = patches.refine(soft, rounds=2)
    hard = harden(soft).numpy()
    misfit = _misfit(view, hard)
    n_worst = int(np.ceil(constants.MISFITS * len(view)))
    worst = np.argsort(-misfit, kind="stable")[:n_worst]

    labels = hard.argmax(axis=1)
    first_new_label = hard.shape[1]
    labels[worst] = first_new_label + kmeans(view[worst], np.ones(len(worst)), n_structures)
    soft = patches.partition(labels)
    soft = patches.refine(soft, constants.ROUNDS // 2)
    soft = patches.merge(soft, n_structures)
    return patches.refine(soft, constants.ROUNDS // 2)


def _misfit(view: np.ndarray, hard: np.ndarray) -> np.ndarray:
    """Return each patch's squared distance from the nearest line from its structure's centre to another's.

    A patch on a border lies on such a line, so it is no misfit.
    """
    centres = hard.T @ view / hard.sum(axis=0)[:, None]
    residual = view - hard @ centres
    projections = residual @ centres.T
    # Patches × structures: the residual's dot product with the line from the patch's own centre to each centre.
    along_line = projections - (projections * hard).sum(axis=1, keepdims=True)
    squared_lengths = hard @ cdist(centres, centres, "sqeuclidean") + 1e-12
    explained = np.square(along_line.clip(0, squared_lengths)) / squared_lengths
    return np.square(residual).sum(axis=1) - explained.max(axis=1)
