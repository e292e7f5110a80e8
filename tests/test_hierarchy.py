import random
import subprocess
import sys

import anndata as ad
import dask.array
import matplotlib
import numpy as np
import pandas as pd
import pytest
import squidpy as sq
import torch
from helpers import QUIET, ari, assert_same, assert_valid, f1, fit, refused, slots, small
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import hrchy_sc as hs


def test_slots_and_canonical_order(fitted):
    assert_valid(fitted)
    tree = hs.get.tree(fitted)
    assert list(tree["structure"]) == ["TC1", "TC2", "CN1", "CN2", "CN3", "CN4"]
    assert list(tree["parent"]) == ["", "", "TC1", "TC1", "TC2", "TC2"]
    np.testing.assert_allclose(tree["fraction"], [0.65, 0.35, 0.4, 0.25, 0.2, 0.15], atol=0.03)
    np.testing.assert_allclose(
        fitted.obsm["CN_soft"][["CN3", "CN4"]].sum(axis=1), fitted.obsm["TC_soft"]["TC2"], atol=1e-5
    )


def test_squidpy_reads_the_result(fitted):
    counts = sq.gr.nhood_enrichment(fitted, cluster_key="CN", n_perms=5, copy=True, show_progress_bar=False)[1]
    assert counts.sum() == fitted.obsp["spatial_connectivities"].nnz


@settings(max_examples=8)
@given(
    seed=st.integers(0, 1000),
    counts=st.lists(st.integers(1, 7), min_size=1, max_size=3).map(lambda counts: sorted(counts, reverse=True)),
    preset=st.sampled_from(["default", "paper"]),
    cells_per_spot=st.sampled_from([None, 8]),
)
def test_any_request_gives_a_nested_full_cover(seed, counts, preset, cells_per_spot):
    adata = small(n_cells=[500, 150], rng=seed, cells_per_spot=cells_per_spot)
    levels = dict(zip(["a", "b", "c"], counts, strict=False))
    fit(adata, levels=levels, preset=preset, library_key="sample", proportions_key=cells_per_spot and "proportions")
    assert_valid(adata, list(levels))
    assert all(adata.obs[level].nunique() <= count for level, count in levels.items())


@pytest.mark.parametrize(
    ("preset", "change"),
    [
        *(("paper", change) for change in ({"pruning": False}, {"alpha_end": 0.9}, {"balance": 0}, {"inputs": "own"})),
        *(("paper", change) for change in ({"consistency": 0}, {"dropnode": 0})),
        *(("default", change) for change in ({"steps": 0}, {"learning_rate": 0.1})),
    ],
)
def test_each_switch_changes_the_fit(preset, change):
    whole, without = (fit(small(n_cells=600), preset=preset, settings={"steps": 15} | more) for more in ({}, change))
    assert_valid(without)
    assert not whole.obsm["CN_soft"].equals(without.obsm["CN_soft"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_cn": 2, "n_tc": 3}, "cannot exceed"),
        ({"n_cn": 0}, "at least 1"),
        ({"n_cn": 2.5}, "whole number"),
        ({"n_cn": 150}, "among 100 cells"),
        ({"n_cn": 5000}, "limit is 200"),
        ({"preset": "papr"}, "'paper'"),
        ({"preset": "paper", "settings": {"prunning": False}}, "'pruning'"),
        ({"preset": "paper", "settings": {"dropnode": 1}}, "at most 0.95"),
        ({"settings": {"dropnode": 0.5}}, "default preset has no setting 'dropnode'"),
        ({"batch_key": "slide"}, "not a column"),
        ({"batch_key": "cell_type"}, "single cell type"),
        ({"batch_key": "sample", "preset": "paper"}, "no batches"),
        ({"smoothing": -1}, "above 0"),
        ({"device": "gpu"}, "'cuda'"),
        ({"device": "cuda:99"}, "not available"),
        ({"cell_type_key": "celltype"}, "likely columns: 'cell_type'"),
        ({"library_key": "slide"}, "not a column"),
        ({"spatial_key": "xy"}, "no coordinates"),
        ({"proportions_key": "rctd"}, "not in `obsm`"),
        ({"levels": {"cell_type": 3}}, "overwrite its input"),
        ({"levels": {"a/b": 3}}, "without '/'"),
        ({"per_sample": True}, "needs samples"),
    ],
)
def test_bad_options_change_nothing(options, message):
    adata = small(n_cells=100)
    with refused(adata, message):
        fit(adata, **options)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.full(6000, np.nan), "missing"),
        (np.linspace(0, 1, 6000), "continuous"),
        (np.arange(6000) % 2500, "limit is 2,000"),
    ],
)
def test_unusable_types_are_refused(values, message):
    adata = small(n_cells=6000)
    adata.obs["cell_type"] = values
    with refused(adata, message):
        fit(adata)


