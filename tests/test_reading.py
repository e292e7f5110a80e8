import gzip
import json

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import DATA, needs_data, real

import hrchy_sc as hs

CLEAN = "x,y,cell_type\n1.5,20.25,F4/80+\n3.5,4,None\n5,6.5,Müller\n7,8,NA\n9,10,\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def read(tmp_path, content, name="cells.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return hs.io.read_cells(tmp_path / name, **options)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (CLEAN, "cells.csv"),
        (SEMICOLONS, "cells.csv"),
        (CLEAN.replace(",", "\t"), "cells.txt"),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), "cells.csv"),
        (gzip.compress(CLEAN.encode(), mtime=0), "cells.csv.gz"),
        (CLEAN.replace("x,y,cell_type", " X , Y ,Cell Type"), "cells.csv"),
        (CLEAN.replace("\n5", "\n\n,,\n5") + "\n,,\n", "cells.csv"),
        ("Exported 3 March, slide 2\n\n" + CLEAN, "cells.csv"),
        ("My cells;;\n" + SEMICOLONS, "cells.csv"),
        (CLEAN.replace(",", ", "), "cells.csv"),
        ("".join(f"r{i}," * bool(i) + line for i, line in enumerate(CLEAN.splitlines(True))), "cells.csv"),
    ],
)
def test_files_as_people_save_them(tmp_path, content, name):
    adata = read(tmp_path, content, name)
    assert adata.obsm["spatial"].tolist() == [[1.5, 20.25], [3.5, 4], [5, 6.5], [7, 8], [9, 10]]
    assert list(adata.obs["cell_type"].astype(object).fillna("?")) == ["F4/80+", "None", "Müller", "?", "?"]
    assert set(adata.obs["sample"]) == {"cells"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "encoding"),
        (CLEAN.replace("3.5", "3.5 um"), "line 3: '3.5 um'"),
        (CLEAN.replace("3.5", ""), "1 rows lack a coordinate, first on line 3"),
        ("x;y\n1.250;800\n2.500;900\n", "thousands"),
        ("x;y\n" + "850;900\n" * 400 + "1.250;900\n" * 2, "thousands"),
        (CLEAN + "26,48.75,Total\n", "line 7 is a total"),
        ("a,b\n1,2\n", "no coordinates"),
        ("x,y,x\n1,2,3\n", "same name"),
        ("x,y\n", "no rows"),
        ("", "no header"),
    ],
)
def test_doubtful_files_get_a_message(tmp_path, content, message):
    with pytest.raises(hs.InputError, match=message):
        read(tmp_path, content)


def test_named_columns_encoding_and_leading_zeros(tmp_path):
    text = "a,b,kind,slide,Area µm²/cell\n1,2,01,007,3\n3,4,1,7,5\n".encode("cp1252")
    adata = read(
        tmp_path, text, coordinate_keys=["b", "a"], cell_type_key="kind", library_key="slide", encoding="cp1252"
    )
    assert adata.obsm["spatial"].tolist() == [[2, 1], [4, 3]]
    assert (list(adata.obs["cell_type"]), list(adata.obs["sample"])) == (["01", "1"], ["007", "7"])
    adata.write_h5ad(tmp_path / "a.h5ad")
    assert list(ad.read_h5ad(tmp_path / "a.h5ad").obs.iloc[:, -1]) == [3, 5]


def test_parquet_with_fractions(tmp_path):
    table = pd.DataFrame({"x_centroid": [1.0, 2], "y_centroid": [3.0, 4], "frac_T/NK": [0.2, 1], "frac_B": [0.8, 0]})
    table.to_parquet(tmp_path / "spots.parquet")
    adata = hs.io.read_cells(tmp_path / "spots.parquet")
    adata.write_h5ad(tmp_path / "a.h5ad")
    assert ad.read_h5ad(tmp_path / "a.h5ad").obsm["proportions"].to_dict("list") == {"T∕NK": [0.2, 1], "B": [0.8, 0]}


