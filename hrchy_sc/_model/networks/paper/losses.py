"""The paper's loss terms. Those on cells are ratios of sums over edges, so a sample of edges estimates them."""

import math

import torch
from torch import Tensor
from torch_geometric.nn import dense_mincut_pool


def contact(ends: Tensor) -> Tensor:
    """Return SᵀAS per edge, from the assignments at both ends of the edges (… × 2 × edges × structures)."""
    one_way = ends[..., 0, :, :].mT @ ends[..., 1, :, :] / ends.shape[-2]
    return (one_way + one_way.mT) / 2


def mincut(ends: Tensor, share: Tensor) -> tuple[Tensor, Tensor]:
    """Return MinCut pooling's cut and orthogonality terms, averaged over leading axes.

    `share` (2 × edges) sums to 1 and is inverse to each end's degree, which turns a sum over ends into one over cells.
    """
    inside = (ends[..., 0, :, :] * ends[..., 1, :, :]).sum(dim=(-2, -1))  # tr(SᵀAS)
    volume = ends.square().sum(dim=(-3, -2, -1)) / 2  # tr(SᵀDS)
    cut = -inside / volume
    cells = ends.flatten(-3, -2)
    gram = (cells * share.reshape(-1, 1)).mT @ cells
    return cut.mean(), _orthogonality_loss(gram).mean()


def dense_mincut(logits: Tensor, graph: Tensor) -> Tensor:
    """Return the MinCut loss on a small dense graph, averaged over a leading axis."""
    _, _, cut, orthogonality = dense_mincut_pool(graph[..., :1], graph, logits)
    return cut + orthogonality


def coarse_loss(member: Tensor, graph: Tensor, balance: float) -> Tensor:
    """Return MinCut plus balance for each of many hard groupings (candidates × structures × groups)."""
    inside = ((graph @ member) * member).sum(dim=(-2, -1))
    cut = -inside / graph.sum()
    orthogonality = _orthogonality_loss(member.mT @ member)
    return cut + orthogonality + balance * imbalance(member)


def consistency(soft: Tensor) -> Tensor:
    """Return the squared distance of each DropNode copy (first axis) from the copies' mean, held constant."""
    return (soft - soft.mean(dim=0).detach()).square().sum(dim=-1).mean()


def imbalance(soft: Tensor) -> Tensor:
    """Return one minus the normalised entropy of the column means, for each leading index."""
    mean = soft.mean(dim=-2).clamp_min(1e-9)
    negative_entropy = (mean * mean.log()).sum(dim=-1)
    return 1 + negative_entropy / math.log(max(soft.shape[-1], 2))


def _orthogonality_loss(gram: Tensor) -> Tensor:
    target = torch.eye(gram.shape[-1], device=gram.device) / math.sqrt(gram.shape[-1])
    normalised = gram / torch.linalg.matrix_norm(gram, keepdim=True)
    return torch.linalg.matrix_norm(normalised - target)
