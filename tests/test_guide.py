import json

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import shapely
from helpers import ari, assert_valid, f1, fit, refused, small
from scipy.spatial import KDTree
from shapely.geometry import mapping
from typer.testing import CliRunner

import hrchy_sc as hs
from hrchy_sc.cli import app

ACROSS = {"odd": ["CN1", "CN3"], "a/b": ["CN2", "CN4"]}


def test_regroup_by_hand_changes_all_that_follows_from_the_tree(fitted, tmp_path):
    before = fitted.copy()
    hs.tl.enrichment(fitted)
    hs.tl.regroup(fitted, ACROSS)
    assert_valid(fitted)
    assert list(fitted.obs["CN"]) == list(before.obs["CN"])
    assert list(fitted.obs["TC"] == "odd") == list(before.obs["CN"].isin(ACROSS["odd"]))
    np.testing.assert_allclose(
        fitted.obsm["TC_soft"]["odd"], before.obsm["CN_soft"][ACROSS["odd"]].sum(axis=1), atol=1e-5
    )
    red, blue = ([int(color[i : i + 2], 16) for color in fitted.uns["CN_colors"]] for i in (1, 5))
    assert list(np.greater(blue, red)) == [True, True, False, False]
    assert "CN_enrichment" not in fitted.uns

    fitted.write_h5ad(tmp_path / "new.h5ad")
    again = hs.tl.predict(small(), tmp_path / "new.h5ad", copy=True)
    assert list(again.obs["TC"]) == list(fitted.obs["TC"])
    with pytest.raises(hs.InputError, match="different fits"):
        hs.get.tree(ad.concat([before, fitted], uns_merge="first", index_unique="-"))


def test_regroup_by_number_finds_the_planted_tree():
    adata = fit(hs.datasets.simulate(n_cn=6, n_tc=3, n_cells=6000), n_cn=6, n_tc=2)
    hs.tl.regroup(adata, n=3)
    assert_valid(adata)
    assert f1(adata, "TC") > 0.93
    assert adata.obs["TC"].value_counts(sort=False).is_monotonic_decreasing


def test_regroup_counts_the_cells_of_a_merged_cn_once():
    adata = fit(small(), levels={"CN": 4, "zone": 2, "TC": 2})
    hs.tl.rename(adata, {"CN3": "merged", "CN4": "merged"})
    sizes = adata.obs["CN"].value_counts()
    assert sizes["merged"] < sizes["CN1"] < 2 * sizes["merged"]
    hs.tl.regroup(adata, {"mixed": ["CN1", "merged"], "rest": ["CN2"]})
    assert set(adata.obs.loc[adata.obs["zone"] == "mixed", "TC"]) == {"TC1"}


def test_regroup_in_a_subset_and_below_a_third_level():
    adata = fit(small(), levels={"CN": 4, "zone": 3, "TC": 2})
    part = adata[adata.obs["CN"] != "CN4"].copy()
    hs.tl.regroup(part, {"x": ["CN1"], "y": ["CN2", "CN3"]})
    assert_valid(part, ("CN", "zone", "TC"))
    assert_valid(hs.tl.predict(adata, part, copy=True), ("CN", "zone", "TC"))


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"a": ["CN1", "CN2"], "b": ["CN3", "CN4", "CN9"]}, "'CN9', which are unknown"),
        ({"a": ["CN1", "CN2"], "b": ["CN2", "CN3", "CN4"]}, "'CN2' twice"),
        ({"a": ["CN1", "CN2"], "b": ["CN3"]}, "leaves out 'CN4'"),
        ({"a": ["CN1", "CN2", "CN3", "CN4"], "b": []}, "needs a name and a member"),
        (None, "either the new groups or"),
    ],
)
def test_bad_groups_change_nothing(fitted, groups, message):
    with refused(fitted, message):
        hs.tl.regroup(fitted, groups)


def sideways(adata):
    """Lineages that cut across the planted compartments: the types of the two outer layers against the rest."""
    outer = adata.obs["truth_CN"].isin(["true CN 1", "true CN 4"])
    share = pd.crosstab(adata.obs["cell_type"], outer, normalize="columns")
    ours = share[True] > share[False]
    return outer, {"outer": list(ours.index[ours]), "inner": list(ours.index[~ours])}


def test_lineages_steer_the_top_level():
    adata = small(n_cells=3000)
    _, lineages = sideways(adata)
    fit(adata, guide=lineages, n_tc=None)
    xy = adata.obsm["spatial"]
    majority = adata.obs["cell_type"].isin(lineages["outer"]).to_numpy()[KDTree(xy).query(xy, 15)[1]].mean(axis=1) > 0.5
    assert_valid(adata)
    assert ((adata.obs["TC"] == "outer") == majority).mean() > 0.9
    assert list(hs.tl.predict(adata, adata, copy=True).obs["CN"]) == list(adata.obs["CN"])
    for guide, options, message in [
        (lineages | {"third": ["type 99"]}, {}, "'type 99', which are unknown"),
        (lineages | {"third": lineages["outer"][:1]}, {}, "twice"),
        (lineages | {"inner": lineages["inner"][1:]}, {}, "leaves out"),
        (lineages, {"n_tc": 3}, "Leave `n_tc` out"),
        ("sample", {}, "at least two names"),
        ("region", {}, "not a column"),
    ]:
        with refused(adata, message):
            fit(adata, guide=guide, **options)


