import logging

import anndata as ad
import dask.array as da
import numpy as np
import pytest
import scanpy as sc
from helpers import DATA, QUIET, ari, assert_valid, f1, fit, needs_data, refused, small
from scipy import sparse, stats
from sklearn.metrics import adjusted_mutual_info_score

import hrchy_sc as hs


def counts(**options):
    adata = small(**{"n_genes": 80, "n_cells": 2000} | options)
    adata.obs = adata.obs.rename(columns={"cell_type": "kind"})
    return adata


def fit_x(adata, **options):
    return fit(adata, **{"use_rep": "X"} | options)


def thinned(adata, share):
    """Keep this share of the counts, which may differ between cells and genes."""
    dense = adata.X.toarray().astype(int)
    adata.X = sparse.csr_matrix(np.random.default_rng(0).binomial(dense, share).astype(np.float32))
    return adata


@pytest.fixture(scope="module")
def _found():
    return fit_x(counts())


@pytest.fixture
def found(_found):
    return _found.copy()


def test_counts_give_the_planted_hierarchy_and_stay_as_they_were(found):
    assert_valid(found)
    assert f1(found) > 0.88
    assert f1(found, "TC") > 0.95
    assert (found.X != counts().X).nnz == 0


def logged(adata, base=None, target=1e4):
    sc.pp.normalize_total(adata, target_sum=target)
    sc.pp.log1p(adata, base=base)
    del adata.uns["log1p"]


def as_intensities(adata):
    rng = np.random.default_rng(0)
    adata.X = (adata.X.toarray() + rng.gamma(2, 0.2, adata.shape)) * rng.lognormal(0, 2, adata.n_vars)


def as_scaled(adata):
    logged(adata, target=None)
    adata.X = stats.zscore(adata.X.toarray())


@pytest.mark.parametrize(
    ("change", "note", "agreement"),
    [
        (logged, "log-normalised counts", 0.999),
        (lambda adata: logged(adata, base=2, target=None), "log-normalised counts", 0.999),
        (sc.pp.normalize_total, "as counts", 0.999),
        (as_intensities, "intensities", 0.85),
        (as_scaled, "scaled values", 0.85),
        (lambda adata: setattr(adata, "X", adata.X.toarray().astype(np.uint16)), "as counts", 0.999),
        (lambda adata: setattr(adata, "X", adata.X.tocsc()), "as counts", 0.999),
        (lambda adata: setattr(adata, "X", da.from_array(adata.X.toarray(), (700, 80))), "as counts", 0.999),
    ],
)
def test_values_are_recognised(found, change, note, agreement, caplog):
    adata = counts()
    change(adata)
    with caplog.at_level(logging.INFO, "hrchy_sc"):
        fit_x(adata)
    assert note in caplog.text
    assert ari(adata.obs["CN"], found.obs["CN"]) > agreement


def test_backed_layer_and_embedding(found, tmp_path):
    counts().write_h5ad(tmp_path / "counts.h5ad")
    assert ari(fit_x(ad.read_h5ad(tmp_path / "counts.h5ad", backed="r")).obs["CN"], found.obs["CN"]) == 1
    adata = counts()
    adata.layers["counts"] = adata.X.copy()
    logged(adata, target=None)
    sc.pp.pca(adata, 20)
    with refused(adata, "which has 'counts'[.]"):
        fit(adata, layer="raw")
    adata.X = None
    assert ari(fit(adata, layer="counts").obs["CN"], found.obs["CN"]) == 1
    assert f1(fit(adata, use_rep="X_pca")) > 0.88
    with refused(adata, "`X` is empty.*'counts'.*'X_pca'"):
        fit_x(adata)


def test_cells_without_values_are_counted_and_labelled(caplog):
    adata = counts()
    adata.obsm["X_scVI"] = np.log1p(adata.X.toarray())
    adata.obsm["X_scVI"][::20, 3] = np.nan
    thinned(adata, (np.arange(adata.n_obs) % 20 > 0)[:, None] * 1.0)
    for use_rep in ("X", "X_scVI"):
        caplog.clear()
        assert f1(fit(adata, use_rep=use_rep)) > 0.85
        assert "100 cells have no values" in caplog.text
    assert np.isnan(adata.obsm["X_scVI"]).sum() == 100


