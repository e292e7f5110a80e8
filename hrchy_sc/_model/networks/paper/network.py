"""The layers of the published network. X is cells × types, A is the graph, and S₁ and S₂ are the assignments."""

from collections.abc import Mapping, Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch_geometric.nn import DenseGraphConv, GraphConv

from ...data.neighborhoods import walk, wide_graph
from ...data.products import SparseMatrix
from ...data.tissue import Tissue
from ...search.scale import Scale
from ...settings import PaperSettings

# The paper's convolution sums over 50 neighbours, which two hops cover.
_NEIGHBORS = 50
_HOPS = 2
_CHUNK = 16_384


class Aggregation:
    """AX of the first convolution. It has no weights, so it is computed once for all cells."""

    def __init__(self, tissue: Tissue, settings: PaperSettings, scale: Scale, device: torch.device) -> None:
        self._walk = SparseMatrix(walk(wide_graph(tissue)), device)
        self._hops = max(round(_HOPS * scale.smoothing), 1) if settings.inputs == "neighbors" else 0

    def __call__(self, types: Tensor) -> Tensor:
        """Return cells × 2 × types: X and AX, both over the number of neighbours."""
        if not self._hops:
            return torch.stack([types, torch.zeros_like(types)], dim=1)
        return torch.stack([types / _NEIGHBORS, self._walk.repeat(types, self._hops)], dim=1)


class CellLevel(nn.Module):
    """H = ReLU(X W₁ + AX W₂ + b), and S₁ = softmax(LayerNorm(H W₃ + b))."""

    shift: Tensor
    gain: Tensor

    def __init__(self, n_types: int, hidden: int, n_outputs: int) -> None:
        super().__init__()
        self.convolution = GraphConv(n_types, hidden)
        self.assign = nn.Linear(hidden, n_outputs)
        # Normalising fewer than three numbers leaves only their order.
        self.norm = nn.LayerNorm(n_outputs) if n_outputs > 2 else nn.Identity()
        self.register_buffer("shift", torch.zeros(2, n_types))
        self.register_buffer("gain", torch.ones(1))

    def standardise(self, inputs: Tensor) -> None:
        """Centre and scale all later inputs as these would need."""
        self.shift.copy_(inputs.mean(dim=0))
        variance = inputs.var(dim=0, correction=0).mean()
        self.gain.copy_(variance.clamp_min(1e-12).rsqrt())

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """From rows of an `Aggregation`, return H and the logits of S₁."""
        own, neighbors = ((inputs - self.shift) * self.gain).unbind(dim=-2)
        embedding = (self.convolution.lin_root(own) + self.convolution.lin_rel(neighbors)).relu()
        return embedding, self.norm(self.assign(embedding))

    @torch.no_grad()
    def assign_all(self, inputs: Tensor) -> Tensor:
        """Return S₁ for any number of cells, without holding their embeddings."""
        return torch.cat([self(chunk)[1].softmax(dim=1) for chunk in inputs.split(_CHUNK)])


class StructureLevel(nn.Module):
    """S₂ = softmax(Linear(ReLU(GraphConv(H', B)))), on the pooled features H' and the pruned graph B."""

    def __init__(self, hidden: int, n_outputs: int) -> None:
        super().__init__()
        self.convolution = DenseGraphConv(hidden, hidden)
        self.assign = nn.Linear(hidden, n_outputs)

    def forward(self, pooled: Tensor, graph: Tensor) -> tuple[Tensor, Tensor]:
        """Return the structures' embeddings and the logits of S₂."""
        centred = pooled - pooled.mean(dim=-2, keepdim=True)
        variance = centred.square().mean(dim=(-2, -1), keepdim=True)
        standardised = centred * (variance + 1e-8).rsqrt()
        embedding = self.convolution(standardised, graph).relu()
        return embedding, self.assign(embedding)


class PaperNetwork(nn.Module):
    """A level for the cells, and one for each coarser level."""

    def __init__(self, n_types: int, hidden: int, counts: Sequence[int]) -> None:
        super().__init__()
        self.cells = CellLevel(n_types, hidden, counts[0])
        self.upper = nn.ModuleList(StructureLevel(hidden, n_outputs) for n_outputs in counts[1:])

    @classmethod
    def initialised(cls, n_types: int, hidden: int, counts: Sequence[int], seed: int) -> Self:
        """Draw the first weights from a generator of their own. Stock layers would use the global one."""
        with torch.device("meta"):
            network = cls(n_types, hidden, counts)
        network.to_empty(device="cpu")
        generator = torch.Generator().manual_seed(seed)
        for name, parameter in network.named_parameters():
            if parameter.dim() == 2:
                # A convolution has two matrices, so it reads twice as many inputs as either.
                fan_in = parameter.shape[1] * (2 if "convolution" in name else 1)
                bound = fan_in**-0.5
                nn.init.uniform_(parameter, -bound, bound, generator)
            elif name.endswith("norm.weight"):
                nn.init.ones_(parameter)
            else:
                nn.init.zeros_(parameter)
        return network


def structure_graph(contact: Tensor, pruning: bool) -> Tensor:
    """Turn SᵀAS into the graph between structures: no diagonal, normalised by degree, and pruned to strong edges."""
    n = contact.shape[-1]
    contact = (contact + 1e-9) * (1 - torch.eye(n, device=contact.device))
    root_degree = contact.sum(dim=-1, keepdim=True).clamp_min(1e-12).sqrt()
    graph = contact / root_degree / root_degree.mT
    if not pruning or n < 2:
        return graph
    strong = graph > 1 / (n - 1)
    # The strongest edge always stays, because the loss of a graph without edges is 0/0.
    strongest = graph >= graph.amax(dim=(-2, -1), keepdim=True)
    return (strong | strongest).to(graph.dtype)


def assign_cells(
    block: Tissue, weights: Mapping[str, Tensor], settings: PaperSettings, scale: Scale, device: torch.device
) -> Tensor:
    """Return S₁ under the stored weights of a `CellLevel`."""
    with torch.device("meta"):
        level = CellLevel(block.types.shape[1], settings.hidden, len(weights["assign.bias"]))
    level.load_state_dict(weights, assign=True)
    types = torch.as_tensor(block.types.toarray(), device=device)
    inputs = Aggregation(block, settings, scale, device)(types)
    return level.to(device).assign_all(inputs)
