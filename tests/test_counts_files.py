import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import QUIET, ari, fit, small
from scipy import sparse
from typer.testing import CliRunner

import hrchy_sc as hs
from hrchy_sc.cli import app


def write_10x(adata, path, controls=0):
    """The layout of Cell Ranger 3, with the barcodes in reverse."""
    adata = adata[::-1]
    matrix = sparse.hstack([adata.X, np.ones((adata.n_obs, controls))], "csr").astype(np.int32)
    names = [*adata.var_names, *(f"NegControlProbe_{i}" for i in range(controls))]
    with h5py.File(path, "w") as file:
        group = file.create_group("matrix")
        for name in ("data", "indices", "indptr"):
            group[name] = getattr(matrix, name)
        group["shape"], group["barcodes"] = matrix.shape[::-1], np.array(adata.obs_names, "S")
        group["features/name"] = group["features/id"] = np.array(names, "S")
        group["features/genome"] = np.array(["mm10"] * len(names), "S")
        kinds = ["Gene Expression"] * adata.n_vars + ["Negative Control Probe"] * controls
        group["features/feature_type"] = np.array(kinds, "S")


def space_ranger(adata, folder, positions="tissue_positions.csv"):
    (folder / "spatial").mkdir(parents=True)
    write_10x(adata, folder / "filtered_feature_bc_matrix.h5")
    x, y = adata.obsm["spatial"].T
    columns = {"in_tissue": 1, "array_row": 0, "array_col": 0, "pxl_row_in_fullres": y, "pxl_col_in_fullres": x}
    table = pd.DataFrame({"barcode": adata.obs_names} | columns)
    table.loc[len(table)] = ["GLASS-1", 0, 0, 0, 5.0, 5.0]
    path = folder / "spatial" / positions
    table.to_parquet(path) if path.suffix == ".parquet" else table.to_csv(
        path, index=False, header="list" not in positions
    )


def xenium(adata, folder):
    folder.mkdir()
    write_10x(adata, folder / "cell_feature_matrix.h5", controls=3)
    x, y = adata.obsm["spatial"].T
    pd.DataFrame({"cell_id": adata.obs_names, "x_centroid": x, "y_centroid": y}).to_parquet(folder / "cells.parquet")


@pytest.fixture
def sections():
    adata = small(n_cells=1200, n_samples=2, n_genes=60)
    del adata.obs["cell_type"]
    adata.obs_names = [f"AC{i % 1200}-1" if i < 1200 else f"GT{i}-1" for i in range(2400)]
    return adata[:1200].copy(), adata[1200:].copy()


@pytest.mark.parametrize(
    "write",
    [
        lambda adata, folder: space_ranger(adata, folder / "outs"),
        lambda adata, folder: space_ranger(adata, folder, "tissue_positions_list.csv"),
        lambda adata, folder: space_ranger(adata, folder / "binned_outputs/square_008um", "tissue_positions.parquet"),
        xenium,
    ],
)
def test_output_folders_are_read_as_they_come(write, sections, tmp_path):
    adata = sections[0]
    write(adata, tmp_path / "slide.1")
    read = hs.io.read_cells(tmp_path / "slide.1")
    pd.testing.assert_frame_equal(read.to_df(), adata.to_df(), check_index_type=False, check_column_type=False)
    np.testing.assert_allclose(read.obsm["spatial"], adata.obsm["spatial"])
    assert set(read.obs["sample"]) == {"slide.1"}


def test_a_table_of_counts_is_joined_by_id(tmp_path, caplog):
    (tmp_path / "cells.csv").write_text("EntityID,center_x,center_y\n7,0,0\n8,1,0\n9,2,2\n")
    (tmp_path / "genes.csv").write_text("cell,Gad1,Blank-1,Rorb\n9,5,1,6\n7,1,1,2\n")
    read = hs.io.read_cells(tmp_path / "cells.csv", counts=tmp_path / "genes.csv")
    assert read.to_df().to_dict("list") == {"Gad1": [1, 0, 5], "Rorb": [2, 0, 6]}
    assert "1 of 3 cells are not in genes.csv" in caplog.text
    with pytest.raises(hs.InputError, match="no output of Space Ranger"):
        hs.io.read_cells(tmp_path)