@pytest.mark.parametrize("options", [{}, {"use_rep": "X"}, {"levels": {"CN": 4, "zone": 3, "TC": None}}])
def test_regions_drawn_on_one_sample_steer_the_others(options, tmp_path):
    adata = small(n_cells=2000, n_samples=2, n_genes=60)
    outer, _ = sideways(adata)
    first = adata.obs["sample"] == "sample1"
    adata.obs["drawn"] = pd.Series(np.where(outer, "outer", "inner"), adata.obs_names).where(first)
    fit(adata, guide="drawn", library_key="sample", **options)
    assert_valid(adata, list(options.get("levels", ("CN", "TC"))))
    assert (adata.obs["TC"] == adata.obs["drawn"])[first].all()
    assert ((adata.obs["TC"] == "outer") == outer)[~first].mean() > 0.9
    assert f1(adata) > 0.9

    adata.write_h5ad(tmp_path / "guided.h5ad")
    second = adata[~first].copy()
    del second.obs["drawn"]
    assert ari(hs.tl.predict(second, tmp_path / "guided.h5ad", copy=True).obs["CN"], second.obs["CN"]) > 0.999


def test_a_few_drawn_cells_reach_the_training_set(monkeypatch):
    monkeypatch.setattr("hrchy_sc._model.constants.TRAINING_CELLS", 2000)
    monkeypatch.setattr("hrchy_sc._model.constants.UNUSUAL_TILES", 2)
    adata = small(n_cells=20_000)
    x = adata.obsm["spatial"][:, 0]
    adata.obs["drawn"] = adata.obs["truth_TC"].where(np.abs(x - 700) < 30)
    assert f1(fit(adata, guide="drawn"), "TC") > 0.9


def qupath(path, *regions):
    features = [{"type": "Feature", "geometry": mapping(shape), "properties": more} for shape, more in regions]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def test_qupath_regions_are_put_on_the_cells(tmp_path):
    adata = small(n_samples=2)
    path = qupath(
        tmp_path / "sample2.ome.tif.geojson",
        (shapely.box(100, 100, 200, 200), {"objectType": "annotation", "name": "nest"}),
        (shapely.box(0, 0, 400, 400), {"objectType": "annotation", "classification": {"name": "Stroma"}}),
        (shapely.box(0, 0, 50, 50), {"objectType": "detection", "classification": {"name": "cell"}}),
        (shapely.box(0, 0, 60, 60), {"objectType": "annotation"}),
    )
    with refused(adata, "Check `pixel_size`"):
        hs.io.read_regions(adata, path, library_key="sample", pixel_size=1e-4)
    hs.io.read_regions(adata, path, library_key="sample", pixel_size=0.5, outside="rest")
    xy = adata.obsm["spatial"]
    expected = np.where(
        ((xy > 50) & (xy < 100)).all(axis=1), "nest", np.where((xy < 200).all(axis=1), "Stroma", "rest")
    )
    assert list(adata.obs["region"][1500:]) == list(expected[1500:])
    assert adata.obs["region"][:1500].isna().all()


def test_a_drawing_that_could_belong_elsewhere_is_refused(tmp_path):
    adata = small(n_samples=2)
    nest = shapely.box(0, 0, 200, 200), {"name": "nest"}
    with refused(adata, "overlap in space"):
        hs.io.read_regions(adata, qupath(tmp_path / "sample1.tif.geojson", nest))
    qupath(tmp_path / "sample3.geojson", nest)
    with pytest.warns(hs.HierarchyWarning, match="sample3.geojson"):
        hs.io.read_regions(adata, tmp_path, library_key="sample", copy=True)
    qupath(tmp_path / "sample1.old.geojson", nest)
    with refused(adata, "Keep one"):
        hs.io.read_regions(adata, tmp_path, library_key="sample")


def test_both_guides_from_the_shell(tmp_path):
    adata = small(n_samples=2)
    adata.obs_names = [f"{''.join(chr(97 + int(digit)) for digit in f'{i:08}')}-1" for i in range(adata.n_obs)]
    files = [tmp_path / "a.h5ad", tmp_path / "b.h5ad"]
    for path, rows in zip(files, (slice(1500), slice(1500, None)), strict=True):
        adata[rows].copy().write_h5ad(path)
    _, lineages = sideways(adata)
    table = pd.Series(lineages, name="type").explode().rename_axis("lineage").reset_index()
    table[["type", "lineage"]].to_csv(tmp_path / "lineages.csv", index=False)
    drawn = qupath(tmp_path / "a.geojson", (shapely.box(0, 0, 999, 130), {"name": "deep"}))

    def run(out, *options):
        arguments = ["run", *files, "--n-cn", 4, "--support-runs", 0, "--out", tmp_path / out, *options]
        return CliRunner().invoke(app, list(map(str, arguments)))

    assert run("one", "--guide", tmp_path / "lineages.csv").exit_code == 0
    expected = fit(adata, guide=lineages, library_key="sample").obs["TC"]
    groups = pd.read_csv(tmp_path / "one" / "xenium_explorer" / "b_TC.csv", index_col="cell_id")
    assert groups["group"].to_dict() == expected[1500:].to_dict()
    assert "lineage is most frequent" in (tmp_path / "one" / "report.html").read_text(encoding="utf-8")

    assert run("two", "--guide", drawn, "--outside", "shallow").exit_code == 0
    other = pd.read_csv(tmp_path / "two" / "b_labels.csv")
    assert ((other["TC"] == "deep") == (other["y"] < 130)).mean() > 0.9
    assert "named after exactly one sample" in run("three", "--guide", drawn.rename(tmp_path / "c.geojson")).output
