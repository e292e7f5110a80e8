"""The default network: each layer is a round of mean-field message passing through all levels at once.

Its columns are the structures of all levels side by side. The logit of a CN adds up its own column and those of
its ancestors, so a compartment's evidence and borders move the borders of the CNs in it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from .. import constants
from ..data.neighborhoods import Neighborhoods
from ..data.products import in_chunks, softmax
from ..search.scale import Scale

# The first value of a weight that the search does not have, relative to those that it has.
_SMALL = 0.1


@dataclass(frozen=True)
class Evidence:
    """The log-likelihood of the types under each column, at four reaches: in the cell itself, near, wide and far."""

    shared: Tensor
    """Reaches × cells × columns, under the profiles that all batches share."""
    typed: Tensor
    """Reaches × cells × 1: the share of typed cells behind it."""

    @classmethod
    def gather(cls, own: Tensor, typed: Tensor, neighborhoods: Neighborhoods, scale: Scale) -> Self:
        """Average each cell's own evidence over its neighbourhoods."""
        values = torch.cat([own, typed], dim=1)
        wide = neighborhoods.wide @ values
        far = neighborhoods.wide.repeat(wide, max(round(scale.reach) - 1, 1))
        stacked = torch.stack([values, neighborhoods.near @ values, wide, far])
        stacked[1:] /= scale.typed
        return cls(stacked[..., :-1], stacked[..., -1:])

    def weighted(self, weights: Tensor, offsets: Tensor | None, rows: slice) -> Tensor:
        """Add up some cells' reaches with these weights (reaches × columns), less what only tells a cell's batch."""
        shared = self.shared[:, rows]
        total = shared[0] * weights[0]
        for at_reach, weight in zip(shared[1:], weights[1:], strict=True):
            total = torch.addcmul(total, at_reach, weight)
        if offsets is None:
            return total
        return total - offsets[rows] * (self.typed[:, rows, 0].T @ weights)


class MeanFieldNetwork(nn.Module):
    """Labels from evidence. `groups` is CNs × levels. Weights are reaches × levels, and are stored as logarithms."""

    ancestors: Tensor
    level: Tensor

    def __init__(self, groups: np.ndarray, scale: Scale) -> None:
        super().__init__()
        self._own_weight = scale.own_weight

        # Training starts from the weights of the search. Coarser levels, and reaches that it lacks, start small.
        by_level = torch.full((groups.shape[1],), _SMALL)
        by_level[0] = 1
        wide = float(np.clip(scale.wide_share, _SMALL, 1 - _SMALL))

        def parameter(by_reach: list[float], total: float) -> nn.Parameter:
            weights = total * torch.outer(torch.tensor(by_reach), by_level)
            return nn.Parameter(weights.log())

        # The reaches of evidence are near, wide and far. Those of labels are near and wide.
        self.first_evidence = parameter([_SMALL, _SMALL, 1], constants.LABEL_WEIGHT / scale.information)
        self.evidence = parameter([1 - wide, wide, _SMALL], 1 / scale.information)
        self.labels = parameter([1 - wide, wide], constants.LABEL_WEIGHT)
        self.set_tree(groups)

    def set_tree(self, groups: np.ndarray) -> None:
        """Use this tree. The weights belong to the levels, so they serve any tree of the same depth."""
        self.groups = groups
        ancestors, level = columns_of(groups)
        self.register_buffer("ancestors", self.labels.new_tensor(ancestors), persistent=False)
        self.register_buffer("level", torch.tensor(level, device=self.labels.device), persistent=False)

    def forward(self, evidence: Evidence, offsets: Tensor | None, neighborhoods: Neighborhoods, layers: int) -> Tensor:
        """Return cells × CNs, with rows that sum to 1."""
        barred = None
        if neighborhoods.region is not None:
            barred = torch.as_tensor(neighborhoods.region[:, None] != self.groups[:, -1], device=self.labels.device)
        soft = softmax(self._from_types(self.first_evidence, evidence, offsets), barred)
        from_types = self._from_types(self.evidence, evidence, offsets)
        for _ in range(layers):
            soft = self._layer(soft, from_types, barred, neighborhoods)
        return soft

    def _layer(self, soft: Tensor, from_types: Tensor, barred: Tensor | None, neighborhoods: Neighborhoods) -> Tensor:
        """Add the support of the labels around each cell to its logits, and return the new labels."""
        labels_around = [neighborhoods.near @ soft, neighborhoods.wide @ soft]
        label_weights = self.labels.exp()[:, self.level]

        def new_labels(rows: slice) -> Tensor:
            logits = from_types[rows]
            for around, weights in zip(labels_around, label_weights, strict=True):
                support = around[rows] @ self.ancestors + constants.FLOOR
                logits = torch.addmm(logits, support.log(), (self.ancestors * weights).T)
            return softmax(logits, None if barred is None else barred[rows])

        return in_chunks(new_labels, len(soft))

    def _from_types(self, log_weights: Tensor, evidence: Evidence, offsets: Tensor | None) -> Tensor:
        # A cell's own type enters once, by Bayes' rule, so its weight is not learned.
        own_weights = self._own_weight * (self.level == 0)[None]
        weights = torch.cat([own_weights, log_weights.exp()[:, self.level]])
        n_cells = evidence.shared.shape[1]
        return in_chunks(lambda rows: evidence.weighted(weights, offsets, rows) @ self.ancestors.T, n_cells)


def columns_of(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return CNs × columns, which is 1 where a column is the CN or its ancestor; and the level of each column."""
    members = [np.eye(labels.max() + 1)[labels] for labels in groups.T]
    level_sizes = [member.shape[1] for member in members]
    level = np.repeat(np.arange(len(members)), level_sizes)
    return np.hstack(members), level
