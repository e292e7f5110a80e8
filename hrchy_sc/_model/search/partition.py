"""The search for the finest structures. Nothing in it is random, so the seed cannot send it into another optimum."""

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from .. import constants
from .kmeans import kmeans
from .patches import Patches, harden


def find_structures(patches: Patches, count: int) -> Tensor:
    """Return a hard partition of the patches into at most `count` structures."""
    soft = _consensus(patches, count)
    for view in patches.views:
        soft = max(soft, with_misfits(patches, soft, view, count), key=patches.score)
    return harden(soft)


def find_in_batches(patches: Patches, count: int) -> tuple[Tensor, bool]:
    """Search with and without a version for each batch. Return the partition, and whether it needs the versions.

    Batches that differ only in their mix of structures do not, and versions could only mislead there: a niche that
    fills a sample would be taken for that sample's baseline.
    """
    in_one_batch = patches.in_one_batch()
    shared = find_structures(in_one_batch, count)
    if len(patches.content.batch_sizes) == 1:
        return shared, False
    adapted = find_structures(patches, count)
    gain = patches.score(adapted) - in_one_batch.score(shared) - patches.gain_by_chance()
    needed = gain > constants.BATCH_EFFECT * patches.scale.information * patches.content.batch_sizes.sum()
    return (adapted, True) if needed else (shared, False)


def _consensus(patches: Patches, count: int) -> Tensor:
    """Partition each view, and keep together the patches that all runs put together."""
    many = round(constants.OVER_CLUSTERING * count)
    few = max(many // 2, count)
    runs = [_descend(patches, patches.cluster(view, start), count) for view in patches.views for start in (few, many)]
    votes = torch.cat(runs, dim=1).numpy()
    agreed = patches.merge(patches.cluster(votes, few), count)
    return patches.merge(patches.settle(agreed, constants.ROUNDS), count)


def _descend(patches: Patches, soft: Tensor, count: int) -> Tensor:
    """Merge a third of the structures at a time, and let the borders move in between."""
    while soft.shape[1] > count:
        soft = patches.merge(patches.settle(soft, 1), max(soft.shape[1] * 2 // 3, count))
    return patches.settle(soft, constants.ROUNDS)


def with_misfits(patches: Patches, soft: Tensor, view: np.ndarray, count: int) -> Tensor:
    """Found new structures from the patches that are least like their own, and merge back to `count`.

    The weakest structure makes room first, since it may hold the very patches that a better one would be made of.
    """
    hard = harden(patches.settle(patches.merge(soft, max(count - 1, 1)), 2)).numpy()
    misfit = _misfit(view, hard)
    worst = np.argsort(-misfit, kind="stable")[: int(np.ceil(constants.MISFITS * len(view)))]

    labels = hard.argmax(axis=1)
    labels[worst] = hard.shape[1] + kmeans(view[worst], np.ones(len(worst)), count)
    founded = patches.settle(patches.partition(labels), constants.ROUNDS // 2)
    return patches.settle(patches.merge(founded, count), constants.ROUNDS // 2)


def _misfit(view: np.ndarray, hard: np.ndarray) -> np.ndarray:
    """Return each patch's squared distance from the nearest line from its structure's centre to another's.

    A patch on a border lies on such a line, so it is no misfit.
    """
    centres = hard.T @ view / hard.sum(axis=0)[:, None]
    offset = view - hard @ centres
    projections = offset @ centres.T
    along = projections - (projections * hard).sum(axis=1, keepdims=True)
    lengths = hard @ cdist(centres, centres, "sqeuclidean") + 1e-12
    explained = np.square(along.clip(0, lengths)) / lengths
    return np.square(offset).sum(axis=1) - explained.max(axis=1)
