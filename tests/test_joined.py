"""Results that were joined, merged or run again."""

import os
import signal
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import QUIET, fit, refused, small

import hrchy_sc as hs

NUMBERS = {"n_cn": 4, "n_tc": 2, **QUIET}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(name, n_samples=1, seed=0, **more):
    adata = small(n_cells=500, n_samples=n_samples)
    x, y = adata.obsm["spatial"].T + seed
    columns = {"sample": adata.obs["sample"].cat.codes + 1} if n_samples > 1 else {}
    pd.DataFrame({"x": x, "y": y, "cell_type": adata.obs["cell_type"], **columns, **more}).to_csv(name, index=False)
    return name


def join(parts):
    return ad.concat(parts, uns_merge="first", index_unique="-")


@pytest.mark.parametrize("n_samples", [1, 2])
def test_the_outputs_of_one_run_stay_apart(n_samples):
    hs.batch.run([table(f"{name}.csv", n_samples) for name in "ab"], "out", **NUMBERS)
    parts = [ad.read_h5ad(f"out/{name}.h5ad") for name in "ab"]
    joined = join(parts)
    assert hs.get.composition(joined)["sample"].nunique() == len(hs.tl.stratify(joined)) == 2 * n_samples
    assert hs.tl.components(joined)["area"].sum() == pytest.approx(2 * hs.tl.components(parts[0])["area"].sum(), 0.01)
    assert hs.tl.evaluate(joined)["coherence"].mean() == pytest.approx(
        hs.tl.evaluate(parts[0])["coherence"].mean(), 0.01
    )
    assert len(hs.pl.hierarchy(joined, color="CN").axes) >= 2 * n_samples


def test_unrelated_fits_are_refused_until_one_model_labels_them(fitted):
    joined = join([fitted, fit(small(rng=3, n_cells=1400))])
    joined.obs["sample"] = np.repeat(["a", "b"], [1500, 1400])
    for tool in (hs.get.composition, hs.tl.enrichment, hs.get.tree):
        with refused(joined, "different fits"):
            tool(joined)
    hs.tl.predict(joined, fitted, library_key="sample")
    assert hs.get.composition(joined)["sample"].nunique() == 2


def test_a_tcs_column_is_the_sum_of_its_cns_after_a_merge():
    adata = fit(small(noise=0.6, n_cells=4000), n_cn=8)
    parents = hs.get.tree(adata).query("level == 'CN'").set_index("structure")["parent"]
    hs.tl.rename(adata, dict.fromkeys(parents.index[parents == "TC1"], "one"))
    np.testing.assert_allclose(adata.obsm["TC_soft"]["TC1"], adata.obsm["CN_soft"]["one"], atol=1e-6)


def test_a_second_table_is_never_overwritten():
    cells = pd.read_csv(table("cells.csv", cell_id=range(500)))
    cells[["cell_id", "cell_type"]].to_csv("cells_labels.csv", index=False)
    with pytest.raises(hs.InputError, match="overwrite the input"):
        hs.batch.run("cells.csv", ".", overwrite=True, read_options={"cell_types": "cells_labels.csv"}, **NUMBERS)


def test_outlines_do_not_collide_and_a_new_run_replaces_the_old_one():
    hs.batch.run([table("s.csv", 2), table("s_1.csv")], "out", **NUMBERS)
    assert len(list(Path("out").rglob("*.geojson"))) == 3
    Path("out/outlines/s_edited.geojson").touch()
    with pytest.raises(hs.InputError, match="overwrite the input"):
        hs.batch.run("out/s_labels.csv", "out", overwrite=True, **NUMBERS)
    hs.batch.run(table("t.csv"), "out", overwrite=True, **NUMBERS)
    left = {path.name for path in Path("out").rglob("*.*")} - {"report.html"}
    tables = {"enrichment.csv", "composition.csv", "samples.csv", "support.csv"}
    assert left == {"s_edited.geojson", "t.h5ad", "t_labels.csv", "t.geojson", *tables}


def test_one_worker_does_the_work_and_a_file_that_kills_it_is_named(tmp_path, monkeypatch):
    def sabotage():
        from hrchy_sc.batch._sources import Source

        Source.read = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)

    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, scheduler_kwargs={"allowed_failures": 0}) as cluster, Client(cluster) as client:
        (tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir(tmp_path / "elsewhere")
        pd.read_csv(table("a.csv", cell_id=range(500)))[["cell_id", "cell_type"]].to_csv("types.csv", index=False)
        run = {"scheduler": cluster.scheduler_address, "read_options": {"cell_types": "types.csv"}, **NUMBERS}
        assert hs.batch.run("a.csv", "out", **run)["n_cells"].sum() == 1000
        client.run(sabotage)
        with pytest.raises(hs.InputError, match=r"a\.csv has died"):
            hs.batch.run("a.csv", "again", **run)
    assert not Path("again").exists()


def test_a_patient_in_two_joined_results_is_one_patient(cohort):
    second = cohort.copy()
    second.obsm["spatial"] = second.obsm["spatial"] + 1
    joined = join([cohort, hs.tl.predict(second, cohort, copy=True)])
    assert hs.get.composition(joined)["sample"].nunique() == 24
    assert len(hs.tl.stratify(joined, patient_key="sample")) == 12
