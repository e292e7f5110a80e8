import errno
import os
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc

import anndata as ad
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import QUIET, assert_valid, fit, small
from typer.testing import CliRunner

import hrchy_sc as hs
from hrchy_sc.batch._clinical import Clinical
from hrchy_sc.batch._output_names import outline_names
from hrchy_sc.cli import app

NUMBERS = {"n_cn": 4, "n_tc": 2, "show_progress_bar": False}


def cli(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def table(adata, path):
    adata.obs[["cell_type"]].assign(x=adata.obsm["spatial"][:, 0], y=adata.obsm["spatial"][:, 1]).to_csv(path)
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, cohort = tmp_path_factory.mktemp("in"), small(n_cells=900, n_samples=3)
    cohort = cohort[(cohort.obs["sample"] != "sample3") | (cohort.obs["truth_TC"] == "true TC 1")].copy()
    cohort.obs["cell_type"] = cohort.obs["cell_type"].cat.rename_categories({"type 1": "=1+1", "type 2": "<script>é"})
    first, second, third = (cohort[cohort.obs["sample"] == name].copy() for name in cohort.obs["sample"].cat.categories)
    ad.AnnData(np.ones((900, 2)), obs=first.obs, obsm=dict(first.obsm)).write_h5ad(folder / "a.h5ad")
    second.write_zarr(folder / "b.zarr")
    return cohort, [folder / "a.h5ad", folder / "b.zarr", table(third, folder / "c.csv")]


@pytest.fixture(scope="module")
def local(files, tmp_path_factory):
    out = tmp_path_factory.mktemp("out") / "new" / "folder"
    assert cli("run", *files[1], "--out", out, "--n-cn", 4, "--n-tc", 2).exit_code == 0
    return out


def labels(folder):
    return list(pd.concat(pd.read_csv(folder / f"{name}_labels.csv") for name in "abc")["CN"])


def test_files_give_the_labels_of_one_anndata(files, local):
    assert labels(local) == list(hs.tl.hierarchy(files[0], library_key="sample", copy=True, **NUMBERS).obs["CN"])
    assert_valid(first := ad.read_h5ad(local / "a.h5ad"))
    assert first.X.sum() == 1800
    assert sorted(path.name for path in (local / "outlines").iterdir()) == ["a.geojson", "b.geojson", "c.geojson"]
    composition = pd.read_csv(local / "composition.csv").set_index(["sample", "structure"])
    assert composition.loc[("c", "TC2"), "n_cells"] == 0
    assert composition.loc[("a", "CN1"), "n_cells"] == (first.obs["CN"] == "CN1").sum()


def test_users_text_stays_text(local):
    page = (local / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;é" in page
    assert "<script>é" not in page
    for name in ("enrichment.csv", "a_labels.csv"):
        assert {"'=1+1", "<script>é"} < set(pd.read_csv(local / name)["cell_type"])


def test_predict_command(files, local, tmp_path):
    assert cli("predict", *files[1], "--reference", local / "c.h5ad", "--out", tmp_path).exit_code == 0
    assert labels(tmp_path) == labels(local)


def test_bad_input_is_one_line_and_writes_nothing(files, local, tmp_path):
    (bad := tmp_path / "bad.csv").write_text("x,y,kind\n1,2,T\n")
    (junk := tmp_path / "junk.h5ad").write_text("not hdf5")
    first, out = files[1][0], tmp_path / "out"
    for arguments, message in [
        ([first, bad, "--out", out], "bad.csv: There is no column 'cell_type'"),
        ([junk, "--out", out], "cannot be opened"),
        ([tmp_path / "none.csv", "--out", out], "No such file"),
        ([first, "--out", out, "--n-cn", 2, "--n-tc", 3], "--n-tc (3) cannot exceed --n-cn (2)"),
        ([first, "--out", out, "--levels", "CN"], "--levels must"),
        ([first, "--out", out, "--levels", "CN=6,CN=4,TC=2"], "'CN' twice"),
        ([first, "--out", first.parent, "--overwrite"], "overwrite the input"),
        ([first, "--out", local], "--overwrite"),
    ]:
        result = cli("run", *arguments, "--quiet")
        assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
        assert message in result.stderr
    assert sorted(tmp_path.iterdir()) == [bad, junk]


def test_a_full_disk_leaves_nothing(files, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_csv", full)
    result = cli("run", files[1][0], "--out", tmp_path / "out", "--levels", "CN=3,TC=2")
    assert (result.exit_code, list(tmp_path.iterdir())) == (1, [])
    assert "No space left" in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_leaves_nothing(files, tmp_path):
    script = "import signal; signal.signal(2, signal.default_int_handler); from hrchy_sc.cli import app; app()"
    process = subprocess.Popen([sys.executable, "-c", script, "run", *files[1], "--out", tmp_path / "out"])
    while process.poll() is None and not list(tmp_path.glob("*/ready/*.h5ad")):
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    assert process.wait() != 0
    assert not list(tmp_path.iterdir())


def test_demo(tmp_path):
    result = cli("demo", "--out", tmp_path)
    scores = hs.tl.evaluate(ad.read_h5ad(tmp_path / "demo.h5ad"), truth={"CN": "truth_CN", "TC": "truth_TC"})
    assert scores["macro_f1"].min() > 0.9
    assert f"{scores['ami'][0]:.3f}" in result.stdout
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_demo_keeps_the_results_of_a_run(local, tmp_path, monkeypatch):
    cohort = small(n_cells=500, n_samples=2)
    monkeypatch.setattr(hs.datasets, "simulate", lambda **_: cohort)
    out = shutil.copytree(local, tmp_path / "results")
    before = set(out.rglob("*"))
    assert cli("demo", "--out", out).exit_code == 0
    assert set(out.rglob("*")) == before | {out / "demo.h5ad", out / "demo.png"}


def test_a_second_table_that_no_file_takes_is_refused(files, tmp_path):
    cohort, (h5ad, *_) = files
    types = tmp_path / "types.csv"
    cohort.obs["truth_CN"][:900].rename("cell_type").to_csv(types, index_label="cell_id")
    result = cli("run", h5ad, "--cell-types", types, "--out", tmp_path / "out", "--n-cn", 4, "--quiet")
    assert result.exit_code == 1
    assert "'types.csv' can only be joined to a table" in result.stderr


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_encoding_serves_the_clinical_table_and_the_lineages(encoding, tmp_path):
    cohort = small(n_cells=300, n_samples=4)
    cells, clinical, lineages = (tmp_path / f"{name}.csv" for name in ("cells", "clinical", "lineages"))
    x, y = cohort.obsm["spatial"].T
    cohort.obs[["sample", "cell_type"]].assign(x=x, y=y).to_csv(cells, index=False)
    groups = {"sample": cohort.obs["sample"].cat.categories, "group": ["traité", "témoin"] * 2}
    pd.DataFrame(groups).to_csv(clinical, index=False, encoding=encoding)
    types = cohort.obs["cell_type"].cat.categories
    names = np.resize(["épithélium", "stroma"], len(types))
    pd.DataFrame({"type": types, "lineage": names}).to_csv(lineages, index=False, encoding=encoding)

    out = tmp_path / "out"
    options = ["--clinical", clinical, "--guide", lineages, "--n-cn", 4, "--support-runs", 0]
    result = cli("run", cells, "--out", out, "--encoding", "cp1252", *options)
    assert result.exit_code == 0, result.stderr
    assert "épithélium" in set(pd.read_csv(out / "cells_labels.csv")["TC"])
    assert "traité" in (out / "differential_abundance.csv").read_text(encoding="utf-8")


def test_the_table_of_samples_has_the_clinical_tables_patients(tmp_path):
    cohort = small(n_cells=300, n_samples=5)
    cohort.write_h5ad(tmp_path / "cohort.h5ad")
    patients = ["p1", "p1", "p2", "p3", "p4"]
    clinical = pd.DataFrame({"sample": cohort.obs["sample"].cat.categories, "patient": patients, "group": [*"aaabb"]})
    clinical.to_csv(tmp_path / "clinical.csv", index=False)
    options = {"library_key": "sample", "clinical": tmp_path / "clinical.csv", "support_runs": 0}
    hs.batch.run(tmp_path / "cohort.h5ad", tmp_path / "out", **options, **NUMBERS)
    assert list(pd.read_csv(tmp_path / "out" / "samples.csv")["patient"]) == patients


def test_files_of_one_name_and_spots(tmp_path):
    spots = small(n_cells=300, n_samples=2, cells_per_spot=10)
    frame = (
        spots.obsm["proportions"]
        .add_prefix("frac_")
        .assign(x=spots.obsm["spatial"][:, 0], y=spots.obsm["spatial"][:, 1])
    )
    for name, part in (("s1", frame[:300]), ("s2", frame[300:])):
        (tmp_path / name).mkdir()
        part.to_csv(tmp_path / name / "spots.csv")
    composition = hs.batch.run(sorted(tmp_path.glob("*/spots.csv")), tmp_path / "out", **NUMBERS)
    assert list(composition["file"].unique()) == ["s1_spots", "s2_spots"]
    assert "rank-sum" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_peak_memory_does_not_grow_with_the_files(tmp_path, monkeypatch):
    monkeypatch.setattr("hrchy_sc._model.constants.TRAINING_CELLS", 4000)
    monkeypatch.setattr("hrchy_sc.batch._run.MOST_CELLS", 4000)
    paths = [table(small(n_cells=15_000), tmp_path / f"{i}.csv") for i in range(6)]

    def peak(count):
        tracemalloc.start()
        hs.batch.run(paths[:count], tmp_path / f"out{count}", **NUMBERS)
        value = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return value

    assert peak(6) < 1.25 * peak(2)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster


def test_cluster_gives_the_local_labels_although_a_worker_dies(files, local, cluster, tmp_path):
    def sabotage(marker):
        from hrchy_sc._model.model import Model

        label = Model.label

        def die_once(*arguments):
            if not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return label(*arguments)

        Model.label = die_once

    with Client(cluster) as client:
        client.run(sabotage, tmp_path / "killed")
    result = cli(
        "run", *files[1], "--out", tmp_path / "out", "--n-cn", 4, "--n-tc", 2, "--scheduler", cluster.scheduler_address
    )
    assert result.exit_code == 0
    assert (tmp_path / "killed").exists()
    assert labels(tmp_path / "out") == labels(local)


def test_grids_and_separate_fits_run_on_the_cluster(cluster):
    def work():
        adata = fit(small(n_cells=500, n_samples=2), library_key="sample", per_sample=True)
        return list(adata.obs["CN"]), hs.tl.select_k(adata, n_cn=4, n_tc=2, n_runs=2, **QUIET).to_dict()

    with Client(cluster) as client, joblib.parallel_config(backend="dask", n_jobs=-1):
        before = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        remote = work()
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= before + 4
    assert remote == work()


def test_a_new_graph_keeps_the_samples_of_the_stored_one(tmp_path):
    adata = small(n_cells=500, n_samples=2)
    hs.pp.build_graph(adata, library_key="sample")
    adata.write_h5ad(tmp_path / "a.h5ad")
    table = hs.batch.run(tmp_path / "a.h5ad", tmp_path / "out", n_cn=4, n_tc=2, n_neighs=10, support_runs=0, **QUIET)
    assert set(table["sample"]) == {"sample1", "sample2"}


def test_samples_with_similar_names_get_their_own_outlines():
    names = outline_names("f", ["a b", "a_b", "a_b_1", "A_B_1_1"], own_folder=False)
    assert len({name.casefold() for name in names}) == 4


def clinical_of(tmp_path, days, event="1"):
    path = tmp_path / "clinical.csv"
    path.write_text(f"sample,arm,days,event\nP1,treated ,{days},{event}\nP2,treated,30.5,0\nP3,control,12,1\n")
    return Clinical.read(path, None, None, None, [], {})


def test_a_clinical_table_as_it_is_typed(tmp_path):
    clinical = clinical_of(tmp_path, "n/a")
    assert clinical.has_survival
    assert list(clinical.table["arm"]) == ["treated", "treated", "control"]
    with pytest.raises(hs.InputError, match="thousands"):
        clinical_of(tmp_path, '"1,200"')
    with pytest.warns(hs.HierarchyWarning, match="'days' .* has '>60'"):
        clinical_of(tmp_path, ">60")
    with pytest.warns(hs.HierarchyWarning, match="'event' .* has 'dead'"):
        clinical_of(tmp_path, "5", event="dead")
