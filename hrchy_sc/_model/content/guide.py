"""The user's compartments, extended to all cells by a linear model of what lies around each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from .. import constants
from ..data.neighborhoods import Neighborhoods
from ..data.products import SparseMatrix
from ..data.tissue import Tissue

# The reaches, in hops, that follow the cell itself and its near neighbours.
_HOPS = (1, 4, 16)
# A lineage's votes at each reach: about 15 cells decide, and farther ones only where those have no types.
_VOTES = np.array([1, constants.NEAR, constants.NEAR, 1e-2, 1e-4], np.float32)
_ENOUGH_CELLS = 20_000


@dataclass(frozen=True)
class Guide:
    """A cell's region is the one with the highest score."""

    weights: np.ndarray
    """Reaches × columns × regions."""
    bias: np.ndarray

    @classmethod
    def of_lineages(cls, lineages: np.ndarray) -> Self:
        """Let the lineage that is most frequent around a cell win. `lineages` is columns × regions."""
        return cls(_VOTES[:, None, None] * lineages, np.zeros(lineages.shape[1], np.float32))

    @classmethod
    def learn(cls, tissue: Tissue, neighborhoods: Neighborhoods, count: int) -> Self:
        """Fit a logistic regression to the cells that have a region."""
        from sklearn.linear_model import LogisticRegression

        drawn = [np.flatnonzero(tissue.region == region) for region in range(count)]
        # A region counts by the root of its size, since how much of it was drawn says little.
        roots = np.sqrt([len(cells) for cells in drawn])
        wanted = np.ceil(_ENOUGH_CELLS * roots / roots.sum()).astype(int)
        rows = np.concatenate([cells[:: 1 + len(cells) // max(n, 1)] for cells, n in zip(drawn, wanted, strict=True)])
        values = torch.as_tensor(tissue.types.toarray(), device=neighborhoods.wide.device)
        features = np.stack([at_reach[rows].cpu().numpy() for at_reach in _reaches(values, neighborhoods)], axis=1)
        mean = features.mean(axis=0)
        # Rare types are not scaled up all the way, or a few odd cells would decide.
        spread = features.std(axis=0) + features.std(axis=0).mean(axis=1, keepdims=True) + 1e-9
        standard = ((features - mean) / spread).reshape(len(rows), -1)
        model = LogisticRegression(C=constants.GUIDE_FREEDOM / len(rows), max_iter=500).fit(
            standard, tissue.region[rows]
        )

        weights = np.zeros((standard.shape[1], count), np.float32)
        bias = np.full(count, -1e9, np.float32)
        bias[model.classes_] = 0
        scored = model.classes_[-len(model.coef_) :]  # of two classes, only the second
        weights[:, scored] = model.coef_.T / spread.reshape(-1, 1)
        bias[scored] = model.intercept_ - mean.ravel() @ weights[:, scored]
        return cls(weights.reshape(*mean.shape, count), bias)

    def assign(self, tissue: Tissue, neighborhoods: Neighborhoods) -> np.ndarray:
        """Return each cell's region. One that was drawn stays."""
        device = neighborhoods.wide.device
        count = len(self.bias)
        own = SparseMatrix(tissue.types, device) @ torch.as_tensor(np.hstack(list(self.weights)), device=device)
        scores = torch.as_tensor(self.bias, device=device)
        for reach, at_reach in enumerate(_reaches(own, neighborhoods)):
            scores = scores + at_reach[:, reach * count : (reach + 1) * count]
        predicted = scores.argmax(dim=1).cpu().numpy()
        return np.where(tissue.region >= 0, tissue.region, predicted)


def _reaches(values: Tensor, neighborhoods: Neighborhoods) -> Iterator[Tensor]:
    yield values
    yield from neighborhoods.averages(values, _HOPS)