def test_a_run_on_folders_and_h5ad_is_the_fit_of_all_their_cells(sections, tmp_path):
    first, second = sections
    space_ranger(first, tmp_path / "a" / "outs")
    second.obs = second.obs[[]]
    second[:, ::-1].copy().write_h5ad(tmp_path / "b.h5ad")
    arguments = [
        "run",
        tmp_path / "a" / "outs",
        tmp_path / "b.h5ad",
        "--n-cn",
        4,
        "--n-tc",
        2,
        "--out",
        tmp_path / "out",
    ]
    ran = CliRunner().invoke(app, list(map(str, arguments)))
    assert ran.exit_code == 0, ran.output
    labels = pd.concat(ad.read_h5ad(tmp_path / "out" / f"{name}.h5ad").obs["CN"] for name in "ab")
    together = fit(ad.concat([first, second], label="slide"), use_rep="X", library_key="slide")
    assert ari(labels, together.obs["CN"]) > 0.99

    markers = pd.read_csv(tmp_path / "out" / "markers.csv").query("level == 'CN'")
    expected = hs.tl.markers(together)
    assert markers["gene"].iloc[0] == expected["gene"].iloc[0]
    assert set(markers["n_patients"]) == {2}
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert markers["gene"].iloc[0] in page
    assert "spatial autocorrelation" in page

    xenium(second, tmp_path / "c")
    hs.batch.predict([tmp_path / "c"], tmp_path / "new", reference=tmp_path / "out" / "a.h5ad", **QUIET)
    assert ari(ad.read_h5ad(tmp_path / "new" / "c.h5ad").obs["CN"], labels[1200:]) > 0.999


def test_files_without_shared_genes_are_refused(sections, tmp_path):
    sections[1].var_names = sections[1].var_names.str.upper()
    for name, adata in zip("ab", sections, strict=True):
        adata.write_h5ad(tmp_path / f"{name}.h5ad")
    with pytest.raises(hs.InputError, match="Only 0 genes are in all files"):
        hs.batch.run([tmp_path / "a.h5ad", tmp_path / "b.h5ad"], tmp_path / "out", use_rep="X", **QUIET)
    assert not (tmp_path / "out").exists()


def test_a_table_for_the_cohort_is_joined_by_the_name_of_the_output_folder(sections, tmp_path):
    adata = sections[0]
    space_ranger(adata, tmp_path / "slide.2" / "outs")
    cohort = [
        pd.DataFrame({"sample": sample, "barcode": adata.obs_names, "cell_type": cell_type})
        for sample, cell_type in {"slide.1": "B", "slide.2": "T"}.items()
    ]
    pd.concat(cohort).to_csv(tmp_path / "types.csv", index=False)
    read = hs.io.read_cells(tmp_path / "slide.2" / "outs", cell_types=tmp_path / "types.csv")
    assert set(read.obs["cell_type"]) == {"T"}


@pytest.mark.parametrize("text", ['cell_id,CD4,KRT5\na,1,"1,200"\nb,0,3\n', "cell_id;CD4;KRT5\na;1;1.200\nb;0;3\n"])
def test_counts_with_thousands_separators_are_not_read_as_decimals(text, tmp_path):
    (tmp_path / "cells.csv").write_text("cell_id,x,y\na,1,1\nb,2,2\n")
    (tmp_path / "counts.csv").write_text(text)
    with pytest.raises(hs.InputError, match="thousands"):
        hs.io.read_cells(tmp_path / "cells.csv", counts=tmp_path / "counts.csv")
