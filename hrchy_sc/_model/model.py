"""A fitted model, and the one way in which cells get their labels, in a fit and in a prediction."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .diffusion import Diffusion
from .field import FINISH, Field, Scale
from .inputs import composition, dense_types, network_inputs
from .network import Weights, assign_cells
from .settings import Settings
from .tissue import Tissue

ROUNDS = 12
"""Of message passing, after the network."""

_CHUNK = 16_384


@dataclass(frozen=True)
class Model:
    """All that labelling needs. A *unit* is one output of the network: a CN before it gets its name."""

    settings: Settings
    scale: Scale
    weights: dict[str, np.ndarray]
    """Empty for a tissue with one unit."""
    frequencies: np.ndarray
    """Units × types."""
    groups: np.ndarray
    """Units × levels: the structure of each unit at each level."""
    usual_misfit: float
    """The misfit that almost no training cell exceeds."""

    def label(self, block: Tissue, device: torch.device) -> np.ndarray:
        """Return cells × units, with rows that sum to 1."""
        if not self.weights:
            return np.ones((len(block), 1), np.float32)
        types, diffuse = dense_types(block, device), Diffusion.on(block.graph, device)
        weights = {name: torch.tensor(value, device=device) for name, value in self.weights.items()}
        soft = forward(weights, network_inputs(types, diffuse, self.settings, self.scale.smoothing), self.settings)
        if self.settings.message_passing:
            field = Field(types, types.new_ones(len(types)), diffuse, self.scale, FINISH)
            soft = field.pass_messages(soft, ROUNDS, torch.tensor(self.frequencies, device=device))
        return soft.cpu().numpy()

    def novelty(self, block: Tissue, unseen: np.ndarray, soft: np.ndarray, device: torch.device) -> np.ndarray:
        """Return each cell's misfit over the usual one. `unseen` is each cell's share of types unknown to the model."""
        types = torch.cat([dense_types(block, device), torch.tensor(unseen[:, None], device=device).float()], dim=1)
        frequencies = torch.tensor(np.pad(self.frequencies, ((0, 0), (0, 1))), device=device)
        expected = torch.as_tensor(soft, device=device) @ frequencies
        return misfit(types, expected, Diffusion.on(block.graph, device), self.scale).cpu().numpy() / self.usual_misfit


def forward(weights: Weights, inputs: Tensor, settings: Settings) -> Tensor:
    """Run the network over any number of cells, without holding their embeddings."""
    return torch.cat([assign_cells(weights, chunk, settings)[1].softmax(dim=1) for chunk in inputs.split(_CHUNK)])


def misfit(types: Tensor, expected: Tensor, diffuse: Diffusion, scale: Scale) -> Tensor:
    """Return the squared Hellinger distance between the types around each cell and those that their CNs predict."""
    expected = expected * types.sum(dim=1, keepdim=True)
    seen, expected = (composition(diffuse(values, scale.smoothing, times=3)).sqrt_() for values in (types, expected))
    return seen.sub_(expected).square_().sum(dim=1) / 2
