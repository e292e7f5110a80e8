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
    def learn(cls, tissue: Tissue, neighborhoods: Neighborhoods, n_regions: int) -> Self:
        """Fit a logistic regression to the cells that have a region."""
        from sklearn.linear_model import LogisticRegression

        rows = _training_rows(tissue.region, n_regions)
        values = torch.as_tensor(tissue.types.toarray(), device=neighborhoods.wide.device)
        features = np.stack([at_reach[rows].cpu().numpy() for at_reach in _reaches(values, neighborhoods)], axis=1)
        mean = features.mean(axis=0)
        # Rare types are not scaled up all the way, or a few odd cells would decide.
        standard_deviation = features.std(axis=0)
        spread = standard_deviation + standard_deviation.mean(axis=1, keepdims=True) + 1e-9
        standardised = ((features - mean) / spread).reshape(len(rows), -1)
        model = LogisticRegression(alpha=len(rows) / constants.GUIDE_FREEDOM, max_iter=500)
        model.fit(standardised, tissue.region[rows])

        # Fold the standardisation into the weights. A region without drawn cells never wins.
        weights = np.zeros((standardised.shape[1], n_regions), np.float32)
        bias = np.full(n_regions, -1e9, np.float32)
        bias[model.classes_] = 0
        scored = model.classes_[-len(model.coef_) :]  # of two classes, only the second
        weights[:, scored] = model.coef_.T / spread.reshape(-1, 1)
        bias[scored] = model.intercept_ - mean.ravel() @ weights[:, scored]
        return cls(weights.reshape(*mean.shape, n_regions), bias)

    def assign(self, tissue: Tissue, neighborhoods: Neighborhoods) -> np.ndarray:
        """Return each cell's region. One that was drawn stays."""
        device = neighborhoods.wide.device
        n_regions = len(self.bias)
        # The model is linear, so the types are weighted first, for all reaches side by side, and then averaged.
        weights = torch.as_tensor(np.hstack(list(self.weights)), device=device)
        own = SparseMatrix(tissue.types, device) @ weights
        scores = torch.as_tensor(self.bias, device=device)
        for reach, at_reach in enumerate(_reaches(own, neighborhoods)):
            columns = slice(reach * n_regions, (reach + 1) * n_regions)
            scores = scores + at_reach[:, columns]
        predicted = scores.argmax(dim=1).cpu().numpy()
        return np.where(tissue.region >= 0, tissue.region, predicted)


def _training_rows(region: np.ndarray, n_regions: int) -> np.ndarray:
    """Return evenly spaced cells of each drawn region."""
    drawn = [np.flatnonzero(region == code) for code in range(n_regions)]
    # A region counts by the root of its size, since how much of it was drawn says little.
    roots = np.sqrt([len(rows) for rows in drawn])
    quotas = np.ceil(_ENOUGH_CELLS * roots / roots.sum()).astype(int)
    chosen = []
    for rows, quota in zip(drawn, quotas, strict=True):
        stride = 1 + len(rows) // max(quota, 1)
        chosen.append(rows[::stride])
    return np.concatenate(chosen)


def _reaches(values: Tensor, neighborhoods: Neighborhoods) -> Iterator[Tensor]:
    yield values
    yield from neighborhoods.averages(values, _HOPS)
