"""A bounded set of tiles, so that training costs the same for any number of cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from hrchy_sc._geometry.neighbors import rows_by_group

from .diffusion import Diffusion
from .inputs import dense_types, multiscale, training_inputs
from .plan import TILE, Plan
from .settings import Settings
from .tissue import Tissue


@dataclass(frozen=True)
class TrainingSet:
    """Tiles of cells, with inputs that were aggregated over their whole samples."""

    tissue: Tissue
    weight: np.ndarray
    """Each cell's weight in the objective."""
    inputs: np.ndarray
    """Copies × cells × inputs, for the network."""
    scales: np.ndarray
    """Cells × scales × types, for the warm start."""

    @classmethod
    def draw(
        cls, block: Tissue, first_sample: int, plan: Plan, settings: Settings, seed: int, device: torch.device
    ) -> Self:
        """Take each sample's quota from a block whose first sample has this number in the plan."""
        groups = rows_by_group(block.sample)
        kept = [rows[_tiles(len(rows), plan.quota[i])] for i, rows in enumerate(groups, first_sample)]
        weight = np.concatenate([np.full(len(k), plan.weight[i] / len(k)) for i, k in enumerate(kept, first_sample)])
        rows = np.concatenate(kept)

        types, diffuse = dense_types(block, device), Diffusion.on(block.graph, device)
        index = torch.as_tensor(rows, device=device)
        rng = np.random.default_rng([seed, first_sample])
        inputs = training_inputs(types, diffuse, settings, plan.smoothing, index, rng).cpu().numpy()
        if settings.inputs == "multiscale" and not settings.dropnode:
            scales = inputs[0].reshape(len(rows), -1, types.shape[1])
        else:
            scales = multiscale(types, diffuse, plan.smoothing, index).cpu().numpy()
        return cls(block if len(rows) == len(block) else block.take(rows), weight.astype(np.float32), inputs, scales)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put the draws from all blocks together."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            Tissue.join([part.tissue for part in parts]),
            np.concatenate([part.weight for part in parts]),
            np.concatenate([part.inputs for part in parts], axis=1),
            np.concatenate([part.scales for part in parts]),
        )


def _tiles(n: int, quota: int) -> np.ndarray:
    """Pick runs of about `quota` of n cells, spread evenly over the spatial order so that no region is left out."""
    if quota >= n:
        return np.arange(n)
    # Nodes of the KD-tree are its repeated halves: a run that is one node is a rectangle. A small quota takes small
    # tiles, to see a few places and not just one.
    count = 2 ** int(np.ceil(np.log2(n / np.clip(quota / 4, TILE / 4, TILE))))
    taken = max(round(count * quota / n), 1)
    # The golden ratio's offsets keep the picks from falling on the same corner of every larger rectangle.
    picks = np.unique(((np.arange(taken) + (0.5 + np.arange(taken) * 0.618034) % 1) * count / taken).astype(int))
    return np.concatenate([np.arange(tile * n // count, (tile + 1) * n // count) for tile in picks])