def test_types_are_joined_by_id_and_field_of_view(tmp_path):
    cells = "fov,cell_ID,x,y\n1,1,0,0\n1,2,1,1\n2,1,2,2\n"
    (types := tmp_path / "types.csv").write_text("cell_id;FOV;my label\n1;2;T\n1;1;B\n")
    assert list(read(tmp_path, cells, cell_types=types).obs["cell_type"].cat.codes) == [0, -1, 1]
    types.write_text("cell_id,cluster\n1,T\n2,B\n")
    with pytest.raises(hs.InputError, match="repeats"):
        read(tmp_path, cells, cell_types=types)
    with pytest.raises(hs.InputError, match="No cell ID"):
        read(tmp_path, "cell_id,x,y\na,0,0\n", cell_types=types)


@pytest.mark.parametrize(
    ("second", "options"),
    [
        (",leiden\n2,1.10\n1,1.1\n", {}),
        ('"","x"\n"1","1.1"\n"2","1.10"\n', {}),
        (",label,score,leiden\n0,1,5,1.1\n1,2,5,1.10\n", {"id_key": "label", "cell_type_key": "leiden"}),
        ("Image,Object,kind\nother.tiff,1,9\ncells.tiff,1,1.1\ncells.tiff,2,1.10\n", {}),
    ],
)
def test_second_tables_as_people_save_them(tmp_path, second, options):
    (types := tmp_path / "types.csv").write_text(second)
    adata = read(tmp_path, "Object,x,y,Phenotype\n1,0,0,old\n2,1,1,old\n", cell_types=types, **options)
    assert adata.obs[["cell_type", "Phenotype"]].to_numpy().tolist() == [["1.1", "old"], ["1.10", "old"]]


def test_joins_use_the_named_samples_and_never_row_numbers(tmp_path):
    (types := tmp_path / "types.csv").write_text("Slide,id,kind\nb,1,T\na,1,B\n")
    adata = read(tmp_path, "Slide,id,x,y\na,1,0,0\nb,1,1,1\n", cell_types=types, library_key="Slide")
    assert list(adata.obs["cell_type"]) == ["B", "T"]
    types.write_text(",label,cell_type\n0,1,T\n1,2,B\n")
    with pytest.raises(hs.InputError, match="counts its rows"):
        read(tmp_path, "Object,x,y\n1,0,0\n2,1,1\n", cell_types=types)
    (tmp_path / "more.csv").write_text("Object,x,y\n1,0,0\n2,1,1\n")
    with pytest.raises(hs.InputError, match="several files"):
        hs.batch.run(
            [tmp_path / "cells.csv", tmp_path / "more.csv"], tmp_path / "out", read_options={"cell_types": types}
        )


def test_quality_measures_are_not_taken_for_fractions(tmp_path):
    adata = read(tmp_path, "x,y,cell_type,frac_mito,frac_ribo\n0,0,T,0.1,0.2\n1,1,B,0.05,0.3\n")
    assert (list(adata.obsm), list(adata.obs["frac_mito"])) == (["spatial"], [0.1, 0.05])


@needs_data
@pytest.mark.parametrize(
    ("name", "first", "cell_type"),
    [
        ("cosmx_metadata_file.csv", [25423.778, 162475.667], None),
        ("inform_cell_seg_data.txt", [268, 6], "B"),
        ("inform_decimal_comma_cell_seg_data.txt", [268, 6], "B"),
        ("merscope_cell_metadata.csv", [12501.306, 10052.779], None),
        ("qupath_abba_detections.tsv", [11.523, 4.2724, 4.2767], "Cells: marker-"),
        ("steinbock_regionprops.csv", [50.948, 8.517], None),
        ("xenium_cells.csv.gz", [1898.815, 2540.963], None),
    ],
)
def test_exports(name, first, cell_type, tmp_path):
    adata = hs.io.read_cells(DATA / "exports" / name)
    np.testing.assert_allclose(adata.obsm["spatial"][0], first, atol=1e-3)
    assert adata.obs.iloc[0].get("cell_type") == cell_type
    adata.write_h5ad(tmp_path / "a.h5ad")


