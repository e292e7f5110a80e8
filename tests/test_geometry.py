import json

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
import spatialdata as sd
from helpers import fit, labelled, refused, small

import hrchy_sc as hs


def target(xy):
    """A disc of radius 15 in a ring out to 30, in a square of side 100."""
    radius = np.linalg.norm(xy - 50, axis=1)
    cn = np.array(["disc", "ring", "field"])[np.digitize(radius, [15, 30])]
    return labelled(cn, np.where(radius < 30, "follicle", "stroma"), xy), radius


@pytest.fixture(params=["random", "lattice"])
def xy(request):
    if request.param == "lattice":
        return np.indices((100, 100)).reshape(2, -1).T + 0.5
    return np.random.default_rng(0).random((10_000, 2)) * 100


def test_distances_to_a_disc_and_a_ring(xy):
    adata, radius = target(xy)
    for structure, expected in (("follicle", radius - 30), ("ring", np.abs(radius - 22.5) - 7.5)):
        hs.tl.border_distance(adata, structure)
        error = adata.obs["border_distance"] - expected
        assert error.abs().mean() < 0.4
        assert error.abs().max() < 1.5


def test_edges_gaps_and_other_samples_are_no_border(xy):
    cores = np.vstack([xy, xy + np.array([115, 0]), xy])
    tc = np.where(cores[:, 0] < 110, "tumour", np.where(cores[:, 0] < 200, "stroma", "tumour"))
    adata = labelled(tc, tc, cores, "slide", slide=np.repeat(["a", "a", "b"], 10_000))
    hs.tl.border_distance(adata, "tumour", level="TC")
    np.testing.assert_allclose(adata.obs["border_distance"][:10_000], xy[:, 0] - 200, atol=1.5)
    assert adata.obs["border_distance"][20_000:].isna().all()


def test_areas_shapes_and_holes(xy):
    adata, _ = target(xy)
    table = hs.tl.components(adata, level="CN").set_index("structure")
    areas = {"disc": np.pi * 15**2, "field": 100**2 - np.pi * 30**2, "ring": np.pi * (30**2 - 15**2)}
    assert table["area"].to_dict() == pytest.approx(areas, rel=0.03)
    assert [len(outline.interiors) for outline in table.geometry] == [0, 1, 1]
    assert table.loc["disc", "circularity"] > 0.85
    assert table.loc["disc", ["x", "y", "parent"]].tolist() == [pytest.approx(50, abs=0.5)] * 2 + ["follicle"]
    assert list(table["n_cells"]) == list(adata.obs["CN_component"].value_counts(sort=False))
    assert adata.obs["CN_component"].notna().mean() > 0.999


def test_a_clump_too_small_to_count_leaves_no_hole(xy):
    tc = np.where(np.linalg.norm(xy - 50.5, axis=1) < 1.5, "clump", "field")
    (outline,) = hs.tl.components(labelled(tc, tc, xy)).geometry
    assert not outline.interiors


def test_a_hole_in_the_tissue_has_no_area(xy):
    adata, radius = target(xy)
    follicle = hs.tl.components(adata[radius > 15].copy()).set_index("structure").loc["follicle"]
    assert follicle["area"] == pytest.approx(np.pi * (30**2 - 15**2), rel=0.04)


_ONE_MORE = pytest.mark.xfail(reason="a chance island of 29 cells counts as a fourth follicle")


@pytest.mark.parametrize("count", [pytest.param(3, marks=_ONE_MORE), 9])
def test_planted_follicles_are_counted(count):
    adata = fit(small(n_cells=12_000, shape="follicles", sizes=[[60, 25], [10, 5]], n_follicles=count))
    assert (hs.tl.components(adata)["structure"] == "TC2").sum() == count


