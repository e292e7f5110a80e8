from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hrchy_sc._model import grouping
from hrchy_sc._model.field import Pooled
from hrchy_sc._model.merging import Prices, merge_to, objective
from hrchy_sc._model.plan import Plan
from hrchy_sc._model.training_set import _tiles


def random_pooled(seed, n):
    rng = np.random.default_rng(seed)
    contact = rng.random((n, n)) / n**2
    return Pooled(rng.dirichlet(np.ones(6), n) / n, contact + contact.T)


@given(st.integers(0, 1000))
def test_a_merge_is_the_best_of_all_pairs(seed):
    pooled, prices = random_pooled(seed, 6), Prices(border=0.5, labels=0.1)

    def value(groups):
        member = np.eye(6)[groups]
        return objective(Pooled(member.T @ pooled.counts, member.T @ pooled.contact @ member), prices)

    best = max(value(np.where(np.arange(6) == j, i, np.arange(6))) for i, j in combinations(range(6), 2))
    assert value(merge_to(pooled, 5, prices, 0)) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(5))
def test_local_moves_reach_the_exhaustive_optimum(seed, monkeypatch):
    pooled = random_pooled(seed, 9)
    kinship = grouping.Kinship(pooled, np.outer(pooled.counts.sum(1), pooled.counts.sum(0)))
    exhaustive = grouping.best_grouping(kinship, 9, 3)
    monkeypatch.setattr(grouping, "_EXHAUSTIVE", 0)
    scores = kinship(np.eye(3)[[exhaustive, grouping.best_grouping(kinship, 9, 3)]])
    assert scores[0] == pytest.approx(scores[1])


@given(st.lists(st.integers(1, 3_000_000), min_size=1, max_size=300))
def test_training_set_is_bounded_and_has_every_sample(sizes):
    plan = Plan.make(np.array(sizes), 20, noise=1.0)
    assert min(sum(sizes), 159_000) <= plan.quota.sum() <= 160_000
    assert ((plan.quota > 0) & (plan.quota <= sizes)).all()


@given(st.integers(200, 2_000_000), st.floats(0.01, 1))
def test_tiles_are_distinct_cells_near_the_quota(n, share):
    quota = max(int(n * share), 128)
    rows = _tiles(n, quota)
    assert (np.diff(rows) > 0).all()
    assert rows[-1] < n
    assert 0.55 * quota <= len(rows) <= 1.5 * quota
