from itertools import product

import numpy as np
import pytest
import torch
from helpers import f1, fit, small
from scipy import stats
from torch_geometric.nn import dense_mincut_pool

from hrchy_sc._geometry.neighbors import knn_distances
from hrchy_sc._model.networks.paper import losses
from hrchy_sc._model.networks.paper.network import CellLevel, structure_graph
from hrchy_sc._model.networks.paper.training import draw_edges, least_loss_grouping
from hrchy_sc._model.settings import PaperSettings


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

    def error(edges):
        settings = PaperSettings(steps=20, batch_edges=edges)
        batches = zip(*draw_edges(graph, np.ones(300), settings, np.random.default_rng(0)), strict=True)
        values = [sum(losses.mincut(logits.softmax(1)[ends], torch.tensor(share))).item() for ends, share in batches]
        return np.sqrt(np.mean(np.square(np.array(values) - exact)))

    assert error(40_000) < min(error(400) / 5, 0.005)


def test_balance_and_consistency_follow_their_formulas():
    soft = torch.tensor(np.random.default_rng(0).dirichlet([1, 2, 4], (5, 7)))
    entropy = stats.entropy(soft.mean(1).numpy(), axis=1)
    assert losses.imbalance(soft).numpy() == pytest.approx(1 - entropy / np.log(3))
    assert losses.consistency(soft).item() == pytest.approx(soft.numpy().var(axis=0).sum(axis=1).mean())


def test_pruning_keeps_the_edges_above_the_threshold():
    contact = torch.tensor([[9, 5, 0.1, 0.1], [5, 9, 3, 0.1], [0.1, 3, 9, 5], [0.1, 0.1, 5, 9]])
    expected = [[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0]]
    assert structure_graph(contact, pruning=True).tolist() == expected


def test_sums_computed_beforehand_give_pygs_graph_convolution():
    _, dense, logits = graph_and_logits(1)
    types, level = logits.detach().float(), CellLevel(4, 8, 3)
    embedding, _ = level(torch.stack([types, dense.float() @ types], dim=1))
    torch.testing.assert_close(embedding, level.convolution(types, dense.nonzero().T).relu(), atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_the_tree_has_the_least_coarse_loss_by_pyg(seed):
    contact = torch.tensor(np.random.default_rng(seed).exponential(size=(7, 7)) ** 2)
    graph = structure_graph(contact + contact.T, pruning=True)

    def loss(groups):
        member = torch.eye(2, dtype=torch.float64)[list(groups)]
        balance = 1 - stats.entropy(member.mean(0).numpy()) / np.log(2)
        return sum(dense_mincut_pool(graph, graph, 100 * member)[2:]).item() + balance

    found = least_loss_grouping(contact + contact.T, 2, PaperSettings())
    assert loss(found) == pytest.approx(min(map(loss, product([0, 1], repeat=7))), abs=1e-5)


@pytest.mark.parametrize("tree_search", [True, False])
def test_equal_layers_are_found_and_the_losses_recorded(tree_search):
    adata = fit(small(n_cells=4000, sizes=[[1, 1], [1, 1]]), preset="paper", settings={"tree_search": tree_search})
    assert f1(adata) > 0.85
    assert not tree_search or f1(adata, "TC") > 0.9
    loss = adata.uns["hierarchy"]["loss"]
    assert set(loss["term"]) == {"mincut", "consistency", "balance"}
    mincut = loss.query("level == 'CN' and term == 'mincut'")["value"]
    assert mincut.tail(10).mean() < mincut.head(3).mean() - 0.1