def test_geojson_and_plot_have_the_same_outlines(fitted, tmp_path):
    table = hs.tl.components(fitted)
    hs.io.write_geojson(fitted, tmp_path / "a.geojson", level="TC", pixel_size=0.5)
    np.testing.assert_allclose(
        shapely.area(geopandas.read_file(tmp_path / "a.geojson").geometry.array), 4 * table["area"]
    )
    properties = json.loads((tmp_path / "a.geojson").read_text())["features"][0]["properties"]
    assert (properties["objectType"], properties["classification"]["name"]) == ("annotation", "TC1")
    assert "#{:02x}{:02x}{:02x}".format(*properties["classification"]["color"]) == fitted.uns["TC_colors"][0]
    drawn = hs.pl.hierarchy(fitted).axes[0].collections[1].get_segments()
    np.testing.assert_allclose(np.vstack(drawn), shapely.get_coordinates(table.geometry))


def test_outlines_belong_to_one_sample(cohort, tmp_path):
    with refused(cohort, "`sample` must be one of"):
        hs.io.write_geojson(cohort, tmp_path / "a.geojson")
    assert set(hs.io.to_shapes(cohort, sample="sample2")["sample"]) == {"sample2"}


@pytest.mark.parametrize("own_coordinates", [False, True])
def test_spatialdata_in_and_shapes_out(fitted, own_coordinates):
    import spatialdata as sd

    adata = small()
    xy = adata.obsm["spatial"] if own_coordinates else adata.obsm.pop("spatial")
    adata.obs["region"], adata.obs["id"] = pd.Categorical(["cells"] * 1500), np.arange(1500)[::-1]
    double = {"global": sd.transformations.Scale([2, 2], axes=("x", "y"))}
    cells = sd.models.ShapesModel.parse(xy[::-1], geometry=0, radius=1.0, transformations=double)
    table = sd.models.TableModel.parse(adata, region="cells", region_key="region", instance_key="id")
    sdata = sd.SpatialData(shapes={"cells": cells}, tables={"table": table, "other": table.copy()})
    with pytest.raises(hs.InputError, match="table_key"):
        fit(sdata)
    fit(sdata, table_key="table")
    assert list(sdata["table"].obs["CN"]) == list(fitted.obs["CN"])
    assert hs.tl.enrichment(sdata, table_key="table").equals(hs.tl.enrichment(fitted))
    sdata["outlines"] = hs.io.to_shapes(sdata, table_key="table")
    placed = sd.transform(sdata["outlines"], to_coordinate_system="global")
    np.testing.assert_allclose(placed.total_bounds[2:], 2 * xy.max(axis=0), rtol=0.03)


def test_a_sparse_region_keeps_its_area_and_its_border():
    rng = np.random.default_rng(0)
    xy = np.r_[rng.random((20_000, 2)) * 1000, rng.random((800, 2)) * [2000, 1000] + [1000, 0]]
    region = np.array(list("abc"))[(xy[:, 0] // 1000).astype(int)]
    adata = labelled(region, region, xy)
    np.testing.assert_allclose(hs.tl.components(adata).groupby("structure")["area"].sum(), 1e6, rtol=0.12)
    hs.tl.border_distance(adata, "c", level="CN")
    assert np.abs(adata.obs["border_distance"] - (2000 - xy[:, 0])).mean() < 60


@pytest.mark.parametrize("stored", [lambda xy: xy * 0.2125, lambda xy: xy[:, ::-1]], ids=["in µm", "row and column"])
def test_shapes_lie_on_the_cells_in_any_frame(stored):
    adata = small()
    pixels = adata.obsm["spatial"] * [4, 2]
    adata.obsm["spatial"] = stored(pixels).copy()
    adata.obs["region"], adata.obs["cell"] = pd.Categorical(["cells"] * 1500), np.arange(1500)
    systems = {"global": sd.transformations.Identity(), "other": sd.transformations.Scale([3, 5], ("x", "y"))}
    cells = sd.models.ShapesModel.parse(pixels, geometry=0, radius=4.0, transformations=systems)
    table = sd.models.TableModel.parse(adata, region="cells", region_key="region", instance_key="cell")
    shapes = hs.io.to_shapes(fit(sd.SpatialData(shapes={"cells": cells}, tables={"table": table})))
    for system in systems:
        ours, theirs = (sd.get_extent(element, system) for element in (shapes, cells))
        assert [ours["x"][1], ours["y"][1]] == pytest.approx([theirs["x"][1], theirs["y"][1]], rel=0.05)
