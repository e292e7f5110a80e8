"""The graph convolution's aggregation, done once, which leaves a network that reads one row for each cell."""

import numpy as np
import torch
from torch import Tensor

from .diffusion import UNIT, Diffusion
from .settings import Settings
from .tissue import Tissue

SCALES = (2, 4, 8, 16)
"""Reaches of the multiscale inputs, in units of the smoothing."""

_DROPNODE_COPIES = 5
# The paper's convolution sums over 50 neighbours. On a sparser graph it takes more than one hop to see as many.
_PAPER_REACH = 2.4


def dense_types(tissue: Tissue, device: torch.device) -> Tensor:
    """Return the cells × types matrix as a tensor."""
    return torch.as_tensor(tissue.types.toarray(), dtype=torch.float32, device=device)


def composition(mass: Tensor) -> Tensor:
    """Scale rows to sum to 1, so that neighbours without a type do not count. Empty rows stay empty."""
    return mass / mass.sum(dim=-1, keepdim=True).clamp_min(1e-12)


def multiscale(types: Tensor, diffuse: Diffusion, smoothing: float, rows: Tensor | slice = slice(None)) -> Tensor:
    """Return the root of each neighbourhood's composition, as rows × scales × types."""
    # Half precision is far finer than the sampling noise of a neighbourhood, and this is the largest array of a fit.
    out = types.new_empty((len(types[rows]), len(SCALES), types.shape[1]), dtype=torch.float16)
    for i, further in enumerate(np.diff(SCALES, prepend=0).tolist()):
        types = diffuse(types, smoothing, times=further)
        out[:, i] = composition(types[rows]).sqrt_()
    return out


def network_inputs(
    types: Tensor, diffuse: Diffusion, settings: Settings, smoothing: float, rows: Tensor | slice = slice(None)
) -> Tensor:
    """Return what the first layer reads for these rows."""
    match settings.inputs:
        case "multiscale":
            return multiscale(types, diffuse, smoothing, rows).flatten(1)
        case "neighbors":
            # [X, PX] spans the same space as the paper's [X, AX] up to each cell's degree.
            around = diffuse(types, max(_PAPER_REACH * smoothing, 1 / diffuse.hops_per_unit))
            return torch.cat([types[rows] / (_PAPER_REACH * UNIT), around[rows]], dim=1).half()
        case "own":
            return types[rows].half()


def training_inputs(
    types: Tensor, diffuse: Diffusion, settings: Settings, smoothing: float, rows: Tensor, rng: np.random.Generator
) -> Tensor:
    """Return copies × rows × inputs, each copy under its own DropNode mask."""
    if not settings.dropnode:
        return network_inputs(types, diffuse, settings, smoothing, rows)[None]
    copies = []
    for _ in range(_DROPNODE_COPIES):
        # Scaling up here, and not down at inference, gives the same expectation on both sides.
        kept = (rng.random((len(types), 1)) >= settings.dropnode) / (1 - settings.dropnode)
        copies.append(network_inputs(types * types.new_tensor(kept), diffuse, settings, smoothing, rows))
    return torch.stack(copies)