@needs_data
def test_halo_boxes_and_rctd_weights():
    boxes = pd.read_csv(path := DATA / "exports" / "halo_objects.csv.gz")
    np.testing.assert_allclose(hs.io.read_cells(path).obsm["spatial"][:, 1], (boxes["YMin"] + boxes["YMax"]) / 2)
    weights = pd.read_csv(path := DATA / "exports" / "rctd_weights.csv", index_col=0)
    fractions = hs.io.read_cells(DATA / "exports" / "rctd_bead_locations.csv", proportions=path).obsm["proportions"]
    assert len(fractions) == 100
    np.testing.assert_allclose(fractions.dropna().sort_index(), weights.sort_index())


def test_authors_folder(tmp_path):
    (raw := tmp_path / "raw").mkdir()
    (raw / "s_Coordinates.txt").write_text("1\t2\n3\t4\n")
    (raw / "s_CellTypeLabel.txt").write_text("\ufeffT cell\r\nNone\r\n\r\n", encoding="utf-8")
    adata = hs.io.read_cytocommunity(tmp_path)
    assert (adata.obsm["spatial"].tolist(), list(adata.obs["cell_type"])) == ([[1, 2], [3, 4]], ["T cell", "None"])
    (raw / "s_CellTypeLabel.txt").write_text("T cell\n")
    with pytest.raises(hs.InputError, match="1 rows"):
        hs.io.read_cytocommunity(tmp_path)


@needs_data
@pytest.mark.parametrize("name", ["spleen", "hypothalamus", "tnbc", "visium_breast"])
def test_published_data_sets(name, monkeypatch, tmp_path):
    for file in (DATA / "upstream").iterdir():
        (tmp_path / file.name).symlink_to(file)
    monkeypatch.setenv("HRCHY_SC_DATA", str(tmp_path))
    adata, expected = getattr(hs.datasets, name)(), real(name)
    np.testing.assert_allclose(np.sort(adata.obsm["spatial"], axis=0), np.sort(expected.obsm["spatial"], axis=0))
    if name == "visium_breast":
        np.testing.assert_allclose(adata.obsm["proportions"], expected.obs.filter(like="frac_"))
    else:
        assert adata.obs["cell_type"].value_counts().to_dict() == expected.obs["cell_type"].value_counts().to_dict()
    if name == "tnbc":
        assert adata.obs.query("patient_class == 'compartmentalized'")["sample"].nunique() == 15


def test_simulation_has_the_sizes_asked_for():
    adata = hs.datasets.simulate(n_cells=2000, n_samples=2, sizes=[[60, 29, 1], [6, 4]])
    assert list(adata.obs["truth_CN"].value_counts(sort=False)) == [2400, 1160, 40, 240, 160]
    assert list(adata.obs["truth_TC"].value_counts(sort=False)) == [3600, 400]


def test_a_file_gets_the_types_of_the_sample_with_exactly_its_name(tmp_path):
    (tmp_path / "types.csv").write_text("sample,cell_id,cell_type\nP1.2,1,B\nP1.2,2,B\nP1,1,T\nP1,2,T\n")
    adata = read(tmp_path, "cell_id,x,y\n1,0,0\n2,1,1\n", "P1.csv", cell_types=tmp_path / "types.csv")
    assert list(adata.obs["cell_type"]) == ["T", "T"]


def test_a_sample_gets_the_regions_of_the_file_with_exactly_its_name(tmp_path):
    adata = read(tmp_path, "sample,x,y\nP1,1,1\nP1,2,2\n")
    square = {"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [9, 9], [0, 9], [0, 0]]]}
    for file, name in {"P1.geojson": "tumour", "P1.old.geojson": "stroma"}.items():
        (tmp_path / file).write_text(json.dumps({"geometry": square, "properties": {"name": name}}))
    with pytest.warns(hs.HierarchyWarning, match="P1.old.geojson. is not read"):
        hs.io.read_regions(adata, tmp_path, library_key="sample")
    assert list(adata.obs["region"]) == ["tumour", "tumour"]
