"""The one training loop: all levels together, on a fresh sample of edges in each step."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam  # the optimiser classes import torch's compiler, which takes longer than a fit

from . import losses
from .field import Scale
from .network import Weights, assign_cells, assign_structures, initial_weights, structure_graph
from .settings import Settings
from .training_set import TrainingSet

History = dict[tuple[int, str], np.ndarray]
"""The value of each (level, term) of the loss at each step."""

# The weight of agreeing with the warm start.
_ANCHOR = 0.5


@dataclass(frozen=True)
class _Batch:
    """The two ends of some edges. Every tensor has axes 2 × edges."""

    inputs: Tensor
    types: Tensor
    share: Tensor
    start: list[Tensor]


def train(
    training: TrainingSet,
    types: Tensor,
    counts: Sequence[int],
    start: Sequence[np.ndarray],
    settings: Settings,
    scale: Scale,
    seed: int,
    advance: Callable[[], object],
) -> tuple[Weights, list[Tensor], History]:
    """Train on the device of `types`, towards `start` (each cell's label at each level) if it is not empty.

    Returns
    -------
    The weights, the last logits of each upper level, and the history.
    """
    device = types.device
    inputs = torch.as_tensor(training.inputs, device=device)
    labels = [torch.as_tensor(of_level, device=device).long() for of_level in start]
    edges, shares = (torch.as_tensor(a, device=device) for a in _draw_edges(training, settings, seed))

    weights = initial_weights(inputs[0], counts, settings.hidden, torch.Generator().manual_seed(seed))
    trained = [value.requires_grad_() for name, value in weights.items() if name not in {"shift", "gain"}]
    means, squares = ([torch.zeros_like(value) for value in trained] for _ in range(2))
    clocks = [torch.zeros((), device=device) for _ in trained]

    history = defaultdict(list)
    for step, (ends, share) in enumerate(zip(edges, shares, strict=True)):
        done = step / max(settings.steps - 1, 1)
        alpha = settings.alpha_start + done * (settings.alpha_end - settings.alpha_start)
        batch = _Batch(inputs[:, ends], types[ends], share, [of_level[ends] for of_level in labels])
        terms, upper = _terms(weights, batch, len(counts), settings, scale)
        level_weight = [alpha, *[(1 - alpha) / max(len(counts) - 1, 1)] * (len(counts) - 1)]
        parts = [term * (1 if name == "balance" else level_weight[level]) for (level, name), term in terms.items()]
        gradients = torch.autograd.grad(parts, trained, materialize_grads=True)
        # The rate falls to zero, so that the noise of the last batches leaves no mark.
        rate = settings.learning_rate * min(1, 2 * (1 - step / settings.steps))
        with torch.no_grad():
            adam(
                trained, [g.contiguous() for g in gradients], means, squares, [], clocks, fused=True, amsgrad=False,
                beta1=0.9, beta2=0.99, lr=rate, weight_decay=0, eps=1e-8, maximize=False,
            )  # fmt: skip
        for key, term in terms.items():
            history[key].append(term.detach())
        advance()
    return (
        {name: value.detach() for name, value in weights.items()},
        [logits.detach().mean(dim=0) for logits in upper],
        {key: torch.stack(values).cpu().numpy() for key, values in history.items()},
    )


def _draw_edges(training: TrainingSet, settings: Settings, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw the edges of all steps, each by its sample's weight. Return steps × 2 × edges of cells and of shares."""
    graph, rng = training.tissue.graph, np.random.default_rng(seed)
    degree = np.diff(graph.indptr)
    chance = degree * training.weight.astype(np.float64)
    source = rng.choice(len(degree), (settings.steps, settings.batch_edges), p=chance / chance.sum())
    ends = np.stack([source, graph.indices[graph.indptr[source] + rng.integers(degree[source])]], axis=1)
    share = 1 / degree[ends].astype(np.float32)
    return ends, share / share.sum(axis=(1, 2), keepdims=True)


def _terms(
    weights: Weights, batch: _Batch, depth: int, settings: Settings, scale: Scale
) -> tuple[dict[tuple[int, str], Tensor], list[Tensor]]:
    """Run the network up through the levels. Return each level's loss terms, and the upper levels' logits."""
    embedding, logits = assign_cells(weights, batch.inputs, settings)
    soft = ends = logits.softmax(dim=-1)
    # What the next level pools: the members of this one, their embeddings and their sizes.
    members, embedding, size = soft.flatten(1, 2), embedding.flatten(1, 2), batch.share.reshape(1, -1, 1)
    terms, upper = {}, []
    for level in range(depth):
        if level:
            mass = members * size
            size = mass.sum(dim=1)[..., None]
            graph = structure_graph(losses.contact(ends), settings.pruning)
            embedding, logits = assign_structures(weights, level, mass.mT @ embedding / (size + 1e-6), graph)
            soft = members = logits.softmax(dim=-1)
            ends = ends @ soft[:, None]
            upper.append(logits)
            if settings.balance:
                terms[level, "balance"] = settings.balance * losses.imbalance(soft)
        if settings.objective == "likelihood":
            terms[level, "likelihood"] = -losses.information(ends, batch.share, batch.types) / scale.information
            terms[level, "border"] = losses.border(ends) * scale.border_price / scale.information
        elif level:
            terms[level, "mincut"] = losses.dense_mincut(logits, graph)
        else:
            terms[level, "mincut"] = torch.add(*losses.mincut(ends, batch.share))
        if settings.consistency:
            terms[level, "consistency"] = settings.consistency * losses.consistency(soft)
        if batch.start:
            wanted = batch.start[level].expand(ends.shape[:-1])[..., None]
            terms[level, "start"] = -_ANCHOR * (ends.gather(-1, wanted) + 1e-6).log().mean()
    return terms, upper
