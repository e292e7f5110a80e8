"""The default preset against planted and annotated truth, with every setting at its default."""

import anndata as ad
import numpy as np
import pytest
from helpers import ari, assert_valid, f1, f1_of, fit, needs_data, real, small, wrong

import hrchy_sc as hs

SHAPES = ["patches", "layers", "rings", "follicles"]


_TOO_SMALL = pytest.mark.xfail(reason="four discs of 62 cells come out too small: F1 0.73 to 0.78")


@pytest.mark.parametrize("shape", [*SHAPES[:3], pytest.param("follicles", marks=_TOO_SMALL)])
def test_one_percent_niche_and_uneven_compartments(shape):
    # A 1% layer is only thick enough to be a region in a large section.
    n_cells = 100_000 if shape == "layers" else 25_000
    adata = hs.datasets.simulate(n_cells=n_cells, sizes=[[55, 35], [9, 1]], shape=shape, n_follicles=4)
    hs.tl.hierarchy(adata, n_cn=4, n_tc=2)
    assert f1_of(adata, "true CN 4") >= 0.8
    assert f1(adata, "TC") >= 0.95


@pytest.mark.parametrize("shape", SHAPES)
def test_three_levels(shape):
    sizes = [[[5, 4], [4, 3]], [[3, 3], [2, 2]]]
    adata = hs.datasets.simulate(n_cells=20_000, sizes=sizes, shape=shape, n_follicles=2)
    hs.tl.hierarchy(adata, levels={"CN": 8, "level2": 4, "TC": 2})
    assert_valid(adata, ["CN", "level2", "TC"])
    assert min(f1(adata, level) for level in ("CN", "level2", "TC")) > 0.85


@pytest.mark.parametrize("shape", SHAPES)
def test_a_few_hundred_spots(shape):
    adata = hs.datasets.simulate(n_cells=400, cells_per_spot=30, sizes=[[55, 35], [9, 1]], shape=shape, n_follicles=1)
    hs.tl.hierarchy(adata, proportions_key="proportions", n_cn=4, n_tc=2)
    assert f1_of(adata, "true CN 4") >= 0.8
    assert f1(adata, "TC") >= 0.95


def test_doubt_marks_the_errors():
    adata = hs.datasets.simulate(n_cells=15_000)
    hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    for level in ("CN", "TC"):
        errors, confidence = wrong(adata, level), adata.obsm[f"{level}_soft"].max(axis=1)
        assert errors[confidence <= confidence.quantile(0.1)].sum() >= errors.sum() / 2 > 0


@pytest.mark.parametrize(("n_cn", "n_tc"), [(4, 2), (7, 3), (9, 4)])
def test_numbers_are_chosen(n_cn, n_tc, caplog):
    adata = hs.datasets.simulate(n_cells=12_000, n_cn=n_cn, n_tc=n_tc)
    hs.tl.hierarchy(adata)
    assert (adata.obs["CN"].nunique(), adata.obs["TC"].nunique()) == (n_cn, n_tc)
    assert f"{n_cn} at level CN, {n_tc} at level TC" in caplog.text


def test_niche_of_tiny_samples_beside_a_huge_one():
    cohort = hs.datasets.simulate(n_cells=[300_000] + [1000] * 20, sizes=[[30, 30], [20, 20]], shape="layers")
    huge, truth = cohort.obs["sample"] == "sample1", cohort.obs["truth_CN"]
    kept = np.where(huge, truth != "true CN 4", truth.isin(["true CN 3", "true CN 4"]))
    cohort = fit(cohort[kept].copy(), library_key="sample")
    assert f1_of(cohort, "true CN 4") > 0.75
    assert (cohort.obs["CN"][cohort.obs["sample"] == "sample1"].value_counts() > 30).sum() == 3


def test_a_pure_sample_keeps_one_compartment():
    cohort = small(n_samples=3)
    cohort = cohort[(cohort.obs["sample"] != "sample3") | (cohort.obs["truth_CN"] == "true CN 1")].copy()
    pure = fit(cohort, library_key="sample").obs.query("sample == 'sample3'")
    assert pure["TC"].nunique() == 1
    assert pure["CN"].nunique() == 1


def test_more_smoothing_gives_fewer_borders():
    coherence = [hs.tl.evaluate(fit(small(noise=0.5), smoothing=value))["coherence"][0] for value in (0.2, 1)]
    assert coherence[0] < coherence[1]


@needs_data
def test_spleen_compartments_and_seeds():
    adata = real("spleen", "BALBc-1")
    first, second = (hs.tl.hierarchy(adata, n_cn=7, n_tc=2, rng=seed, copy=True) for seed in (0, 1))
    scores = hs.tl.evaluate(first, truth={"CN": "truth_fine", "TC": "truth_coarse"})
    assert (scores["ami"] > 0.54).all()
    assert ari(first.obs["CN"], second.obs["CN"]) > 0.9
    assert ari(first.obs["TC"], second.obs["TC"]) > 0.95


@needs_data
def test_cohort_compartments_are_tumour_and_immune_not_patients():
    adata = real("tnbc")
    hs.tl.hierarchy(adata, n_cn=14, n_tc=2, library_key="sample")
    assert hs.tl.evaluate(adata, truth={"TC": "truth_coarse"})["macro_f1"][1] > 0.78
    assert np.mean(adata.obs.groupby("sample", observed=True)["TC"].nunique() == 2) > 0.6


def test_blocks_of_samples_give_the_labels_of_each_alone(cohort, monkeypatch):
    monkeypatch.setattr("hrchy_sc._model.data.blocks._BLOCK", 1000)
    assert list(hs.tl.predict(ad.concat([cohort]), cohort, copy=True).obs["CN"]) == list(cohort.obs["CN"])
