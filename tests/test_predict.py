import anndata as ad
import numpy as np
import pytest
from helpers import assert_valid, f1, fit, refused, small

import hrchy_sc as hs


@pytest.fixture
def query():
    return small(n_samples=2)[1500:].copy()


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_training_labels_are_reproduced(preset):
    reference, again = fit(small(), preset=preset), small()
    hs.tl.predict(again, reference)
    assert again.obs["CN"].equals(reference.obs["CN"])
    assert again.obsm["TC_soft"].equals(reference.obsm["TC_soft"])


def test_new_sample_gets_the_same_names_whatever_the_order_of_types(fitted, query):
    query.obs["cell_type"] = query.obs["cell_type"].cat.reorder_categories(query.obs["cell_type"].cat.categories[::-1])
    hs.tl.predict(query, fitted)
    assert_valid(query)
    assert (query.obs["CN"].cat.codes == query.obs["truth_CN"].cat.codes).mean() > 0.92
    assert query.obs["CN_novel"].mean() < 0.05


def test_absent_structures_and_types_stay_absent(fitted, query):
    part = query[(query.obs["truth_TC"] == "true TC 2") & (query.obs["cell_type"] != "type 1")].copy()
    hs.tl.predict(part, fitted)
    assert_valid(part)
    assert list(part.obs["CN"].cat.categories) == ["CN3", "CN4"]
    assert list(part.uns["CN_colors"]) == list(fitted.uns["CN_colors"][2:])


@pytest.mark.parametrize("name", ["never seen", "type 10"])
def test_a_new_niche_is_flagged(fitted, query, name, recwarn):
    distance = np.linalg.norm(query.obsm["spatial"] - 200, axis=1)
    query.obs["cell_type"] = np.where(distance < 60, name, query.obs["cell_type"])
    hs.tl.predict(query, fitted)
    assert any("never seen" in str(warning.message) for warning in recwarn) == (name == "never seen")
    assert query.obs["CN_novel"][distance < 60].mean() > 0.95
    assert query.obs["CN_novel"][distance > 130].mean() < 0.05


def test_unrelated_types_and_references_are_refused(fitted, query):
    with refused(query, "no hierarchy"):
        hs.tl.predict(query, small())
    with refused(query, "does not exist"):
        hs.tl.predict(query, "nowhere.h5ad")
    query.obs["cell_type"] = query.obs["cell_type"].cat.rename_categories(str.upper)
    with refused(query, "matched by name"):
        hs.tl.predict(query, fitted)


def test_rename_and_merge_carry_over_to_predict(fitted, tmp_path):
    before = fitted.copy()
    hs.tl.enrichment(fitted)
    hs.tl.rename(fitted, {"CN1": "T/B zone", "CN2": "T/B zone", "TC2": "rim"})
    assert_valid(fitted)
    assert "CN_enrichment" not in fitted.uns
    assert list(fitted.obs["CN"] == "T/B zone") == list(before.obs["CN"].isin(["CN1", "CN2"]))
    assert list(fitted.uns["CN_colors"]) == list(before.uns["CN_colors"][[0, 2, 3]])
    np.testing.assert_allclose(
        fitted.obsm["CN_soft"].iloc[:, 0], before.obsm["CN_soft"].iloc[:, :2].sum(axis=1), atol=0.2
    )

    fitted.write_h5ad(tmp_path / "named.h5ad")
    again = hs.tl.predict(small(), tmp_path / "named.h5ad", copy=True)
    assert_valid(again)
    assert (
        again.obs[["CN", "TC"]].astype(str).equals(ad.read_h5ad(tmp_path / "named.h5ad").obs[["CN", "TC"]].astype(str))
    )


def test_rename_keeps_the_nesting(fitted):
    with refused(fitted, "same parent"):
        hs.tl.rename(fitted, {"CN1": "a", "CN4": "a"})
    with refused(fitted, "'CN4'"):
        hs.tl.rename(fitted, {"CN9": "a"})
    hs.tl.rename(fitted, {"CN1": "a", "CN4": "a", "TC1": "all", "TC2": "all"})
    assert_valid(fitted)


def test_rename_can_swap_and_works_on_a_subset(fitted):
    part = fitted[fitted.obs["TC"] == "TC2"].copy()
    third = part.obs["CN"] == "CN3"
    hs.tl.rename(part, {"CN3": "CN4", "CN4": "CN3"})
    assert_valid(part)
    assert (part.obs["CN"] == "CN4").equals(third)


@pytest.mark.parametrize("profile", ["composition", "enrichment"])
def test_align_unifies_separate_fits(profile, tmp_path):
    adata = small(n_samples=3, variation=0.3)
    adata = fit(adata[np.random.default_rng(0).permutation(4500)].copy(), library_key="sample", per_sample=True)
    assert adata.obs["CN"].nunique() == 12
    with refused(adata, "align"):
        hs.tl.stratify(adata)
    with refused(adata, "per_sample"):
        hs.tl.predict(adata, adata)
    adata.write_h5ad(tmp_path / "each.h5ad")
    adata = ad.read_h5ad(tmp_path / "each.h5ad")

    hs.tl.align(adata, n_cn=3, profile=profile)
    assert adata.obs["CN"].nunique() == 3
    hs.tl.align(adata, profile=profile)
    assert_valid(adata)
    assert min(f1(adata), f1(adata, "TC")) > 0.9
    assert hs.pl.align(adata).collections[0].get_array().shape == (12, 10)


def test_separate_fits_do_not_depend_on_n_jobs():
    one, two = (fit(small(n_cells=700, n_samples=2), library_key="sample", per_sample=True, n_jobs=n) for n in (1, 2))
    assert one.obs["CN"].equals(two.obs["CN"])
