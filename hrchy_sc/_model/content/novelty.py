"""How badly the types around a cell fit the structures there."""

import numpy as np
import torch
from torch import Tensor

from .. import constants
from ..data.neighborhoods import Neighborhoods
from ..data.tiles import TrainingSet
from .composition import Composition
from .profiles import Profiles

_HOPS = 3
# The share of the training cells that count as unusual.
_UNUSUAL = 0.005


def misfit(
    cells: Composition, unseen: Tensor, soft: Tensor, profiles: Profiles, adapts: bool, neighborhoods: Neighborhoods
) -> Tensor:
    """Return the squared Hellinger distance between the types around each cell and those that their CNs predict.

    `unseen` (cells × 1) is each cell's share of types that the model does not know.
    """
    baseline = profiles.average[None]
    if adapts:
        baseline = baseline * (cells.baseline(profiles, soft) / baseline) ** constants.ADAPTATION
    expected = soft @ soft.new_tensor(profiles.shrunk())
    expected *= soft.new_tensor(baseline)[cells.batch if adapts else 0]
    expected *= (cells.typed + unseen) / expected.sum(dim=1, keepdim=True)
    expected = torch.cat([expected, torch.zeros_like(unseen)], dim=1)
    observed = torch.cat([cells.rows(), unseen], dim=1)

    observed = cells.coordinates(neighborhoods.wide.repeat(observed, _HOPS))
    expected = cells.coordinates(neighborhoods.wide.repeat(expected, _HOPS))
    return observed.sub_(expected).square_().sum(dim=1) / 2


def usual_misfit(misfits: Tensor, training: TrainingSet, neighborhoods: Neighborhoods) -> float:
    """Return the misfit that almost no cell exceeds. Cells near a tile's cut edge are noisier, and do not count."""
    intact = misfits.new_tensor(training.intact)[:, None]
    intact_around = neighborhoods.wide.repeat(intact, _HOPS)[:, 0].cpu().numpy()
    counted = intact_around >= np.quantile(intact_around, 0.8) - 1e-3
    values = misfits.cpu().numpy()[counted]
    threshold = np.quantile(values, 1 - _UNUSUAL, weights=training.weight[counted], method="inverted_cdf")
    return max(float(threshold), 1e-4)
