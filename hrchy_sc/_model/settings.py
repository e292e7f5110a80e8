"""The parts of each preset that a user can change. `docs/method.md` explains each."""

from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class DefaultSettings:
    """The training of the default network. With no steps it keeps its first weights."""

    steps: int = 15
    learning_rate: float = 0.25


@dataclass(frozen=True)
class PaperSettings:
    """The published model."""

    inputs: Literal["neighbors", "own"] = "neighbors"
    tree_search: bool = True
    pruning: bool = True
    alpha_start: float = 0.9
    alpha_end: float = 0.1
    dropnode: float = 0.5
    consistency: float = 1.0
    balance: float = 1.0
    steps: int = 300
    learning_rate: float = 0.01
    batch_edges: int = 512
    hidden: int = 128


Adaptation = Literal["never", "where needed", "always"]
"""Which batches get their own version of the structures. It is "always" if those of the fit needed one."""

Settings = DefaultSettings | PaperSettings

PRESETS: dict[str, type[Settings]] = {"default": DefaultSettings, "paper": PaperSettings}


@dataclass(frozen=True)
class Options:
    """The checked options of a fit."""

    counts: tuple[int | None, ...]
    """The most structures at each level, finest first. None is chosen from the data."""
    settings: Settings
    smoothing: float
    adapts: bool
    """Whether each batch has its own version of the structures."""
    seed: int
    continuous: bool = False
    """Whether the columns include expression programs."""
    guided: bool = False
    """Whether the top level is the user's: that of `lineages`, or else of the tissue's drawn regions."""
    lineages: np.ndarray | None = None
    """Columns × lineages, one-hot."""
