"""The loss terms. Those on cells are ratios of sums over edges, so a sample of edges estimates them."""

import math

import torch
from torch import Tensor


def contact(ends: Tensor) -> Tensor:
    """Return SᵀAS per edge, from the assignments at both ends of the edges (… × 2 × edges × structures)."""
    one_way = ends[..., 0, :, :].mT @ ends[..., 1, :, :] / ends.shape[-2]
    return (one_way + one_way.mT) / 2


def mincut(ends: Tensor, share: Tensor) -> tuple[Tensor, Tensor]:
    """Return MinCut pooling's cut and orthogonality terms, averaged over leading axes.

    `share` (2 × edges) sums to 1 and is inverse to each end's degree, which turns a sum over ends into one over cells.
    """
    cut = -(ends[..., 0, :, :] * ends[..., 1, :, :]).sum(dim=(-2, -1)) / (ends.square().sum(dim=(-3, -2, -1)) / 2)
    cells = ends.flatten(-3, -2)
    gram = (cells * share.reshape(-1, 1)).mT @ cells
    even = torch.eye(gram.shape[-1], device=gram.device) / math.sqrt(gram.shape[-1])
    uneven = torch.linalg.matrix_norm(gram / torch.linalg.matrix_norm(gram, keepdim=True) - even)
    return cut.mean(), uneven.mean()


def dense_mincut(logits: Tensor, graph: Tensor) -> Tensor:
    """Return the MinCut loss on a small dense graph, averaged over a leading axis."""
    from torch_geometric.nn import dense_mincut_pool  # seconds to import, and only the paper's objective needs it

    _, _, cut, uneven = dense_mincut_pool(graph[..., :1], graph, logits)
    return cut + uneven


def information(ends: Tensor, share: Tensor, types: Tensor) -> Tensor:
    """Return the mutual information between structures and types, which is the likelihood up to a constant."""
    joint = (ends * share[..., None]).flatten(-3, -2).mT @ types.flatten(0, 1) + 1e-9
    joint = joint / joint.sum(dim=(-2, -1), keepdim=True)
    apart = joint.sum(dim=-1, keepdim=True) * joint.sum(dim=-2, keepdim=True)
    return (joint * (joint / apart).log()).sum(dim=(-2, -1)).mean()


def border(ends: Tensor) -> Tensor:
    """Return the share of the edges that cross between structures."""
    return 1 - (ends[..., 0, :, :] * ends[..., 1, :, :]).sum(dim=-1).mean()


def consistency(soft: Tensor) -> Tensor:
    """Return the squared distance of each DropNode copy (first axis) from the copies' mean, held constant."""
    return (soft - soft.mean(dim=0).detach()).square().sum(dim=-1).mean()


def imbalance(soft: Tensor) -> Tensor:
    """Return one minus the normalised entropy of the column means."""
    mean = soft.mean(dim=-2).clamp_min(1e-9)
    return 1 + (mean * mean.log()).sum(dim=-1).mean() / math.log(max(soft.shape[-1], 2))
