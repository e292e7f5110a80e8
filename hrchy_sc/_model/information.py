"""How much a cell's surroundings say about its type: the scale against which borders are priced."""

import torch
from torch import Tensor

from .diffusion import Diffusion
from .inputs import composition

# Neighbourhoods are mixed with the tissue's average by each of these weights, and the best is taken.
_TRUST = (0.2, 0.5, 0.75, 0.9, 0.98)
# Standard errors by which neighbours must beat the average, for the tissue to have structure.
_SIGNIFICANT = 3.0


def spatial_information(types: Tensor, weight: Tensor, baseline: Tensor, diffuse: Diffusion, smoothing: float) -> float:
    """Return the nats per cell that neighbours tell about a cell's type, or 0 if they tell nothing.

    What the sample alone tells (`baseline` has its frequencies for each cell) is left out, as far as anything remains.
    It would raise the price of borders until each patient was one CN.
    """
    total = _predicted(types, weight, diffuse, smoothing)
    by_sample = weight @ torch.xlogy(types, baseline / composition(weight @ types).clamp_min(1e-12)).sum(dim=1)
    return max(total - float(by_sample / weight.sum()), total / 5) if total else 0.0


def sample_frequencies(types: Tensor, sample: Tensor) -> Tensor:
    """Return, for each cell, the type frequencies of its sample."""
    sums = [part.sum(dim=0) for part in types.split(sample.bincount().tolist())]  # a sample's cells are consecutive
    return composition(torch.stack(sums))[sample]


def _predicted(types: Tensor, weight: Tensor, diffuse: Diffusion, smoothing: float) -> float:
    """Return the nats per cell gained by predicting a held-out cell's type from its neighbours, or 0 if none are.

    Alternate cells predict each other, at several reaches, and the best reach counts.
    """
    average = composition(weight @ types).clamp_min(1e-12)
    # The first half of the cells is enough to score, where there are many.
    halves = [slice(0, None, 2), slice(1, None, 2)][: 1 if len(types) > 20_000 else 2]
    gains = types.new_zeros((4, len(_TRUST), len(types)))
    for held_out in halves:
        seen = types.clone()
        seen[held_out] = 0
        for i, further in enumerate((1, 1, 2, 4)):
            seen = diffuse(seen, max(smoothing, 1 / diffuse.hops_per_unit), times=further)
            ratio = composition(seen[held_out] + 1e-9 * average) / average
            for j, trust in enumerate(_TRUST):
                gains[i, j, held_out] = (types[held_out] * (trust * ratio + (1 - trust)).log()).sum(dim=1)
    scored = slice(None) if len(halves) == 2 else halves[0]
    gains, weight = gains[..., scored].flatten(0, 1), weight[scored] / weight[scored].sum()
    mean = gains @ weight
    error = ((gains - mean[:, None]).square() @ weight.square()).sqrt()
    return float(mean.max()) if (mean > _SIGNIFICANT * error + 1e-5).any() else 0.0
