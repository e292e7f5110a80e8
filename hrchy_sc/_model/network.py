"""The graph network. Its weights are a plain dictionary, drawn from the fit's own generator."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from .settings import Settings

Weights = dict[str, Tensor]

UPPER = "level"
"""The prefix of the upper levels' weights. A model does without them, because its tree replaces them."""


def initial_weights(inputs: Tensor, counts: Sequence[int], hidden: int, generator: torch.Generator) -> Weights:
    """Draw the weights for levels of these sizes. `shift` and `gain` standardise the inputs and are not trained."""

    def layer(name: str, n_in: int, n_out: int) -> Weights:
        weight = (2 * torch.rand(n_in, n_out, generator=generator) - 1) / n_in**0.5
        return {f"{name}_weight": weight, f"{name}_bias": torch.zeros(n_out)}

    some = inputs[:: 1 + len(inputs) // 10_000].float().cpu()
    weights = {"shift": some.mean(dim=0), "gain": some.var(dim=0, correction=0).mean().clamp_min(1e-12).rsqrt()[None]}
    weights |= layer("embed", inputs.shape[1], hidden) | layer("assign", hidden, counts[0])
    weights |= {"norm_weight": torch.ones(counts[0]), "norm_bias": torch.zeros(counts[0])}
    for level, (_, count) in enumerate(pairwise(counts), 1):
        weights |= layer(f"{UPPER}{level}_embed", 2 * hidden, hidden) | layer(f"{UPPER}{level}_assign", hidden, count)
    return {name: value.to(inputs.device) for name, value in weights.items()}


def _linear(weights: Weights, name: str, values: Tensor) -> Tensor:
    return functional.linear(values, weights[f"{name}_weight"].T, weights[f"{name}_bias"])


def assign_cells(weights: Weights, inputs: Tensor, settings: Settings) -> tuple[Tensor, Tensor]:
    """Return each cell's embedding and its logits over the finest level."""
    embedding = _linear(weights, "embed", (inputs.float() - weights["shift"]) * weights["gain"]).relu()
    logits = _linear(weights, "assign", embedding)
    # Normalising fewer than three numbers leaves only their order.
    if settings.objective == "mincut" and logits.shape[-1] > 2:
        logits = functional.layer_norm(logits, logits.shape[-1:], weights["norm_weight"], weights["norm_bias"])
    return embedding, logits


def assign_structures(weights: Weights, level: int, pooled: Tensor, graph: Tensor) -> tuple[Tensor, Tensor]:
    """Return each structure's embedding and its logits over the next level, by a graph convolution."""
    pooled = pooled - pooled.mean(dim=-2, keepdim=True)
    pooled = pooled * (pooled.square().mean(dim=(-2, -1), keepdim=True) + 1e-8).rsqrt()
    embedding = _linear(weights, f"{UPPER}{level}_embed", torch.cat([pooled, graph @ pooled], dim=-1)).relu()
    return embedding, _linear(weights, f"{UPPER}{level}_assign", embedding)


def structure_graph(contact: Tensor, pruning: bool) -> Tensor:
    """Turn SᵀAS into the graph between structures: no diagonal, normalised by degree, and pruned to strong edges."""
    n = contact.shape[-1]
    contact = (contact + 1e-9) * (1 - torch.eye(n, device=contact.device))
    root = contact.sum(dim=-1, keepdim=True).clamp_min(1e-12).sqrt()
    graph = contact / root / root.mT
    if not pruning or n < 2:
        return graph
    # The strongest edge always stays, because the loss of a graph without edges is 0/0.
    return ((graph > 1 / (n - 1)) | (graph >= graph.amax(dim=(-2, -1), keepdim=True))).float()
