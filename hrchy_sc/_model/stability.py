"""Repeated fits, for the stability of a choice of numbers."""

import numpy as np
import torch

from .data.tissue import Tissue
from .driver import run_here
from .settings import DefaultSettings, Options

_HIDDEN = 0.3


def one_run(tissue: Tissue, options: Options, device: torch.device) -> tuple[np.ndarray, float]:
    """Return cells × levels of labels, and the loss at the end of training.

    The default preset is deterministic, so runs that differ only in their seed would always agree. Each of its runs
    therefore hides the types of other cells.
    """
    if isinstance(options.settings, DefaultSettings):
        rng = np.random.default_rng(options.seed)
        hidden = rng.random(len(tissue)) < _HIDDEN
        tissue = tissue.hiding(hidden)
    fitted, _, soft = run_here(tissue, options, device)
    labels = fitted.model.groups.astype(np.uint8)[soft.argmax(axis=1)]
    n_last_steps = 1 + options.settings.steps // 10
    final_loss = sum(values[-n_last_steps:].mean() for values in fitted.history.values())
    return labels, float(final_loss)
