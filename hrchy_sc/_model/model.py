"""A fitted model, and the one way in which cells get their labels, in a fit and in a prediction."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from .content.composition import Composition
from .content.guide import Guide
from .content.novelty import misfit
from .content.profiles import Profiles
from .data.neighborhoods import Neighborhoods
from .data.tissue import Tissue
from .networks.mean_field import MeanFieldNetwork
from .networks.mean_field_labelling import label_cells
from .search.scale import Scale
from .settings import Adaptation, PaperSettings, Settings


class Labeller(Protocol):
    """A model of any saved format. A *cluster* is an output column of its network: a CN before it is named."""

    def label(self, block: Tissue, device: torch.device) -> np.ndarray:
        """Return cells × clusters, with rows that sum to 1."""

    def novelty(self, block: Tissue, unseen: np.ndarray, soft: np.ndarray, device: torch.device) -> np.ndarray:
        """Return each cell's misfit over the usual one. `unseen` is each cell's share of types unknown to the model."""


@dataclass(frozen=True)
class Model:
    """All that labelling needs."""

    settings: Settings
    scale: Scale
    adaptation: Adaptation
    weights: dict[str, np.ndarray]
    """The network's. Empty for a tissue with one cluster."""
    profiles: Profiles
    """Of the clusters and, for the default network, of the structures above them."""
    groups: np.ndarray
    """Clusters × levels: the structure of each cluster at each level."""
    sheet_types: np.ndarray
    """Which types form thin sheets."""
    usual_misfit: float = 1.0
    """The misfit that almost no training cell exceeds."""
    guide: Guide | None = None

    def label(self, block: Tissue, device: torch.device) -> np.ndarray:
        """Return cells × clusters, with rows that sum to 1."""
        if not self.weights:
            return np.ones((len(block), 1), np.float32)
        weights = {name: torch.tensor(value) for name, value in self.weights.items()}
        if isinstance(self.settings, PaperSettings):
            from .networks.paper.network import assign_cells  # PyG takes seconds to import

            return assign_cells(block, weights, self.settings, self.scale, device).cpu().numpy()
        network = MeanFieldNetwork(self.groups, self.scale)
        network.load_state_dict(weights)
        cells = self._cells(block, device)
        neighborhoods = self._neighborhoods(block, device)
        soft = label_cells(network.to(device), cells, neighborhoods, self.profiles, self.scale, self.adaptation)
        return soft.cpu().numpy()

    def novelty(self, block: Tissue, unseen: np.ndarray, soft: np.ndarray, device: torch.device) -> np.ndarray:
        """Return each cell's misfit over the usual one. `unseen` is each cell's share of types unknown to the model."""
        misfits = self.misfit(block, unseen, soft, self._neighborhoods(block, device))
        return misfits.cpu().numpy() / self.usual_misfit

    def misfit(self, block: Tissue, unseen: np.ndarray, soft: np.ndarray, neighborhoods: Neighborhoods) -> Tensor:
        """Return how badly the types around each cell fit the clusters there."""
        cells = self._cells(block, neighborhoods.wide.device)
        cluster_profiles = self.profiles.first(len(self.groups))
        as_tensor = cells.typed.new_tensor
        adapts = self.adaptation != "never"
        return misfit(cells, as_tensor(unseen[:, None]), as_tensor(soft), cluster_profiles, adapts, neighborhoods)

    def _neighborhoods(self, block: Tissue, device: torch.device) -> Neighborhoods:
        uncut = Neighborhoods.of(block, device)
        region = self.guide.assign(block, uncut) if self.guide else None
        return replace(uncut.with_sheets(block, self.sheet_types), region=region)

    def _cells(self, block: Tissue, device: torch.device) -> Composition:
        return Composition(block.types, np.ones(len(block)), block.batch, self.scale.noise, device)