def test_bad_input_is_refused():
    adata = counts(n_cells=300)
    adata.obsm["empty"] = np.full((300, 4), np.nan)
    adata.layers["holes"] = np.where(np.eye(300, 80), np.nan, 1)
    for options, message in [
        ({}, "use_rep='X'"),
        ({"use_rep": "X_pca"}, "neither 'X' nor"),
        ({"use_rep": "empty"}, "only zeros or missing"),
        ({"layer": "holes"}, "missing or infinite"),
        ({"layer": "raw"}, "not in `layers`"),
        ({"use_rep": "X", "preset": "paper"}, "default preset"),
    ]:
        with refused(adata, message):
            fit(adata, **options)


@pytest.mark.parametrize("depth_gradient", [False, True])
def test_shuffled_positions_have_no_structure_whatever_the_depth(depth_gradient):
    adata = counts(n_cells=20_000)
    xy = adata.obsm["spatial"] = np.random.default_rng(0).permutation(adata.obsm["spatial"])
    if depth_gradient:
        thinned(adata, 0.05 + 0.95 * xy[:, :1] / xy.max())
    with pytest.warns(hs.HierarchyWarning, match="no spatial structure"):
        fit_x(adata)
    assert adata.obs["CN"].nunique() == 1


def test_a_gradient_of_depth_does_not_bend_real_structures():
    adata = counts(n_cells=8000)
    xy = adata.obsm["spatial"]
    thinned(adata, 0.15 + 0.85 * xy[:, :1] / xy.max())
    hs.tl.hierarchy(adata, use_rep="X", **QUIET)
    assert ari(adata.obs["CN"], adata.obs["truth_CN"]) > 0.85


def test_batches_share_their_structures_and_a_pure_sample_stays_pure():
    adata = counts(n_samples=4)
    sample = adata.obs["sample"].cat.codes.to_numpy()
    efficiency = np.random.default_rng(1).uniform(0.25, 1, (4, adata.n_vars))
    thinned(adata, efficiency[sample])
    adata = adata[(sample < 3) | (adata.obs["truth_TC"] == "true TC 2")].copy()
    fit_x(adata, library_key="sample")
    assert f1(adata) > 0.87
    assert adata.obs["TC"][adata.obs["sample"] == "sample4"].value_counts(normalize=True).max() > 0.95


def test_types_and_expression_add_up():
    """Only the types tell the TCs apart, and only the genes tell left from right."""
    adata = small(n_cells=3000, sizes=[[50], [50]], n_genes=40)
    left = adata.obsm["spatial"][:, 0] < np.median(adata.obsm["spatial"][:, 0])
    rates = np.where(left[:, None] & (np.arange(40) < 8), 4, 2)
    adata.X = np.random.default_rng(0).poisson(rates).astype(np.float32)
    adata.obs.loc[adata.obs_names[::7], "cell_type"] = np.nan
    fit_x(adata, cell_type_key="cell_type")
    assert ari(adata.obs["CN"], 2 * left + adata.obs["truth_TC"].cat.codes) > 0.85
    assert ari(hs.tl.predict(adata, adata, copy=True).obs["CN"], adata.obs["CN"]) == 1


def test_predict_matches_genes_by_name(found, tmp_path):
    found.write_h5ad(tmp_path / "model.h5ad")
    query = counts()
    query = ad.concat([query[:, ::-1], query[:, :5].copy()], axis=1, merge="first", index_unique=None)
    query.var_names = [*query.var_names[:80], *"abcde"]
    hs.tl.predict(query, tmp_path / "model.h5ad")
    assert (query.obs["CN"] == found.obs["CN"]).all()
    assert query.obs["CN_novel"].mean() < 0.05

    fewer = counts()[:, 20:].copy()
    logged(fewer)
    assert ari(hs.tl.predict(fewer, found, copy=True).obs["CN"], found.obs["CN"]) > 0.9
    few = counts()[:, :30].copy()
    with refused(few, "Only 30 of the model's 80 genes"):
        hs.tl.predict(few, found)
    as_scaled(fewer := counts())
    with refused(fewer, "holds scaled values, and the model was fitted on counts"):
        hs.tl.predict(fewer, found)


