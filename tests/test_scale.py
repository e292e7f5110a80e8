"""The scale comes from the data, and any cell can found a structure."""

import numpy as np
import pytest
from helpers import QUIET, ari, f1, f1_of, fit, needs_data, real, small
from planted import NICHES, WITH_FOLLICLE, draw_types, regions, section
from scipy.spatial import KDTree

import hrchy_sc as hs


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_small_nests_get_less_smoothing_than_broad_regions(rng):
    found = []
    for size in (15, 2000):
        xy, niche = regions(12_000, rng, size)
        adata = fit(section(xy, niche, draw_types(NICHES, niche, rng)))
        found.append(adata.uns["hierarchy"]["model"]["scale"]["smoothing"])
    assert found[0] < 0.6 < found[1]


@needs_data
@pytest.mark.parametrize("smoothing", [0.01, 0.5, 20])
def test_any_smoothing_gives_regions_and_not_cell_types(smoothing):
    adata = fit(real("hypothalamus"), n_cn=12, smoothing=smoothing)
    assert ari(adata.obs["cell_type"], adata.obs["CN"]) < 0.3
    assert hs.tl.evaluate(adata)["coherence"][0] > 0.5


@pytest.mark.parametrize("thickness", [1, 2, 3])
def test_a_thin_epithelium_is_a_cn(thickness, rng):
    grid = np.indices((140, 140)).reshape(2, -1).T
    niche = np.where((grid[:, 0] - 12) % 35 < thickness, 2, grid[:, 1] > 60)
    mix = np.array([[0.55, 0.3, 0.1, 0.05, 0], [0.05, 0.1, 0.5, 0.35, 0], [0.01, 0.01, 0.01, 0.01, 0.96]])
    adata = fit(section(10 * grid + rng.normal(0, 2, grid.shape), niche, draw_types(mix, niche, rng)), n_cn=3)
    assert f1_of(adata, "2") > 0.85


def test_cells_that_were_split_in_two_are_no_structure(rng):
    xy, types = rng.random((6000, 2)) * 780, rng.integers(6, size=6000)
    xy, types = np.r_[xy, xy[:3000] + rng.normal(0, 1.5, (3000, 2))], np.r_[types, types[:3000]]
    with pytest.warns(hs.HierarchyWarning, match="no spatial structure"):
        assert fit(section(xy, 0, types)).obs["CN"].nunique() == 1


_ONE_MORE = pytest.mark.xfail(reason="the bare call adds a CN of single cells' bins: ARI 0.76")


@pytest.mark.parametrize(("typed", "bins_in_a_cell"), [(0.15, 1), (0.3, 9), pytest.param(1, 9, marks=_ONE_MORE)])
def test_bins_smaller_than_cells_give_the_regions(typed, bins_in_a_cell, rng):
    bins, areas = np.indices((200, 200)).reshape(2, -1).T * 8.0, KDTree(rng.random((10, 2)) * 1600)
    cells = bins if bins_in_a_cell == 1 else rng.random((len(bins) // bins_in_a_cell, 2)) * 1600
    types = draw_types(NICHES, areas.query(cells)[1] % 4, rng)[KDTree(cells).query(bins)[1]]
    adata = section(bins, areas.query(bins)[1] % 4, types)
    adata.obsm["fractions"] = np.eye(8)[types] * (rng.random((len(bins), 1)) < typed)
    hs.tl.hierarchy(adata, proportions_key="fractions", **QUIET)
    assert ari(adata.obs["truth_CN"], adata.obs["CN"]) > 0.8


def test_hundreds_of_types(rng):
    xy, niche = regions(25_000, rng, 2000)
    types = draw_types(NICHES, niche, rng) * 60 + rng.integers(60, size=len(xy))
    assert f1(fit(section(xy, niche, types))) > 0.93


def test_one_follicle_outside_the_regular_tiles_founds_a_cn(rng):
    xy, niche = regions(500_000, rng, 3000)
    niche[KDTree(xy).query([2345, 5432], 300)[1]] = 4
    adata = section(xy, niche, draw_types(WITH_FOLLICLE, niche, rng))
    hs.tl.hierarchy(adata, **QUIET)
    assert f1_of(adata, "4") > 0.9
    assert 0.002 < hs.tl.predict(adata, adata, copy=True).obs["CN_novel"].mean() < 0.01


def test_training_lowers_the_loss_and_the_errors(rng):
    xy, niche = regions(17_000, rng, 60)
    adata = section(xy, niche, draw_types(NICHES, niche, rng))
    untrained = f1(fit(adata, settings={"steps": 0}))
    assert f1(fit(adata)) > untrained + 0.005
    loss = adata.uns["hierarchy"]["loss"]
    assert set(zip(loss["level"], loss["term"], strict=True)) == {
        (level, term) for level in ("CN", "TC") for term in ("likelihood", "border")
    }
    total = loss.groupby("step")["value"].sum()
    assert total.iloc[2] < total.iloc[0]  # in a tissue this large, three steps hide the same cells


def test_a_fragment_of_its_own_type_takes_no_cn(rng):
    clean = small(n_cells=3000)
    xy = np.r_[clean.obsm["spatial"], 800 + rng.normal(0, 8, (8, 2))]
    labels = fit(section(xy, 0, np.r_[clean.obs["cell_type"], ["debris"] * 8])).obs["CN"]
    assert (labels == labels.iloc[-1]).sum() > 50
