"""The geometry that is written in torch for a GPU, against scipy's. Without a GPU it runs on the processor."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from hrchy_sc._geometry import gpu, neighbors
from hrchy_sc._model.data.neighborhoods import shortest_edges
from hrchy_sc._model.data.products import SparseMatrix

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def scattered(n, n_axes=2, seed=0):
    return 1000 * np.random.default_rng(seed).random((n, n_axes))


def samples(*sizes):
    return np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))


LATTICE = np.indices((50, 40)).reshape(2, -1).T.astype(float)
CASES = {
    "scattered": (scattered(3000), samples(3000), 20, None),
    "lattice": (LATTICE, samples(2000), 6, None),
    "lattice, limited": (LATTICE, samples(2000), 20, 2.0),
    "three dimensions": (scattered(2000, 3), samples(2000), 20, None),
    "cells in one place": (scattered(500).repeat(3, axis=0), samples(1500), 10, None),
    "a line": (scattered(600) * [1, 0], samples(600), 8, None),
    "debris": (np.vstack([scattered(3000), 100 * scattered(12, seed=1)]), samples(3012), 20, None),
    "tiny samples": (scattered(1024), samples(1000, 1, 2, 21), 20, None),
    "one cell": (scattered(1), samples(1), 20, None),
    "many samples": (scattered(3000), samples(*[30] * 100), 20, 400.0),
    "more neighbours than a box holds": (scattered(2500), samples(2500), 400, None),
}


def assert_same_graph(found, expected):
    assert ((found != 0) != (expected != 0)).nnz == 0
    np.testing.assert_allclose(found.toarray(), expected.toarray(), rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("case", CASES)
def test_the_graph_is_that_of_the_kd_tree(case):
    assert_same_graph(gpu.knn_distances(*CASES[case], DEVICE), neighbors.knn_distances(*CASES[case]))


def test_a_full_gpu_leaves_the_search_to_the_processor(monkeypatch):
    def full(*_):
        raise torch.cuda.OutOfMemoryError

    monkeypatch.setattr(gpu, "_undirected", full)
    assert_same_graph(gpu.knn_distances(*CASES["lattice"], DEVICE), neighbors.knn_distances(*CASES["lattice"]))


@settings(max_examples=20)
@given(st.integers(0, 1000), st.lists(st.integers(1, 500), min_size=1, max_size=4), st.integers(1, 30))
def test_any_cohort_gives_the_graph_of_the_kd_tree(seed, sizes, k):
    cohort = scattered(sum(sizes), seed=seed) ** 2, samples(*sizes), k, None
    assert_same_graph(gpu.knn_distances(*cohort, DEVICE), neighbors.knn_distances(*cohort))


@pytest.mark.parametrize("case", CASES)
def test_the_spatial_order_differs_only_within_leaves(case):
    xy, sample, *_ = CASES[case]
    expected = np.concatenate([rows[neighbors.spatial_order(xy[rows])] for rows in neighbors.rows_by_group(sample)])
    found = gpu.spatial_order(xy, sample, DEVICE)
    np.testing.assert_array_equal(np.sort(found), np.arange(len(xy)))
    assert np.abs(np.argsort(found) - np.argsort(expected)).max() < neighbors.LEAF


@pytest.mark.parametrize("case", CASES)
def test_the_shortest_edges_are_the_same(case):
    xy = CASES[case][0]
    graph = neighbors.knn_distances(*CASES[case]).astype(bool).astype(np.float32)
    assert_same_graph(gpu.shortest_edges(graph, xy, 6, DEVICE), shortest_edges(graph, xy, 6))


def test_long_and_empty_rows_are_multiplied():
    rng = np.random.default_rng(0)
    dense = rng.random((5, 300_000)) * (rng.random((5, 300_000)) < [[0], [1], [0], [1e-4], [0.1]])
    values = rng.random((300_000, 3))
    product = SparseMatrix(sparse.csr_array(dense), DEVICE) @ torch.tensor(values, dtype=torch.float32, device=DEVICE)
    np.testing.assert_allclose(product.cpu(), dense @ values, rtol=1e-3)
