"""Training the published network: all levels together, on a fresh sample of edges in each step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ...data.neighborhoods import walk
from ...data.products import SparseMatrix, one_hot
from ...data.tiles import TrainingSet
from ...search.grouping import ancestor_table, best_grouping
from ...search.scale import Scale
from ...settings import PaperSettings
from ..history import History, Terms, history_of
from ..optimizer import Adam
from . import losses
from .network import Aggregation, PaperNetwork, structure_graph

_DROPNODE_COPIES = 5


@dataclass(frozen=True)
class Trained:
    """The weights of the cells' level, and what it makes of the training set."""

    weights: dict[str, Tensor]
    soft: Tensor
    groups: np.ndarray
    history: History


def train(
    training: TrainingSet,
    counts: Sequence[int],
    scale: Scale,
    settings: PaperSettings,
    seed: int,
    device: torch.device,
    advance: Callable[[], object],
) -> Trained:
    """Train levels of these sizes, finest first, and find the tree."""
    tissue = training.tissue
    rng = np.random.default_rng(seed)
    types = torch.as_tensor(tissue.types.toarray(), device=device)
    aggregate = Aggregation(tissue, settings, scale, device)
    copies = _dropnode_copies(types, aggregate, settings.dropnode, rng)
    network = PaperNetwork.initialised(types.shape[1], settings.hidden, counts, seed).to(device)
    network.cells.standardise(copies[0].float())
    optimizer = Adam(network, settings.learning_rate, betas=(0.9, 0.99), n_steps=settings.steps)
    edges, shares = draw_edges(tissue.graph, training.weight, settings, rng)

    steps = []
    alphas = np.linspace(settings.alpha_start, settings.alpha_end, max(settings.steps, 1))
    for step, alpha in enumerate(alphas):
        inputs = copies[:, torch.as_tensor(edges[step], device=device)].float()
        share = torch.as_tensor(shares[step], device=device)
        terms, upper_logits = _loss_terms(network, inputs, share, settings)
        loss = _total(terms, alpha, len(counts))
        optimizer.step(loss, step)
        steps.append({key: term.item() for key, term in terms.items()})
        advance()

    soft = network.cells.assign_all(aggregate(types))
    if settings.tree_search:
        groups = _least_loss_tree(training, soft, counts, settings)
    else:
        parents = [logits.mean(dim=0).argmax(dim=1).cpu().numpy() for logits in upper_logits]
        groups = ancestor_table(counts[0], parents)
    return Trained(network.cells.state_dict(), soft, groups, history_of(steps))


def draw_edges(
    graph: sparse.csr_array, weight: np.ndarray, settings: PaperSettings, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the edges of all steps, each by its sample's weight. Return steps × 2 × edges of cells and of shares."""
    degree = np.diff(graph.indptr)
    probability = degree * weight.astype(np.float64)
    shape = max(settings.steps, 1), settings.batch_edges
    source = rng.choice(len(degree), shape, p=probability / probability.sum())
    target = graph.indices[graph.indptr[source] + rng.integers(degree[source])]
    ends = np.stack([source, target], axis=1)
    share = 1 / degree[ends].astype(np.float32)
    return ends, share / share.sum(axis=(1, 2), keepdims=True)


def _dropnode_copies(types: Tensor, aggregate: Aggregation, dropnode: float, rng: np.random.Generator) -> Tensor:
    """Return the inputs under each DropNode mask. This is the largest array of a fit, so it has half precision."""
    copies = []
    for _ in range(_DROPNODE_COPIES if dropnode else 1):
        # Scaling up here, and not down at inference, gives the same expectation on both sides.
        kept = (rng.random((len(types), 1)) >= dropnode) / (1 - dropnode)
        copies.append(aggregate(types * types.new_tensor(kept)).half())
    return torch.stack(copies)


def _loss_terms(
    network: PaperNetwork, inputs: Tensor, share: Tensor, settings: PaperSettings
) -> tuple[Terms, list[Tensor]]:
    """Run the network up through the levels, on copies × 2 × edges. Return the terms, and the upper levels' logits."""
    embedding, logits = network.cells(inputs)
    ends = logits.softmax(dim=-1)
    cut, orthogonality = losses.mincut(ends, share)
    terms = {(0, "mincut"): cut + orthogonality}
    if settings.consistency:
        terms[0, "consistency"] = settings.consistency * losses.consistency(ends)

    # What a level pools: the assignments of the one below, with its embeddings and sizes.
    soft = ends.flatten(1, 2)
    embedding = embedding.flatten(1, 2)
    size = share.reshape(1, -1, 1)
    upper_logits = []
    for level, layer in enumerate(network.upper, start=1):
        mass = soft * size
        size = mass.sum(dim=1)[..., None]
        graph = structure_graph(losses.contact(ends), settings.pruning)
        pooled = mass.mT @ embedding / (size + 1e-6)
        embedding, logits = layer(pooled, graph)
        soft = logits.softmax(dim=-1)
        ends = ends @ soft[:, None]
        upper_logits.append(logits.detach())
        terms[level, "mincut"] = losses.dense_mincut(logits, graph)
        if settings.consistency:
            terms[level, "consistency"] = settings.consistency * losses.consistency(soft)
        if settings.balance:
            terms[level, "balance"] = settings.balance * losses.imbalance(soft).mean()
    return terms, upper_logits


def _total(terms: Terms, alpha: float, n_levels: int) -> Tensor:
    """Return α (MinCut₁ + Consistency₁) + (1 − α) (MinCut₂ + Consistency₂) + Balance. Upper levels share 1 − α."""
    weighted = []
    for (level, name), term in terms.items():
        level_weight = (1 - alpha) / (n_levels - 1) if level else alpha
        weighted.append(term if name == "balance" else level_weight * term)
    return torch.stack(weighted).sum()


def _least_loss_tree(training: TrainingSet, soft: Tensor, counts: Sequence[int], settings: PaperSettings) -> np.ndarray:
    """Search each level's grouping with the least coarse loss. Gradient descent often ends in a poor optimum."""
    graph = training.tissue.graph
    weight = soft.new_tensor(training.weight * np.diff(graph.indptr))[:, None]
    neighbor_mean = SparseMatrix(walk(graph), soft.device)
    contact = ((soft * weight).T @ (neighbor_mean @ soft)).double().cpu()
    contact = (contact + contact.T) / 2
    parents = []
    for n_groups in counts[1:]:
        parents.append(least_loss_grouping(contact, n_groups, settings))
        member = one_hot(parents[-1]).double()
        contact = member.T @ contact @ member
    return ancestor_table(counts[0], parents)


def least_loss_grouping(contact: Tensor, n_groups: int, settings: PaperSettings) -> np.ndarray:
    """Return the group of each structure, from SᵀAS. The unpruned graph decides between equal losses."""
    graph = structure_graph(contact, settings.pruning)
    unpruned = structure_graph(contact, pruning=False)

    def score(candidates: np.ndarray) -> np.ndarray:
        member = torch.as_tensor(candidates)
        loss = losses.coarse_loss(member, graph, settings.balance)
        unpruned_loss = losses.coarse_loss(member, unpruned, settings.balance)
        return -(loss + 1e-6 * unpruned_loss).numpy()

    return best_grouping(score, len(contact), n_groups)
