from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import mutual_info_score

from hrchy_sc._geometry.neighbors import knn_distances
from hrchy_sc._model import constants
from hrchy_sc._model.content.profiles import Counts, fit_counts
from hrchy_sc._model.data.neighborhoods import Neighborhoods
from hrchy_sc._model.data.products import CPU, SparseMatrix
from hrchy_sc._model.data.tiles import Survey, choose_tiles
from hrchy_sc._model.data.tissue import Tissue
from hrchy_sc._model.search import grouping
from hrchy_sc._model.search.merging import Pooled, Prices, merge_to
from hrchy_sc._model.search.tree import Kinship


def random_pooled(seed, n):
    rng = np.random.default_rng(seed)
    observed, contact = 100 * rng.dirichlet(np.ones(6), n), rng.random((n, n)) * 100 / n
    expected = np.outer(observed.sum(1), observed.sum(0)) / observed.sum()
    return Pooled(Counts(observed, expected, 1.0), contact + contact.T)


@given(st.integers(0, 1000))
def test_a_merge_is_the_best_of_all_pairs(seed):
    pooled, prices = random_pooled(seed, 6), Prices(border=0.5, labels=0.1)

    def value(groups):
        merged = pooled.grouped(groups)
        return merged.counts.gain().sum() - prices.of(merged)

    best = max(value(np.where(np.arange(6) == j, i, np.arange(6))) for i, j in combinations(range(6), 2))
    assert value(merge_to(pooled, 5, prices, np.ones(6), np.zeros(6))) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(5))
def test_local_moves_reach_the_exhaustive_optimum(seed, monkeypatch):
    kinship = Kinship(random_pooled(seed, 9))
    exhaustive = grouping.best_grouping(kinship, 9, 3)
    monkeypatch.setattr(grouping, "_EXHAUSTIVE", 0)
    scores = kinship(np.eye(3)[[exhaustive, grouping.best_grouping(kinship, 9, 3)]])
    assert scores[0] == pytest.approx(scores[1])


def test_the_gain_in_one_batch_is_the_mutual_information():
    table = np.random.default_rng(0).integers(1, 500, (4, 6))
    counts, _ = fit_counts(table, table.sum(0)[None], table.sum(1)[None], prior=0)
    assert counts.gain().sum() / table.sum() == pytest.approx(mutual_info_score(None, None, contingency=table))


def test_iterative_scaling_gives_the_odds_ratios_of_a_log_linear_model():
    rng = np.random.default_rng(0)
    means = 3000 * rng.lognormal(0, 0.7, (5, 3, 1)) * rng.lognormal(0, 1, (5, 1, 4)) * rng.lognormal(0, 0.7, (3, 4))
    table = rng.poisson(means)  # batches × structures × types
    counts, _ = fit_counts(table.sum(0), table.sum(1), table.sum(2), prior=0)
    logs = np.log(counts.enrichment())

    cells = pd.DataFrame(np.indices(table.shape).reshape(3, -1).T, columns=list("bkt")).astype(str)
    glm = smf.glm("n ~ b * k + b * t + k * t", cells.assign(n=table.ravel()), family=sm.families.Poisson()).fit()
    theirs = [[glm.params[f"k[T.{k}]:t[T.{t}]"] for t in (1, 2, 3)] for k in (1, 2)]
    np.testing.assert_allclose((logs - logs[:1] - logs[:, :1] + logs[0, 0])[1:, 1:], theirs, atol=0.002)


def test_a_sparse_product_equals_the_dense_one_in_value_and_gradient():
    matrix = sparse.random_array((30, 20), density=0.2, rng=0, dtype=np.float32).tocsr()
    values = torch.rand(20, 3, generator=torch.Generator().manual_seed(0), requires_grad=True)
    products = SparseMatrix(matrix, CPU) @ values, torch.tensor(matrix.toarray()) @ values
    torch.testing.assert_close(*products)
    torch.testing.assert_close(*(torch.autograd.grad(product.square().sum(), values)[0] for product in products))


@pytest.mark.parametrize("n_neighs", [6, 20, 100])
def test_neighbourhoods_have_about_the_same_size_on_any_graph(n_neighs):
    xy, zeros = np.random.default_rng(0).random((3000, 2)), np.zeros(3000, int)
    found = Neighborhoods.of(Tissue(knn_distances(xy, zeros, n_neighs), None, xy, zeros, zeros, zeros - 1), CPU)
    for walk, size in ((found.near, constants.NEAR), (found.wide, constants.WIDE)):
        assert walk.matrix.nnz / 3000 == pytest.approx(size, rel=0.25)
        assert not walk.matrix.diagonal().any()


@given(st.lists(st.integers(1, 100), min_size=1, max_size=300), st.integers(1, 17))
def test_the_training_set_is_bounded_and_stands_for_the_samples_by_their_roots(tiles, copies):
    tiles = np.tile(tiles, copies)[: 1 + 3000 * len(tiles) // sum(tiles)]
    sample = np.repeat(np.arange(len(tiles)), tiles)
    pieces = sparse.csr_array(np.ones((8 * len(sample), 1), np.float32))
    (weight,) = choose_tiles([Survey(np.full(len(sample), 512), 512 * tiles[sample], pieces, np.empty((0, 2), int))])
    most = constants.TRAINING_CELLS + 512 * (constants.UNUSUAL_TILES + 1)
    assert min(512 * len(sample), 99_000) <= 512 * np.count_nonzero(weight) <= most
    larger = tiles > np.median(tiles)
    expected = np.sqrt(tiles)[larger].sum() / np.sqrt(tiles).sum()
    assert weight[larger[sample]].sum() / weight.sum() == pytest.approx(expected, abs=0.12)
