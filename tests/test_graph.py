import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import squidpy as sq
from helpers import ari, f1, fit, refused, small
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

import hrchy_sc as hs


def points(xy, **obs):
    return ad.AnnData(obs=pd.DataFrame(obs, index=np.arange(len(xy)).astype(str)), obsm={"spatial": xy})


def graph(adata, **options):
    return hs.pp.build_graph(adata, copy=True, **options).obsp["spatial_connectivities"]


@given(st.integers(0, 1000), st.integers(1, 12), st.sampled_from([2, 3]))
def test_graph_is_the_undirected_knn_graph(seed, k, dimensions):
    xy = np.random.default_rng(seed).random((80, dimensions))
    built = hs.pp.build_graph(points(xy), n_neighs=k, copy=True)
    expected = kneighbors_graph(xy, k, mode="distance")
    expected = expected.maximum(expected.T).toarray()
    np.testing.assert_array_equal(built.obsp["spatial_connectivities"].toarray(), expected > 0)
    np.testing.assert_allclose(built.obsp["spatial_distances"].toarray(), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_samples_in_one_frame_get_no_edges_whatever_the_row_order():
    adata = small(n_cells=300, n_samples=3)
    whole = graph(adata, library_key="sample")
    rows, columns = whole.nonzero()
    assert (rows // 300 == columns // 300).all()

    order = np.random.default_rng(0).permutation(900)
    mixed = adata[order].copy()
    mixed.obs_names = ["cell"] * 900
    for values in (mixed.obs["sample"].cat.add_categories("unused"), mixed.obs["sample"].cat.codes * 7):
        mixed.obs["sample"] = values.array
        assert (graph(mixed, library_key="sample") != whole[order][:, order]).nnz == 0


@pytest.mark.parametrize("key", ["sample", "library_id", "Image", "ROI", "fov"])
def test_overlapping_samples_need_a_decision(key):
    adata = small(n_cells=400, n_samples=2)
    adata.obs = adata.obs.rename(columns={"sample": key})
    with refused(adata, f"library_key='{key}'.*library_key=False"):
        fit(adata)
    assert graph(adata, library_key=False)[:400, 400:].nnz > 0


def test_images_that_overlap_within_a_sample_are_refused():
    adata = small(n_cells=300, n_samples=4)
    adata.obs["ROI ID"], adata.obs["patient"] = np.divmod(adata.obs["sample"].cat.codes.to_numpy(), 2)
    del adata.obs["sample"]
    with refused(adata, "'ROI ID'.* within 'patient'"):
        hs.pp.build_graph(adata, library_key="patient")


def test_stitched_fields_of_view_are_one_tissue():
    adata = small()
    expected = graph(adata)
    adata.obs["fov"] = (adata.obsm["spatial"] // 100) @ [10, 1]
    assert (graph(adata) != expected).nnz == 0


def test_lattice_has_no_direction_and_no_unit():
    xy = np.indices((60, 60)).reshape(2, -1).T
    built = graph(points(xy), n_neighs=6)
    rows, columns = built.nonzero()
    step = xy[rows] - xy[columns]
    assert (step.prod(axis=1) == 1).sum() == pytest.approx((step.prod(axis=1) == -1).sum(), rel=0.06)
    for moved in (xy * 0.001, xy * 1000.0, xy + 1e7):
        assert (graph(points(moved), n_neighs=6) != built).nnz == 0


def test_cells_on_one_point_keep_their_edges():
    built = hs.pp.build_graph(points(np.zeros((100, 2))), n_neighs=5, copy=True)
    connectivities = built.obsp["spatial_connectivities"]
    assert not connectivities.diagonal().any()
    assert 5 <= connectivities.getnnz(axis=1).min() <= connectivities.getnnz(axis=1).max() < 20
    assert built.obsp["spatial_distances"].nnz == connectivities.nnz


def test_max_distance_separates_cores_and_refuses_to_isolate():
    xy = np.random.default_rng(0).random((30, 2))
    adata = points(np.vstack([xy[:10], xy[10:] + 50]))
    assert graph(adata)[:10, 10:].nnz > 0
    assert graph(adata, max_distance=5)[:10, 10:].nnz == 0
    with refused(adata, "typical spacing"):
        hs.pp.build_graph(adata, max_distance=0.001)


def test_missing_values_are_counted():
    adata = small()
    adata.obs.loc[["1", "2"], "sample"] = np.nan
    with refused(adata, "2 cells have no value"):
        hs.pp.build_graph(adata, library_key="sample")
    adata.obsm["spatial"][:3] = np.nan
    with refused(adata, "3 cells have a missing"):
        hs.pp.build_graph(adata)


def test_too_many_edges_are_refused_at_once():
    adata = points(np.random.default_rng(0).random((100_000, 2)))
    with refused(adata, "limit"):
        hs.pp.build_graph(adata, n_neighs=50_000)


def weighted(adata):
    sq.gr.spatial_neighbors_knn(adata, n_neighs=10, set_diag=True, transform="spectral")


@pytest.mark.parametrize(
    "build",
    [
        lambda adata: sq.gr.spatial_neighbors_knn(adata, n_neighs=6),
        lambda adata: sq.gr.spatial_neighbors_knn(adata, n_neighs=6, percentile=95),
        sq.gr.spatial_neighbors_delaunay,
        weighted,
    ],
)
def test_own_graph_is_used_and_kept(build, fitted):
    adata = small()
    build(adata)
    before = adata.obsp["spatial_connectivities"].copy()
    assert f1(fit(adata)) > f1(fitted) - 0.03
    assert (adata.obsp["spatial_connectivities"] != before).nnz == 0


def test_own_grid_graph_serves_spots():
    adata = small(n_cells=900, cells_per_spot=10)
    sq.gr.spatial_neighbors_grid(adata)
    assert f1(fit(adata, proportions_key="proportions")) > 0.95


def test_samples_are_read_from_own_graph():
    adata = small(n_cells=500, n_samples=2)
    sq.gr.spatial_neighbors_knn(adata, library_key="sample")
    assert fit(adata).uns["hierarchy"]["params"]["library_key"] == "sample"


def dropped(adata):
    return adata[np.random.default_rng(0).random(adata.n_obs) < 0.7].copy()


def moved(adata):
    adata.obsm["spatial"] = small(rng=5).obsm["spatial"]
    return adata


@pytest.mark.parametrize("change", [dropped, moved])
def test_our_stale_graph_is_rebuilt(change, caplog):
    adata = change(hs.pp.build_graph(small(), n_neighs=15, copy=True))
    with warnings.catch_warnings(action="ignore", category=hs.HierarchyWarning):  # moved cells have no structure
        fit(adata)
    assert "built again" in caplog.text
    assert (adata.obsp["spatial_connectivities"] != graph(adata, n_neighs=15)).nnz == 0


@pytest.mark.parametrize("change", [dropped, moved])
@pytest.mark.parametrize("build", [sq.gr.spatial_neighbors_knn, sq.gr.spatial_neighbors_delaunay])
def test_own_stale_graph_is_refused(build, change):
    build(adata := small())
    adata = change(adata)
    with refused(adata, "stale"):
        fit(adata)


def test_concatenated_samples_are_not_blended(fitted):
    both = ad.concat({"a": fitted, "b": fitted}, label="sample", index_unique="-", uns_merge="first")
    with refused(both, "overlap"):
        fit(both)


def test_subsets_of_samples_and_reordered_rows_keep_the_graph(cohort, caplog):
    order = np.random.default_rng(0).permutation(np.flatnonzero(cohort.obs["arm"] == "control"))
    part = cohort[order].copy()
    before = sparse.csr_array(part.obsp["spatial_connectivities"])
    hs.tl.predict(part, cohort)
    assert "built again" not in caplog.text
    assert (part.obsp["spatial_connectivities"] != before).nnz == 0
    assert ari(part.obs["CN"], cohort.obs["CN"].iloc[order]) == 1
