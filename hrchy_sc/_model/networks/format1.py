"""The network of results saved in format 1, by release 0.1.0. It labels cells, and is never trained."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..data.neighborhoods import walk
from ..data.products import SparseMatrix, shares, softmax
from ..data.tissue import Tissue

# The cells in a neighbourhood of reach 1.
_NEIGHBORHOOD = 23
_CHUNK = 16_384


class _Diffusion:
    """A random walk with self-loops, whose pace does not depend on the graph's degree."""

    def __init__(self, graph: sparse.csr_array, device: torch.device) -> None:
        self._walk = SparseMatrix(walk(graph + sparse.eye_array(graph.shape[0], format="csr")), device)
        ratio = _NEIGHBORHOOD / (np.median(np.diff(graph.indptr)) + 1)
        self.pace = min(2 ** (round(1.5 * math.log2(ratio)) / 1.5), 6.0)
        """The hops for a reach of 1."""

    def __call__(self, values: Tensor, reach: float, times: int = 1) -> Tensor:
        hops = reach * self.pace
        for _ in range(round(times * max(hops, 1))):
            values = torch.lerp(values, self._walk @ values, min(hops, 1))
        return values


@dataclass(frozen=True)
class Format1Model:
    """Two layers on averaged types and, for the default preset, twelve rounds of message passing."""

    settings: Mapping[str, Any]
    scale: Mapping[str, float]
    weights: Mapping[str, np.ndarray]
    frequencies: np.ndarray
    groups: np.ndarray
    usual_misfit: float

    def label(self, block: Tissue, device: torch.device) -> np.ndarray:
        """Return cells × clusters, with rows that sum to 1."""
        if not self.weights:
            return np.ones((len(block), 1), np.float32)
        types = torch.as_tensor(block.types.toarray(), device=device)
        diffuse = _Diffusion(block.graph, device)
        soft = torch.cat([self._assign(chunk.float()) for chunk in self._inputs(types, diffuse).split(_CHUNK)])
        if self.settings["message_passing"]:
            soft = self._pass_messages(soft, types, diffuse)
        return soft.cpu().numpy()

    def novelty(self, block: Tissue, unseen: np.ndarray, soft: np.ndarray, device: torch.device) -> np.ndarray:
        """Return each cell's misfit over the usual one."""
        seen = np.column_stack([block.types.toarray(), unseen])
        expected = np.pad(soft @ self.frequencies, ((0, 0), (0, 1))) * seen.sum(axis=1, keepdims=True)
        diffuse = _Diffusion(block.graph, device)

        def roots(values: np.ndarray) -> Tensor:
            tensor = torch.as_tensor(values, dtype=torch.float32, device=device)
            return shares(diffuse(tensor, self.scale["smoothing"], times=3)).sqrt_()

        squared_distance = (roots(seen) - roots(expected)).square_().sum(dim=1)
        return squared_distance.cpu().numpy() / 2 / self.usual_misfit

    def _inputs(self, types: Tensor, diffuse: _Diffusion) -> Tensor:
        smoothing = self.scale["smoothing"]
        if self.settings["inputs"] == "own":
            return types.half()
        if self.settings["inputs"] == "neighbors":
            around = diffuse(types, max(2.4 * smoothing, 1 / diffuse.pace))
            return torch.cat([types / (2.4 * _NEIGHBORHOOD), around], dim=1).half()
        roots = []
        for further in (2, 2, 4, 8):
            types = diffuse(types, smoothing, times=further)
            roots.append(shares(types).sqrt_().half())
        return torch.cat(roots, dim=1)

    def _assign(self, inputs: Tensor) -> Tensor:
        weights = {name: inputs.new_tensor(value) for name, value in self.weights.items()}
        standard = (inputs - weights["shift"]) * weights["gain"]
        embedding = (standard @ weights["embed_weight"] + weights["embed_bias"]).relu()
        logits = embedding @ weights["assign_weight"] + weights["assign_bias"]
        if self.settings["objective"] == "mincut" and logits.shape[1] > 2:
            logits = torch.layer_norm(logits, logits.shape[1:], weights["norm_weight"], weights["norm_bias"])
        return logits.softmax(dim=1)

    def _pass_messages(self, soft: Tensor, types: Tensor, diffuse: _Diffusion) -> Tensor:
        scale = self.scale
        around = diffuse(types, scale["smoothing"]) * (0.8 / scale["information"])
        log_frequencies = types.new_tensor(self.frequencies).clamp_min(1e-12).log()
        evidence = (around + types * (0.6 / scale["noise"] ** 0.75)) @ log_frequencies.T
        hops = scale["smoothing"] * diffuse.pace
        label_weight = 2 * min(hops, 1) ** 0.25
        for _ in range(12):
            support = diffuse(soft, max(hops, 1) / diffuse.pace) + 0.01
            soft = softmax(evidence + label_weight * support.log())
        return soft
