"""The model of a tissue behind the default preset: each CN has its type frequencies, and borders have a price."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .diffusion import Diffusion
from .inputs import composition

# The share of the tissue's average in each CN's frequencies. It bounds what one odd cell can prove.
_SHRINKAGE = 0.1
# The support that a CN has where no neighbour carries it, so that strong evidence can still start it there.
_FLOOR = 0.01
# The weight of a cell's own type. It is below 1 because the cell counts again among the types around it.
_OWN_TYPE = 0.6
_BORDER_PRICE = 2.2


@dataclass(frozen=True)
class Balance:
    """The weights of a round of message passing."""

    neighbors_labels: float
    neighbors_types: float


SEARCH = Balance(2.5, 1.5)
"""Borders move fast, to reach a good partition in few rounds."""
FINISH = Balance(2.0, 0.8)
"""Borders settle, and assignments stay soft where they are in doubt."""


@dataclass(frozen=True)
class Scale:
    """What the data say about how much to smooth."""

    information: float
    smoothing: float
    noise: float

    @property
    def border_price(self) -> float:
        """Nats for a cell whose neighbours all lie in other CNs.

        It grows with the information, so that the smallest structure that pays for its border has about the same
        number of cells in a tissue of strong contrasts and in one of weak.
        """
        return _BORDER_PRICE * self.information * min(self.smoothing, self.smoothing**0.5)


@dataclass(frozen=True)
class Pooled:
    """All that merging and grouping need to know about a set of structures."""

    counts: np.ndarray
    """Structures × types: the weight of the cells of each type."""
    contact: np.ndarray
    """Structures × structures, symmetric: the weight of the edges between them."""


class Field:
    """Cells, or small patches of them, on which labels can be passed around."""

    def __init__(self, types: Tensor, weight: Tensor, diffuse: Diffusion, scale: Scale, balance: Balance) -> None:
        self.types, self.weight, self.diffuse, self.scale = types, weight, diffuse, scale
        # A spot's fractions stand for several cells, so they prove more than a cell's type does.
        own = _OWN_TYPE / scale.noise**0.75
        self._evidence = diffuse(types, scale.smoothing).mul_(balance.neighbors_types / scale.information)
        self._evidence.add_(types, alpha=own)
        # Labels always travel whole hops. Where less smoothing is wanted, they count for less.
        hops = scale.smoothing * diffuse.hops_per_unit
        self._reach = max(hops, 1) / diffuse.hops_per_unit
        self._pull = balance.neighbors_labels * min(hops, 1) ** 0.25

    def frequencies(self, soft: Tensor) -> Tensor:
        """Estimate each CN's type frequencies."""
        counts = (soft * self.weight[:, None]).T @ self.types
        return torch.lerp(composition(counts), composition(counts.sum(dim=0)), _SHRINKAGE)

    def pass_messages(self, soft: Tensor, rounds: int, frequencies: Tensor | None = None) -> Tensor:
        """Let each cell weigh its neighbours' labels against the types around it.

        The frequencies are estimated anew in each round, unless they are given.
        """
        for _ in range(rounds):
            theta = self.frequencies(soft) if frequencies is None else frequencies
            logits = self.diffuse(soft, self._reach).add_(_FLOOR).log_()
            logits.addmm_(self._evidence, theta.clamp_min(1e-12).log().T, beta=self._pull)
            # torch's softmax is slow on narrow rows, and denormal numbers would slow every later product.
            soft = logits.sub_(logits.amax(dim=1, keepdim=True)).clamp_(min=-25).exp_()
            soft.div_(soft.sum(dim=1, keepdim=True))
        return soft

    def pool(self, soft: Tensor) -> Pooled:
        """Sum types and edges by structure."""
        weighted = (soft * self.weight[:, None]).T
        contact = (weighted @ self.diffuse(soft, max(1, 1 / self.diffuse.hops_per_unit))).double().cpu().numpy()
        return Pooled((weighted @ self.types).double().cpu().numpy(), (contact + contact.T) / 2)


def one_hot(labels: np.ndarray | Tensor, like: Tensor, width: int | None = None) -> Tensor:
    """Turn labels into assignments on the device of `like`."""
    labels = torch.as_tensor(labels, device=like.device).long()
    return torch.eye(width or int(labels.max()) + 1, device=like.device)[labels]
