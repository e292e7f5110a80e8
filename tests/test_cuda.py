"""Every way to a GPU, against the CPU. These skip without one."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import QUIET, ari, assert_valid, f1, fit, needs_data, real, small

import hrchy_sc as hs

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def drawn():
    adata = small(n_cells=3000, n_samples=2)
    adata.obs["drawn"] = adata.obs["truth_TC"].where(adata.obs["sample"] == "sample1")
    return adata


SAMPLES = {"library_key": "sample"}
CASES = {
    "types": (lambda: small(n_cells=4000), {}),
    "numbers chosen": (lambda: small(n_cells=4000), {"n_cn": None, "n_tc": None}),
    "three levels": (lambda: small(n_cells=4000), {"levels": {"CN": 4, "zone": 3, "TC": 2}}),
    "cohort": (lambda: small(n_samples=6, variation=0.5), SAMPLES),
    "each sample": (lambda: small(n_samples=2), SAMPLES | {"per_sample": True}),
    "spots": (lambda: small(cells_per_spot=10), {"proportions_key": "proportions"}),
    "expression": (lambda: small(n_cells=3000, n_genes=60), {"use_rep": "X"}),
    "guide": (drawn, SAMPLES | {"guide": "drawn"}),
    "large": (lambda: small(n_cells=[150_000, 40_000, 15, 1], n_samples=4), SAMPLES),
}


@pytest.mark.parametrize("case", CASES)
def test_a_fit_agrees_with_the_cpu(case):
    make, options = CASES[case]
    on_cpu = fit(make(), **options)
    on_gpu = fit(make(), device="cuda", **options)
    assert ari(on_gpu.obs["CN"], on_cpu.obs["CN"]) > 0.98
    assert ari(on_gpu.obs["TC"], on_cpu.obs["TC"]) > 0.98


@needs_data
@pytest.mark.parametrize("tissue", ["spleen", "intestine"])
def test_a_real_cohort_agrees_with_the_cpu(tissue):
    on_cpu = fit(real(tissue), n_cn=7, **SAMPLES)
    on_gpu = fit(real(tissue), n_cn=7, device="cuda", **SAMPLES)
    assert ari(on_gpu.obs["CN"], on_cpu.obs["CN"]) > 0.95


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_model_from_the_gpu_predicts_on_both(preset):
    adata = fit(small(n_cells=4000, sizes=[[1, 1], [1, 1]]), preset=preset, device="cuda", settings={})
    assert_valid(adata)
    assert f1(adata) > 0.85
    on_cpu = hs.tl.predict(adata, adata, copy=True)
    on_gpu = hs.tl.predict(adata, adata, device="cuda", copy=True)
    assert ari(on_cpu.obs["CN"], adata.obs["CN"]) > 0.99
    assert ari(on_gpu.obs["CN"], adata.obs["CN"]) > 0.99
    np.testing.assert_allclose(on_gpu.obs["CN_novelty"], on_cpu.obs["CN_novelty"], atol=0.02)


def test_two_fits_give_the_same_labels():
    first, second = (fit(small(n_cells=30_000), device="cuda") for _ in range(2))
    assert first.obs["CN"].equals(second.obs["CN"])


def test_support_agrees_with_the_cpu(cohort):
    on_cpu = hs.tl.support(cohort, n_runs=3, copy=True, **QUIET)
    on_gpu = hs.tl.support(cohort, n_runs=3, device="cuda", copy=True, **QUIET)
    pd.testing.assert_frame_equal(on_gpu, on_cpu, atol=0.05)


def test_select_k_agrees_with_the_cpu():
    options = {"n_cn": [3, 4], "n_tc": 2, "n_runs": 2, "copy": True, **QUIET}
    on_cpu = hs.tl.select_k(small(), **options)
    on_gpu = hs.tl.select_k(small(), device="cuda", **options)
    pd.testing.assert_frame_equal(on_gpu, on_cpu, atol=0.05)


def test_files_agree_with_the_cpu(tmp_path):
    files = [tmp_path / "a.h5ad", tmp_path / "b.h5ad"]
    for seed, path in enumerate(files):
        small(rng=seed).write_h5ad(path)
    on_cpu = hs.batch.run(files, tmp_path / "cpu", n_cn=4, n_tc=2, **QUIET)
    on_gpu = hs.batch.run(files, tmp_path / "gpu", n_cn=4, n_tc=2, device="cuda", **QUIET)
    pd.testing.assert_frame_equal(on_gpu, on_cpu, atol=0.01)
