import numpy as np
import pytest
from helpers import QUIET, refused, small
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, fowlkes_mallows_score

import hrchy_sc as hs
from hrchy_sc._stats.scores import pair_agreement


@given(st.integers(0, 1000))
def test_indices_equal_scikit_learn(seed):
    first, second = np.random.default_rng(seed).integers(0, 4, (2, 50))
    expected = fowlkes_mallows_score(first, second), adjusted_rand_score(first, second)
    assert pair_agreement(first, second) == pytest.approx(expected)
    assert pair_agreement(first * 0, second * 0) == (0, 0)


def test_planted_numbers_are_the_most_stable():
    adata = small(n_cells=6000, sizes=[[1, 1, 1], [1, 1]], shape="patches")
    table = hs.tl.select_k(adata, n_cn=[3, 5, 8], n_tc=[2, 4], n_runs=4, **QUIET)
    assert len(table) == 5
    assert (table["n_cn"][0], table["n_tc"][0]) == (5, 2)
    drawn = hs.pl.stability(adata).collections[0].get_array()
    assert drawn[0, 1] == table["detail"][0]
    assert drawn.mask[1, 0]


def test_fixed_level_and_n_jobs():
    options = {
        "n_cn": [3, 4],
        "n_tc": 2,
        "n_runs": 2,
        "preset": "paper",
        "settings": {"steps": 40},
        "copy": True,
        **QUIET,
    }
    adata = small(n_cells=500)
    assert hs.tl.select_k(adata, **options).equals(hs.tl.select_k(adata, n_jobs=2, **options))
    with refused(adata, "grid has 0 fits"):
        hs.tl.select_k(adata, n_cn=2, n_tc=3)