def test_the_most_variable_of_many_genes_are_used():
    adata = counts(n_cells=1500)
    noise = sparse.random(1500, 3000, 0.02, "csr", rng=0, data_rvs=np.ones)
    wide = ad.AnnData(sparse.hstack([noise, adata.X], "csr"), adata.obs, obsm=dict(adata.obsm))
    assert f1(fit_x(wide)) > 0.85
    assert len(wide.uns["hierarchy"]["programs"]["components"]["genes"]) == 2000


def log_normalised(adata):
    copy = adata.copy()
    logged(copy, target=None)
    return copy.to_df().astype(float)


def test_markers_of_one_patient_are_welchs_test(found):
    table = hs.tl.markers(found).set_index(["structure", "against", "gene"]).sort_index()
    values, own = log_normalised(found), found.obs["CN"] == "CN1"
    for against, others in {"rest": ~own, "siblings": ~own & (found.obs["TC"] == "TC1")}.items():
        rows = table.loc["CN1", against].loc[values.columns]
        np.testing.assert_allclose(
            rows["p_value"], stats.ttest_ind(values[own], values[others], equal_var=False).pvalue, rtol=1e-2
        )
        np.testing.assert_allclose(rows["fraction"], (values[own] > 0).mean())


def test_markers_count_patients_and_not_cells():
    adata = counts(n_cells=800, n_samples=6)
    fit(adata, cell_type_key="kind", library_key="sample")
    own, sample = (adata.obs["TC"] == "TC1").to_numpy(), adata.obs["sample"].cat.codes.to_numpy()
    adata.X = np.random.default_rng(0).normal(size=adata.shape)
    adata.X[:, 0] += own * (1 + sample / 3)
    adata.X[:, 1] += own * (sample == 0) * 5
    table = hs.tl.markers(adata, level="TC").query("structure == 'TC1'").set_index("gene")
    means = adata.to_df().groupby([own, sample]).mean()
    expected = stats.ttest_rel(means.loc[True], means.loc[False]).pvalue
    np.testing.assert_allclose(table["p_value"][["gene 1", "gene 2"]], expected[:2], rtol=1e-3)
    assert table["p_value"]["gene 1"] < 0.01 < 0.3 < table["p_value"]["gene 2"]


def test_other_tools_work_or_say_what_they_need(found, tmp_path):
    best = hs.tl.markers(found).query("against == 'rest'").groupby("structure", observed=True).head(1)["gene"]
    assert set(best) <= {label.get_text() for label in hs.pl.markers(found).get_xticklabels()}
    assert any(best.iloc[0] in text.get_text() for text in hs.pl.tree(found).axes[2].texts)
    assert [ax.get_title() for ax in hs.pl.hierarchy(found).axes] == ["TC", "CN"]
    with refused(found, "needs cell types.*markers"):
        hs.tl.enrichment(found)
    found.write_zarr(tmp_path / "result.zarr")
    found.obs["cell_type"] = found.obs["kind"]
    assert hs.tl.enrichment(found)["n_cells"].sum() == found.n_obs


@needs_data
def test_cortex_layers_from_counts(monkeypatch):
    monkeypatch.setenv("HRCHY_SC_DATA", str(DATA / "upstream"))
    adata = hs.datasets.osmfish()
    assert adata.shape == (4839, 33)
    fit_x(adata, n_cn=11)
    assert adjusted_mutual_info_score(adata.obs["truth_CN"], adata.obs["CN"]) > 0.72
    layer_4 = adata.obs["CN"][adata.obs["truth_CN"] == "Layer 4"].mode()[0]
    table = hs.tl.markers(adata)
    assert table[table["structure"] == layer_4]["gene"].iloc[0] == "Rorb"