def test_cells_without_a_type_follow_their_neighbours(caplog):
    adata = small()
    adata.obs.loc[adata.obs_names[::5], "cell_type"] = np.nan
    assert f1(fit(adata)[::5]) > 0.88
    assert "300 cells have no type" in caplog.text
    assert hs.tl.enrichment(adata)["n_cells"].sum() == 1200


def test_fractions_in_any_form_give_the_same_labels():
    adata = fit(small(n_cells=400, cells_per_spot=8), proportions_key="proportions")
    expected, fractions = adata.obs["CN"].copy(), adata.obsm["proportions"]
    weights = fractions * np.random.default_rng(0).uniform(0.5, 2, (400, 1))
    for form in ((fractions * 8).astype(int), weights, sparse.csr_matrix(fractions.to_numpy())):
        adata.obsm["other"] = form
        assert ari(fit(adata, proportions_key="other").obs["CN"], expected) == 1
    fractions.iloc[:10], fractions.iloc[10:20] = np.nan, 0
    assert ari(fit(adata, proportions_key="proportions").obs["CN"], expected) > 0.9
    fractions.iloc[30, 0] = -0.1
    with refused(adata, "1 negative"):
        fit(adata, proportions_key="proportions")


@pytest.mark.parametrize("numbers", [{}, {"n_cn": 4, "n_tc": 2}])
@pytest.mark.parametrize("seed", range(3))
def test_shuffled_types_have_no_structure(numbers, seed):
    adata = small(n_cells=[300, 3000, 25_000][seed])
    adata.obs["cell_type"] = np.random.default_rng(seed).permutation(adata.obs["cell_type"])
    with pytest.warns(hs.HierarchyWarning, match="no spatial structure"):
        hs.tl.hierarchy(adata, **numbers)
    assert_valid(adata)
    assert adata.obs["CN"].nunique() == 1


@pytest.mark.parametrize("n_cells", [1, 2, 500])
def test_one_cell_type_has_no_structure(n_cells):
    adata = small(n_cells=n_cells)
    adata.obs["cell_type"] = "tumour"
    with pytest.warns(hs.HierarchyWarning, match="no spatial structure"):
        hs.tl.hierarchy(adata)
    assert list(adata.obs["TC"].cat.categories) == ["TC1"]


def test_tiny_samples_are_labelled_with_the_rest():
    adata = fit(small(n_cells=[1500, 12, 1]), library_key="sample")
    assert_valid(adata)
    assert f1(adata) > 0.9


def test_a_detached_fragment_gets_no_cn():
    adata = small()
    adata.obsm["spatial"][:8] = 5000 + np.random.default_rng(0).random((8, 2)) * 20
    adata.obs["cell_type"] = np.where(np.arange(1500) < 8, "debris", adata.obs["cell_type"])
    hs.pp.build_graph(adata, max_distance=100)
    assert fit(adata, n_cn=6).obs["CN"].value_counts().min() > 8


@pytest.mark.parametrize("move", [lambda xy: xy * 1000, lambda xy: xy * 0.001, lambda xy: xy + 1e7, pd.DataFrame])
def test_units_do_not_matter(move):
    adata = small()
    adata.obsm["spatial"] = adata.obsm["spatial"].round().astype(int)
    expected = fit(adata.copy()).obs["CN"]
    moved = move(adata.obsm["spatial"])
    adata.obsm["spatial"] = moved.set_axis(adata.obs_names) if move is pd.DataFrame else moved
    assert list(fit(adata).obs["CN"]) == list(expected)


