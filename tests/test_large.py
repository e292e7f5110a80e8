"""What large tissues and cohorts rely on: threads, a bounded training set, and small files."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import squidpy as sq
import torch
from helpers import QUIET, assert_same, fit, small
from scipy.stats import false_discovery_control
from sklearn.metrics import silhouette_samples

import hrchy_sc as hs
from hrchy_sc._input.inputs import Inputs
from hrchy_sc._input.keys import Keys
from hrchy_sc._model import constants
from hrchy_sc._model.data.blocks import Blocks
from hrchy_sc._model.data.tiles import Survey, TrainingSet, choose_tiles
from hrchy_sc._model.networks.optimizer import Adam
from hrchy_sc._model.search.tree import _silhouettes
from hrchy_sc._stats.fdr import benjamini_hochberg


@pytest.mark.parametrize("n_samples", [1, 5])
def test_labels_do_not_depend_on_the_cores(n_samples, monkeypatch):
    before = torch.get_num_threads()
    results = []
    for cores in (1, 3):
        monkeypatch.setattr("hrchy_sc._geometry.threads.cpu_count", lambda cores=cores: cores)
        torch.set_num_threads(cores)
        try:
            adata = small(n_cells=45_000 // n_samples, n_samples=n_samples, variation=0.3, noise=0.5)
            results.append(fit(adata, library_key="sample", settings={"steps": 6}))
        finally:
            torch.set_num_threads(before)
    assert results[0].obs["CN"].equals(results[1].obs["CN"])
    np.testing.assert_allclose(results[0].obsm["CN_soft"], results[1].obsm["CN_soft"], atol=1e-5)


def test_the_training_set_is_bounded_for_5000_samples():
    adata = small(n_cells=300_000)
    adata.obs["image"] = np.argsort(np.argsort(adata.obsm["spatial"] @ [1e-3, 1])) // 60
    _, tissue = Inputs.read(adata, Keys(library_key="image")).learn()
    blocks = Blocks(tissue)
    (weights,) = choose_tiles([Survey.of(blocks)])
    training = TrainingSet.draw(blocks, weights)
    assert len(blocks.samples) == 5000
    assert 0.99 < len(training.tissue) / constants.TRAINING_CELLS < 1.02


def test_both_routes_build_the_same_graph(fitted):
    adata = small()
    hs.pp.build_graph(adata)
    assert_same(dict(adata.obsp), dict(fitted.obsp))


def test_a_run_stores_a_packed_graph_that_squidpy_reads(fitted, tmp_path):
    cells = fitted.obs[["cell_type"]].assign(x=fitted.obsm["spatial"][:, 0], y=fitted.obsm["spatial"][:, 1])
    cells.to_parquet(tmp_path / "cells.parquet", index=False)
    hs.batch.run(tmp_path / "cells.parquet", tmp_path / "out", n_cn=4, n_tc=2, support_runs=0, **QUIET)
    saved = ad.read_h5ad(tmp_path / "out" / "cells.h5ad")
    assert_same(dict(saved.obsp), {"spatial_connectivities": fitted.obsp["spatial_connectivities"]})
    options = {"cluster_key": "CN", "n_perms": 5, "seed": 0, "copy": True, "show_progress_bar": False}
    assert_same(sq.gr.nhood_enrichment(saved, **options).counts, sq.gr.nhood_enrichment(fitted, **options).counts)
    assert list(fit(saved).obs["CN"]) == list(fitted.obs["CN"])
    hs.pp.build_graph(saved)
    assert_same(dict(saved.obsp), dict(fitted.obsp))


def test_a_large_cohorts_maps_are_small_and_keep_their_panels_apart(tmp_path):
    adata = small(n_cells=200, n_samples=45)
    adata.obs["sample"] = adata.obs["sample"].cat.rename_categories({"sample1": "$x^$"})
    fit(adata, library_key="sample")
    for plot in (hs.pl.hierarchy, hs.pl.confidence):
        figure = plot(adata)
        figure.savefig(tmp_path / "map.pdf", dpi=300)
        assert (tmp_path / "map.pdf").stat().st_size < 45 * 5e6 / 300
        boxes = [artist.get_window_extent() for artist in (*figure.axes, *figure.legends)]
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
        assert figure.axes[0].get_title() == "$x^$"


# These stand in for library functions that are slow to import.


def test_adam_equals_torchs():
    inputs = torch.linspace(-1, 1, 12).reshape(4, 3)
    ours, theirs = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)
    theirs.load_state_dict(ours.state_dict())
    optimizer = Adam(ours, 0.1, betas=(0.7, 0.9), n_steps=4)
    reference = torch.optim.Adam(theirs.parameters(), betas=(0.7, 0.9))
    for step, rate in enumerate([0.1, 0.1, 0.1, 0.05]):
        optimizer.step(ours(inputs).square().sum(), step)
        reference.param_groups[0]["lr"] = rate
        reference.zero_grad()
        theirs(inputs).square().sum().backward()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_the_fdr_equals_scipys():
    p_values = pd.Series(np.random.default_rng(0).random(50).round(2) ** 3).mask(np.arange(50) % 7 == 0)
    adjusted = benjamini_hochberg(p_values)
    np.testing.assert_allclose(adjusted[p_values.notna()], false_discovery_control(p_values.dropna()))
    assert np.isnan(adjusted[p_values.isna()]).all()


def test_silhouettes_equal_scikit_learns():
    features, groups = np.random.default_rng(0).normal(size=(8, 5)), np.array([0, 0, 0, 1, 1, 2, 1, 0])
    np.testing.assert_allclose(_silhouettes(features, groups), silhouette_samples(features, groups, metric="cosine"))
