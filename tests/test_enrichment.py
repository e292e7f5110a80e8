import numpy as np
import pytest
from helpers import fit, labelled, refused, small
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import hrchy_sc as hs
from hrchy_sc._stats.enrichment import hypergeometric


@given(arrays(int, (3, 4), elements=st.integers(0, 400)))
def test_hypergeometric_equals_scipy(counts):
    counts[0, 0] += 1
    expected = stats.hypergeom.logsf(counts - 1, counts.sum(), counts.sum(0), counts.sum(1, keepdims=True))
    np.testing.assert_allclose(hypergeometric(counts), expected, rtol=1e-7, atol=1e-9)


def test_score_is_finite_where_p_underflows():
    cn = np.repeat(["a", "b"], 5000)
    table = hs.tl.enrichment(labelled(cn, ["all"] * 10_000, cell_type=cn))
    assert table["p_value"][0] == 0
    assert table["score"][0] == pytest.approx(-stats.hypergeom.logpmf(5000, 10_000, 5000, 5000) / np.log(10))
    assert np.isfinite(table[["score", "log2_fold_change"]]).all(axis=None)


@pytest.mark.parametrize("against", ["sample", "parent"])
@pytest.mark.parametrize("per_sample", [False, True])
def test_cells_against_each_background(cohort, against, per_sample):
    table = hs.tl.enrichment(cohort, against=against, per_sample=per_sample)
    for row in table.sample(20, random_state=0).itertuples():
        cells = cohort.obs[(cohort.obs["sample"] == row.sample) | (not per_sample)]
        cells = cells[(cells["TC"] == row.parent) | (against == "sample")]
        inside, marked = cells["CN"] == row.structure, cells["cell_type"] == row.cell_type
        p = stats.hypergeom.sf((inside & marked).sum() - 1, len(cells), marked.sum(), inside.sum())
        assert (row.fraction, row.background_fraction, row.p_value) == pytest.approx(
            (marked[inside].mean(), marked.mean(), p)
        )
    first = table[table["sample"] == table["sample"][0]]
    np.testing.assert_allclose(first["fdr"], stats.false_discovery_control(first["p_value"]))


def test_spots_equal_scipys_rank_sum_test():
    adata = fit(small(n_cells=400, cells_per_spot=8), proportions_key="proportions")
    for row in hs.tl.enrichment(adata).itertuples():
        values, inside = adata.obsm["proportions"][row.cell_type], adata.obs["CN"] == row.structure
        test = stats.mannwhitneyu(values[inside], values[~inside], alternative="greater", method="asymptotic")
        assert (row.fraction, row.p_value) == pytest.approx((values[inside].mean(), test.pvalue))


def test_suggested_names_are_the_markers_and_differ():
    cn = np.repeat(["a", "b", "c"], 200)
    types = np.concatenate([["T"] * 400, ["B", "NK"] * 100])
    table = hs.tl.enrichment(labelled(cn, ["all"] * 600, cell_type=types))
    assert list(table["suggested_name"].unique()) == ["T (a)", "T (b)", "B + NK"]


def test_the_top_level_has_no_parent(fitted):
    with refused(fitted, "top level"):
        hs.tl.enrichment(fitted, level="TC", against="parent")
