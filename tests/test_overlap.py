"""Images that lie on top of each other are told from cell states by the data."""

import numpy as np
import pandas as pd
import pytest
import squidpy as sq
from helpers import f1, fit, needs_data, real, refused, small

import hrchy_sc as hs


def stacked(key, shuffled=False, **options):
    adata = hs.datasets.simulate(n_cells=2000, n_samples=4, **options)
    adata.obs = pd.DataFrame({"cell_type": adata.obs["cell_type"], key: adata.obs["sample"].cat.codes + 1})
    return adata[np.random.default_rng(0).permutation(adata.n_obs)].copy() if shuffled else adata


def crosses(adata, key):
    source, target = adata.obsp["spatial_connectivities"].nonzero()
    return (adata.obs[key].to_numpy()[source] != adata.obs[key].to_numpy()[target]).any()


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_error_names_the_column_that_works(shuffled):
    adata = stacked("Acq #", shuffled)
    adata.obs["donor"] = adata.obs["Acq #"] > 2
    with refused(adata, "Pass `library_key='Acq #'`"):
        hs.pp.build_graph(adata)
    with refused(adata, "within 'donor'.*Pass `library_key='Acq #'`"):
        hs.pp.build_graph(adata, library_key="donor")
    assert not crosses(hs.pp.build_graph(adata, library_key="Acq #", copy=True), "Acq #")


def test_images_that_are_numbered_within_patients_need_both_columns():
    adata = stacked("true")
    adata.obs["who"], adata.obs["spot"] = np.divmod(adata.obs.pop("true") - 1, 2)
    with pytest.raises(hs.InputError, match="Name each image") as error:
        hs.pp.build_graph(adata)
    exec(str(error.value).split("`")[3], {"adata": adata})
    hs.pp.build_graph(adata, library_key="image")
    assert not crosses(adata, "who")
    assert not crosses(adata, "spot")


def test_spots_on_the_same_lattice_need_no_types():
    adata = small(n_cells=600, n_samples=2, cells_per_spot=8)
    adata.obs = pd.DataFrame({"v": adata.obs["sample"]})
    with refused(adata := adata[np.random.default_rng(0).permutation(1200)].copy(), "library_key='v'"):
        hs.pp.build_graph(adata)


@pytest.mark.parametrize("order", [None, "cell_type", "lineage", "leiden"])
def test_states_and_clusters_are_no_images(order):
    adata, rng = small(n_cells=6000), np.random.default_rng(0)
    code = adata.obs["cell_type"].cat.codes
    adata.obs = adata.obs.assign(
        phase=rng.integers(3, size=6000), lineage=code // 4, cycling=rng.random(6000) < code / 20
    )
    adata.obs["leiden"] = 2 * code + rng.integers(2, size=6000)
    assert f1(fit(adata[adata.obs.sort_values(order).index].copy() if order else adata)) > 0.9


@needs_data
def test_real_images_in_any_order_and_their_annotations():
    adata = real("tnbc")
    assert hs.pp.build_graph(adata, library_key="sample", copy=True).obsp["spatial_connectivities"].nnz
    adata.obs = adata.obs.rename(columns={"sample": "Point"})
    with refused(adata := adata[np.random.default_rng(0).permutation(adata.n_obs)].copy(), "library_key='Point'"):
        hs.pp.build_graph(adata)


@pytest.mark.parametrize(
    "kind", ["transposed", "knn percentile", "delaunay percentile", "old delaunay", "ring", "diagonal"]
)
def test_a_fresh_squidpy_graph_is_used(kind):
    adata = small(n_cells=3000)
    if kind == "ring":
        sq.gr.spatial_neighbors_radius(adata, radius=(15.0, 40.0))
    elif kind == "old delaunay":
        sq.gr.spatial_neighbors_delaunay(adata)
        adata.uns["spatial_neighbors"]["params"]["n_neighbors"] = 6
    elif kind == "delaunay percentile":
        sq.gr.spatial_neighbors_delaunay(adata, percentile=80)
    else:
        percentile = 60 if kind == "knn percentile" else None
        sq.gr.spatial_neighbors_knn(adata, n_neighs=10, percentile=percentile, set_diag=kind == "diagonal")
    if kind == "transposed":
        adata.obsp = {key: graph.T.tocsr() for key, graph in adata.obsp.items()}
    edges = adata.obsp["spatial_connectivities"].nnz
    assert f1(fit(adata), "TC") > 0.93
    assert adata.obsp["spatial_connectivities"].nnz == edges
