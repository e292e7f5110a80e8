"""The passes over a whole tissue, one block of samples at a time: survey, draw, label."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from .fit import Fit, fit
from .model import Model
from .plan import Plan, noise_level, noise_sums
from .settings import Settings
from .tissue import Tissue
from .training_set import TrainingSet


class Blocks:
    """A tissue with its cells put in the order that the model expects. Results come back in the tissue's own order."""

    def __init__(self, tissue: Tissue, device: torch.device) -> None:
        self.tissue, self._device, self._rows = tissue, device, tissue.blocks()
        self._only = tissue.take(self._rows[0]) if len(self._rows) == 1 else None

    def __iter__(self) -> Iterator[tuple[np.ndarray, Tissue]]:
        return ((rows, self._only or self.tissue.take(rows)) for rows in self._rows)

    def noise_sums(self) -> np.ndarray:
        """Return the sums that `noise_level` needs."""
        return np.sum([noise_sums(self.tissue.types[rows]) for rows in self._rows], axis=0)

    def draw(self, plan: Plan, settings: Settings, seed: int, first_sample: int = 0) -> TrainingSet:
        """Take this tissue's part of the training set. Its first sample has this number in the plan."""
        return TrainingSet.join(
            [
                TrainingSet.draw(block, first_sample + self.tissue.sample[rows[0]], plan, settings, seed, self._device)
                for rows, block in self
            ]
        )

    def fit(
        self,
        counts: Sequence[int | None],
        settings: Settings,
        smoothing: float | None,
        seed: int,
        advance: Callable[[], object] = lambda: None,
    ) -> Fit:
        """Fit a model to this tissue alone."""
        sizes, n_types = np.bincount(self.tissue.sample), self.tissue.types.shape[1]
        plan = Plan.make(sizes, n_types, noise_level(self.noise_sums()), smoothing)
        return fit(self.draw(plan, settings, seed), plan, counts, settings, seed, self._device, advance)

    def label(self, model: Model, advance: Callable[[float], object] = lambda share: None) -> np.ndarray:
        """Return cells × units. `advance` hears the share of the cells that each block adds."""
        soft = np.empty((len(self.tissue), len(model.groups)), np.float32)
        for rows, block in self:
            soft[rows] = model.label(block, self._device)
            advance(len(rows) / len(self.tissue))
        return soft

    def novelty(self, model: Model, unseen: np.ndarray, soft: np.ndarray) -> np.ndarray:
        """Return how badly each cell's surroundings fit the model. Above 1 is unusual."""
        novelty = np.empty(len(self.tissue), np.float32)
        for rows, block in self:
            novelty[rows] = model.novelty(block, unseen[rows], soft[rows], self._device)
        return novelty
