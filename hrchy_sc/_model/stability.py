"""Repeated fits, for the stability of a choice of numbers."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse

from .blocks import Blocks
from .settings import Settings
from .tissue import Tissue

_HIDDEN = 0.3


def one_run(
    tissue: Tissue, counts: Sequence[int], settings: Settings, smoothing: float | None, seed: int, device: torch.device
) -> tuple[np.ndarray, float]:
    """Return cells × levels of labels, and the loss at the end of training.

    The warm start has no chance in it, so seeds alone would agree on any numbers. Its runs differ in which cells'
    types they are shown.
    """
    if settings.warm_start:
        shown = np.random.default_rng(seed).random(len(tissue)) >= _HIDDEN
        types = sparse.diags_array(shown.astype(np.float32)) @ tissue.types
        types.eliminate_zeros()
        tissue = tissue.with_types(types)
    blocks = Blocks(tissue, device)
    fit = blocks.fit(counts, settings, smoothing, seed)
    labels = fit.model.groups.astype(np.uint8)[blocks.label(fit.model).argmax(axis=1)]
    return labels, float(sum(values[-20:].mean() for values in fit.history.values()))
