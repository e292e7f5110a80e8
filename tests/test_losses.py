import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import mutual_info_score
from torch_geometric.nn import DenseGraphConv, dense_mincut_pool

from hrchy_sc._geometry.neighbors import knn_distances
from hrchy_sc._model import losses
from hrchy_sc._model.diffusion import Diffusion
from hrchy_sc._model.network import assign_structures, initial_weights, structure_graph
from hrchy_sc._model.settings import Settings
from hrchy_sc._model.tissue import Tissue
from hrchy_sc._model.train import _draw_edges
from hrchy_sc._model.training_set import TrainingSet


def graph_and_logits(seed, n=60, c=4):
    rng = np.random.default_rng(seed)
    xy = rng.random((n, 2))
    graph = knn_distances(xy, np.zeros(n, int), 5)
    logits = torch.tensor(xy @ rng.normal(0, 6, (2, c)) + rng.normal(size=(n, c)), requires_grad=True)
    return graph, torch.tensor((graph > 0).toarray(), dtype=torch.float64), logits


@pytest.mark.parametrize("seed", range(4))
def test_mincut_over_all_edges_equals_pyg_in_value_and_gradient(seed):
    _, dense, logits = graph_and_logits(seed)
    ends = dense.nonzero().T
    share = 1 / dense.sum(1)[ends]
    ours = losses.mincut(logits.softmax(1)[ends], share / share.sum())
    _, pooled, *theirs = dense_mincut_pool(dense, dense, logits)
    for mine, other in zip(ours, theirs, strict=True):
        torch.testing.assert_close(mine, other)
        gradients = (torch.autograd.grad(term, logits, retain_graph=True)[0] for term in (mine, other))
        torch.testing.assert_close(*gradients)
    graph = structure_graph(losses.contact(logits.softmax(1)[ends]), pruning=False)
    torch.testing.assert_close(graph, pooled[0], atol=1e-5, rtol=0)


def test_sampled_mincut_converges_to_pyg():
    graph, dense, logits = graph_and_logits(0, n=300)
    exact = sum(dense_mincut_pool(dense, dense, logits)[2:]).item()
    training = TrainingSet(Tissue(graph, None, None, np.zeros(300, int)), np.ones(300), None, None)

    def error(edges):
        batches = zip(*_draw_edges(training, Settings(steps=20, batch_edges=edges), 0), strict=True)
        values = [sum(losses.mincut(logits.softmax(1)[ends], torch.tensor(share))).item() for ends, share in batches]
        return np.sqrt(np.mean(np.square(np.array(values) - exact)))

    assert error(40_000) < min(error(400) / 5, 0.005)


def test_information_is_the_mutual_information():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 3, (2, 200))
    types = np.where(rng.random((2, 200)) < 0.5, labels, rng.integers(0, 5, (2, 200)))
    value = losses.information(torch.eye(3)[labels], torch.full((2, 200), 1 / 400), torch.eye(5)[types])
    assert value.item() == pytest.approx(mutual_info_score(labels.ravel(), types.ravel()), abs=1e-5)


def test_balance_and_consistency_follow_their_formulas():
    soft = torch.tensor(np.random.default_rng(0).dirichlet([1, 2, 4], (5, 7)))
    entropy = stats.entropy(soft.mean(1).numpy(), axis=1)
    assert losses.imbalance(soft).item() == pytest.approx(np.mean(1 - entropy / np.log(3)))
    assert losses.consistency(soft).item() == pytest.approx(soft.numpy().var(axis=0).sum(axis=1).mean())


def test_pruning_keeps_the_edges_above_the_threshold():
    contact = torch.tensor([[9, 5, 0.1, 0.1], [5, 9, 3, 0.1], [0.1, 3, 9, 5], [0.1, 0.1, 5, 9]])
    expected = [[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0]]
    assert structure_graph(contact, pruning=True).tolist() == expected


def test_upper_level_is_pygs_graph_convolution():
    generator = torch.Generator().manual_seed(0)
    weights = initial_weights(torch.rand(9, 3, generator=generator), [5, 2], 8, generator)
    pooled, graph = torch.randn(5, 8, generator=generator), torch.rand(5, 5, generator=generator).round()
    pooled -= pooled.mean(0)
    pooled /= pooled.square().mean().sqrt()
    layer = DenseGraphConv(8, 8, bias=False)
    layer.lin_root.weight.data, layer.lin_rel.weight.data = weights["level1_embed_weight"].T.chunk(2, dim=1)
    torch.testing.assert_close(assign_structures(weights, 1, pooled, graph)[0], layer(pooled, graph)[0].relu())


def test_a_hop_is_the_mean_over_a_cell_and_its_neighbours():
    graph, dense, logits = graph_and_logits(1)
    walk, values = (dense + torch.eye(60)).float(), logits.detach().float()
    torch.testing.assert_close(
        Diffusion.on(graph, torch.device("cpu")).hop(values), walk @ values / walk.sum(1)[:, None]
    )
