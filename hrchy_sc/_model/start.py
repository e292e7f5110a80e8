"""The warm start: over-cluster at several scales, merge, and take the consensus of the best runs.

Nothing here is random, so the seed cannot send a fit into another of the objective's many optima.
"""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .field import Field, one_hot
from .inputs import composition
from .kmeans import kmeans
from .merging import Prices, merge_to, objective
from .patches import Patches

# A CN holds at least half a neighbourhood, so a detached scrap of tissue gets none of its own.
_SMALLEST_CELLS = 12
_OVER_CLUSTERING = (3, 4, 5)
# In units of the spatial information.
_LABEL_PRICE = 0.05
_STAGES = 3
_SETTLING_ROUNDS = 8

_MOST_CHOSEN = 30
# The scale of the first clustering, for each fold of held-out cells.
_FOLDS = (2, 4, 4, 8)
# A further CN must predict this share of the spatial information. With enough cells, any faint gradient would do.
_WORTH = 0.006


def warm_start(patches: Patches, count: int) -> np.ndarray:
    """Return a CN for each cell of the training set, numbered without gaps, with at most `count` CNs."""
    search = _Search(patches, patches.field(patches.training.tissue.types), patches.scale.border_price)
    runs = [
        search.descend(search.cluster(at_scale, min(factor * count, count + 20 * factor)), count)
        for at_scale in patches.scales()
        for factor in _OVER_CLUSTERING
    ]
    best = sorted(runs, key=search.score, reverse=True)[: len(runs) // 2]
    # Patches that the better runs all put together stay together; the objective settles the rest.
    agreed = search.merge(search.cluster(torch.cat(best, dim=1).numpy(), round(1.5 * count)), count)
    soft = search.merge(search.field.pass_messages(agreed, _SETTLING_ROUNDS), count)
    return np.unique(soft.argmax(dim=1).numpy(), return_inverse=True)[1][patches.of_cell]


def supported_count(patches: Patches) -> int:
    """Return the number of CNs that best predicts the types of held-out cells, along paths of merges."""
    types, scale = patches.training.tissue.types, patches.scale
    predicted = np.zeros((len(_FOLDS), _MOST_CHOSEN + 1))
    for fold, times in enumerate(_FOLDS):
        held = (np.arange(types.shape[0]) % len(_FOLDS) == fold).astype(np.float32)
        unseen = torch.as_tensor((patches.mean @ sparse.diags_array(held) @ types).toarray())
        field = patches.field(sparse.diags_array((1 - held) / np.float32(1 - 1 / len(_FOLDS))) @ types)
        # Held-out cells guard against overfitting here, so borders can be cheaper and thin structures last longer.
        search = _Search(patches, field, scale.border_price / 2)
        around = composition(field.diffuse(field.types, scale.smoothing, times=times))
        soft, count = search.cluster(around.sqrt().numpy(), _MOST_CHOSEN + 10), _MOST_CHOSEN
        while count:
            soft = field.pass_messages(search.merge(field.pass_messages(soft, 2), count), 1)
            likelihood = (unseen * (soft @ field.frequencies(soft) + 1e-9).log()).sum(dim=1)
            predicted[fold, : count + 1] = float(field.weight @ likelihood)
            count = min(count, soft.shape[1]) - 1 - (count > 16)
    gain = predicted.sum(axis=0) / scale.information - _WORTH * np.arange(_MOST_CHOSEN + 1)
    return int(gain[2:].argmax()) + 2


class _Search:
    """Moves between partitions of the patches."""

    def __init__(self, patches: Patches, field: Field, border_price: float) -> None:
        self.field, self._prices = field, Prices(border_price, _LABEL_PRICE * field.scale.information)
        self._smallest = _SMALLEST_CELLS * min(field.scale.smoothing, 1) * float(patches.training.weight.max())

    def cluster(self, points: np.ndarray, count: int) -> Tensor:
        return one_hot(kmeans(points, self.field.weight.numpy(), count), self.field.weight)

    def merge(self, soft: Tensor, count: int) -> Tensor:
        return soft @ one_hot(merge_to(self.field.pool(soft), count, self._prices, self._smallest), soft)

    def descend(self, soft: Tensor, count: int) -> Tensor:
        """Merge in stages, letting the borders move between them."""
        for target in np.geomspace(max(soft.shape[1], count), count, _STAGES + 1)[1:].round():
            soft = self.merge(self.field.pass_messages(soft, 1), int(target))
        return self.field.pass_messages(soft, _SETTLING_ROUNDS)

    def score(self, soft: Tensor) -> float:
        return objective(self.field.pool(one_hot(soft.argmax(dim=1), soft)), self._prices)