@settings(max_examples=4)
@given(st.lists(st.text(min_size=1), min_size=10, max_size=10, unique=True))
def test_names_of_types_do_not_matter(_fitted, names):
    adata = small()
    adata.obs["cell_type"] = np.array(names, object)[adata.obs["cell_type"].cat.codes]
    assert fit(adata).obsm["CN_soft"].equals(_fitted.obsm["CN_soft"])


def test_third_coordinate_is_used():
    adata = small(n_cells=3000)
    x, y = adata.obsm["spatial"].T
    adata.obsm["spatial"] = np.column_stack([x, np.random.default_rng(0).random(3000) * 30, y])
    assert f1(fit(adata)) > 0.9
    assert "projected" in hs.pl.hierarchy(adata).axes[0].get_title()


def test_x_is_never_needed(fitted, tmp_path):
    def fail(block):
        raise AssertionError("X was read")

    base = small()
    full = ad.AnnData(np.zeros((1500, 2), np.float32), obs=base.obs, obsm=dict(base.obsm))
    full.write_h5ad(tmp_path / "full.h5ad")
    lazy = full.copy()
    lazy.X = dask.array.zeros((1500, 2)).map_blocks(fail, meta=np.empty((0, 0)))
    backed = ad.read_h5ad(tmp_path / "full.h5ad", backed="r")
    for adata in (full[:, :1], lazy, backed):
        assert list(fit(adata).obs["CN"]) == list(fitted.obs["CN"])
    assert backed.isbacked
    assert "CN" not in full.obs


def test_copy_and_key_added(fitted):
    before = slots(fitted)
    other = hs.tl.hierarchy(fitted, n_cn=3, n_tc=2, key_added="other", copy=True, **QUIET)
    assert_same(before, slots(fitted))
    assert_valid(other, ["other_CN", "other_TC"])
    assert other.obs["CN"].equals(fitted.obs["CN"])
    assert len(hs.get.composition(other, level="other_CN")) == 3


def test_a_rerun_replaces_everything(fitted):
    hs.tl.enrichment(fitted)
    hs.tl.components(fitted)
    hs.tl.border_distance(fitted, "TC1")
    assert_same(slots(fit(fitted, levels={"niche": 3})), slots(fit(small(), levels={"niche": 3})))


def test_a_users_own_column_is_not_lost():
    adata = small()
    adata.obs["CN"] = "mine"
    with pytest.warns(hs.HierarchyWarning, match="CN_previous"):
        fit(adata)
    assert (adata.obs["CN_previous"] == "mine").all()


def test_same_seed_in_another_process_with_one_thread(fitted, tmp_path):
    small().write_h5ad(path := tmp_path / "a.h5ad")
    script = (
        "import sys, anndata, torch, hrchy_sc as hs; torch.set_num_threads(1); a = anndata.read_h5ad(sys.argv[1]);"
        "hs.tl.hierarchy(a, n_cn=4, n_tc=2); a.write_h5ad(sys.argv[1])"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)
    assert list(ad.read_h5ad(path).obs["CN"]) == list(fitted.obs["CN"])


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_global_state_is_untouched(preset):
    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002
        return generators, torch.get_num_threads(), dict(matplotlib.rcParams)

    before = state()
    with torch.no_grad():
        hs.pl.hierarchy(fit(small(), preset=preset))
    assert state() == before


def test_evaluate_equals_hand_computed_scores(fitted):
    from sklearn.metrics import adjusted_mutual_info_score, f1_score

    fitted.obs["truth"] = fitted.obs["truth_CN"].where(np.arange(1500) >= 100)
    scores = hs.tl.evaluate(fitted, truth={"CN": "truth"}).set_index("level")
    truth, labels = (fitted.obs[key].cat.codes.to_numpy() for key in ("truth", "CN"))
    rows, columns = fitted.obsp["spatial_connectivities"].nonzero()
    assert scores.loc["CN", "ami"] == pytest.approx(adjusted_mutual_info_score(truth[100:], labels[100:]))
    assert scores.loc["CN", "macro_f1"] == pytest.approx(f1_score(truth[100:], labels[100:], average="macro"))
    assert scores.loc["CN", "coherence"] == pytest.approx((labels[rows] == labels[columns]).mean())
    assert np.isnan(scores.loc["TC", "ami"])
