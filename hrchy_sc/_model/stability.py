"""Repeated fits, for the stability of a choice of numbers."""

import numpy as np
import torch

from .data.tissue import Tissue
from .driver import run_here
from .settings import DefaultSettings, Options

_HIDDEN = 0.3


def one_run(tissue: Tissue, options: Options, device: torch.device) -> tuple[np.ndarray, float]:
    """Return cells × levels of labels, and the loss at the end of training.

    The default preset has no chance in it, so seeds alone would agree on any numbers. Its runs differ in
    which cells' types they are shown.
    """
    if isinstance(options.settings, DefaultSettings):
        tissue = tissue.hiding(np.random.default_rng(options.seed).random(len(tissue)) < _HIDDEN)
    fitted, _, soft = run_here(tissue, options, device)
    labels = fitted.model.groups.astype(np.uint8)[soft.argmax(axis=1)]
    last = 1 + options.settings.steps // 10
    return labels, float(sum(values[-last:].mean() for values in fitted.history.values()))
