"""Vendors' variants of a cell table, and workbooks."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import QUIET, f1, fit, small

import hrchy_sc as hs

XY = {"x": [1.5, 2.25, 3.0, 4.5], "y": [5.0, 6.5, 7.125, 8.0]}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, header=True, **columns):
    pd.DataFrame(columns).to_csv(name, index=False, header=header)
    return name


def types_of(*arguments, **options):
    return hs.io.read_cells(*arguments, **options).obs["cell_type"].astype(object).fillna("").tolist()


@pytest.mark.parametrize("header", [True, False])
def test_visium_keeps_the_spots_on_the_tissue(header, caplog):
    spots = {"barcode": ["A-1", "C-1", "G-1"], "in_tissue": [1, 0, 1], "array_row": 0, "array_col": [0, 2, 4]}
    adata = hs.io.read_cells(saved("p.csv", header, **spots, pxl_row_in_fullres=7, pxl_col_in_fullres=[10, 20, 30]))
    assert list(adata.obs_names) == ["A-1", "G-1"]
    assert adata.obsm["spatial"].tolist() == [[10, 7], [30, 7]]
    assert "1 rows" in caplog.text


def test_qupath_regions_are_no_cells_and_its_shapes_no_samples():
    rows = {"Object type": ["Annotation", "TMA core", "Cell", "Detection"], "ROI": ["Polygon", "Ellipse"] * 2}
    path = saved("q.csv", **rows, Classification=list("abcd"), **{"Centroid X µm": XY["x"], "Centroid Y µm": XY["y"]})
    assert types_of(path) == ["c", "d"]
    assert set(hs.io.read_cells(path).obs["sample"]) == {"q"}


@pytest.mark.parametrize("keys", [["cell_id"], ["fov", "cell_ID"], ["fov", "cell_ID", "cell_id"]])
def test_cosmx_is_joined_by_either_id(keys):
    ids = {"fov": [1, 1, 2, 2], "cell_ID": [1, 2, 1, 2], "cell_id": ["c_1_1", "c_1_2", "c_2_1", "c_2_2"]}
    types = saved("t.csv", **{key: ids[key][::-1] for key in keys}, cell_type=list("dcba"))
    assert types_of(saved("m.csv", **ids, **XY), cell_types=types) == list("abcd")


def test_a_phenotype_column_for_each_marker():
    calls = {"Phenotype-CD8": ["CD8+", "CD8-", "CD8+", None], "Phenotype-PD1": ["PD1+", "Other", "PD1-", None]}
    assert types_of(saved("i.csv", **XY, **calls)) == ["CD8+ PD1+", "negative", "CD8+", ""]
    plain = {"Phenotype-CD8": ["positive", "negative"] * 2, "Phenotype-PD1": ["+", "+", "-", "-"]}
    assert types_of(saved("p.csv", **XY, **plain)) == ["CD8+ PD1+", "PD1+", "CD8+", "negative"]
    assert "cell_type" not in hs.io.read_cells(saved("f.csv", **XY, phenotype_fine=list("abab"))).obs


def test_rejected_spots_have_no_type():
    calls = {"spot_class": ["reject", "singlet"] * 2, "first_type": list("abcd")}
    assert types_of(saved("both.csv", **XY, **calls)) == ["", "b", "", "d"]
    second = saved("r.csv", barcode=list("pqrs"), **calls)
    assert types_of(saved("s.csv", barcode=list("pqrs"), **XY), cell_types=second) == ["", "b", "", "d"]


def test_weights_just_below_zero_are_zero():
    adata = small(n_cells=400, cells_per_spot=8)
    expected = fit(adata, proportions_key="proportions").obs["CN"].copy()
    adata.obsm["proportions"] = adata.obsm["proportions"].replace(0, -1e-6)
    assert fit(adata, proportions_key="proportions").obs["CN"].equals(expected)


def test_ids_as_bytes_and_xenium_explorers_groups():
    pd.DataFrame({"cell_id": [b"a-1", b"b-1", b"c-1", b"d-1"], **XY}).to_parquet("c.parquet")
    groups = saved("g.csv", cell_id=["d-1", "c-1", "b-1", "a-1"], group=list("TTBB"), color="#112233")
    assert types_of("c.parquet", cell_types=groups) == list("BBTT")


def test_cell2locations_table():
    table = saved("a.csv", spot_id=list("pqrs"), q05cell_abundance_w_sf_B=[1, 2, 3, 4], q05cell_abundance_w_sf_T=2)
    fractions = hs.io.read_cells(saved("s.csv", barcode=list("srqp"), **XY), proportions=table).obsm["proportions"]
    assert fractions.to_dict("list") == {"B": [4, 3, 2, 1], "T": [2] * 4}


def test_a_constant_column_is_not_the_types():
    assert types_of(saved("c.csv", **XY, Class="Cell", cluster=list("aabb"))) == list("aabb")


def test_a_workbook_with_a_title_and_a_sheet_of_notes():
    cells = pd.DataFrame(XY | {"Phenotype": ["B", "None", "NA", "007"]})
    with pd.ExcelWriter("c.xlsx") as book:
        pd.DataFrame({"notes": ["stained twice"]}).to_excel(book, sheet_name="about")
        cells.to_excel(book, sheet_name="cells", startrow=2, index=False)
        book.sheets["cells"]["A1"] = "Patient 4"
    assert types_of("c.xlsx") == ["B", "None", "", "007"]
    np.testing.assert_array_equal(hs.io.read_cells("c.xlsx").obsm["spatial"], cells[["x", "y"]])
    with pd.ExcelWriter("c.xlsx", mode="a") as book:
        cells.to_excel(book, sheet_name="more")
    with pytest.raises(hs.InputError, match="'cells', 'more'"):
        hs.io.read_cells("c.xlsx")


def test_coordinates_in_obs():
    adata = small()
    adata.obs[["X_centroid", "Y_centroid"]] = adata.obsm.pop("spatial")
    assert f1(fit(adata.copy())) > 0.9
    adata.obs = adata.obs.rename(columns={"X_centroid": "u", "Y_centroid": "v"})
    adata.write_h5ad("a.h5ad")
    hs.batch.run("a.h5ad", "out", n_cn=4, n_tc=2, read_options={"coordinate_keys": ["u", "v"]}, **QUIET)
    assert f1(ad.read_h5ad("out/a.h5ad")) > 0.9
