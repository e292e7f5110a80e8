import itertools
import os
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import hrchy_sc as hs
from hrchy_sc._stats.scores import macro_f1

DATA = Path(os.environ.get("HRCHY_SC_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
needs_data = pytest.mark.skipif(not DATA.exists(), reason="needs the public test data")

QUIET = {"show_progress_bar": False}
SIZES = [[40, 25], [20, 15]]


def small(**options):
    return hs.datasets.simulate(**{"n_cells": 1500, "sizes": SIZES, "shape": "layers", "noise": 0.1} | options)


def fit(adata, **options):
    numbers = {} if "levels" in options else {"n_cn": 4, "n_tc": 2}
    # Enough training of the paper's network for tests that are not about accuracy.
    steps = {"settings": {"steps": 40}} if options.get("preset") == "paper" else {}
    hs.tl.hierarchy(adata, **numbers | steps | QUIET | options)
    return adata


def ari(first, second):
    return adjusted_rand_score(np.asarray(first), np.asarray(second))


def f1(adata, level="CN"):
    return macro_f1(adata.obs[f"truth_{level}"].cat.codes.to_numpy(), adata.obs[level].cat.codes.to_numpy())


def f1_of(adata, truth, level="CN"):
    """F1 of the structure that overlaps one true class most."""
    inside = adata.obs[f"truth_{level}"] == truth
    found = adata.obs[level] == adata.obs[level][inside].mode()[0]
    return 2 * (inside & found).sum() / (inside.sum() + found.sum())


def wrong(adata, level):
    """Which cells are not of their structure's main true class."""
    truth = adata.obs[f"truth_{level}"]
    return truth != truth.groupby(adata.obs[level], observed=True).transform(lambda part: part.mode()[0])


def real(tissue, sample=None):
    cells = pd.read_csv(DATA / "tissues" / f"{tissue}.csv.gz")
    cells = cells if sample is None else cells[cells["sample"] == sample]
    cells.index = np.arange(len(cells)).astype(str)
    return AnnData(obs=cells.drop(columns=["x", "y"]), obsm={"spatial": cells[["x", "y"]].to_numpy()})


def labelled(cn, tc, xy=None, library_key=None, **obs):
    """A result with given labels, for the tools that only read labels."""
    n = len(cn)
    obs = pd.DataFrame({"CN": pd.Categorical(cn), "TC": pd.Categorical(tc), **obs}).set_axis(np.arange(n).astype(str))
    adata = AnnData(obs=obs, obsm={"spatial": np.random.default_rng(0).random((n, 2)) if xy is None else xy})
    tree = obs[["CN", "TC"]].drop_duplicates()
    params = {"spatial_key": "spatial", "cell_type_key": "cell_type", "library_key": library_key}
    colors = pd.DataFrame("#336699", index=tree.index, columns=tree.columns)
    adata.uns["hierarchy"] = {"format": 1, "tree": tree, "colors": colors, "params": params, "cell_types": []}
    return adata


def assert_same(first, second):
    if isinstance(first, pd.DataFrame):
        pd.testing.assert_frame_equal(
            first, second, check_dtype=False, check_categorical=False, check_index_type=False, check_column_type=False
        )
    elif sparse.issparse(first):
        assert (first != second).nnz == 0
    elif hasattr(first, "keys"):
        assert set(first.keys()) == set(second.keys())
        for key in first:
            assert_same(first[key], second[key])
    else:
        np.testing.assert_array_equal(np.asarray(first), np.asarray(second))


def slots(adata):
    return deepcopy({"obs": adata.obs, "obsm": dict(adata.obsm), "obsp": dict(adata.obsp), "uns": dict(adata.uns)})


@contextmanager
def refused(adata, match):
    """The call fails with this message and leaves the AnnData as it was."""
    before = slots(adata)
    with pytest.raises(hs.InputError, match=match):
        yield
    assert_same(before, slots(adata))


def assert_valid(adata, levels=("CN", "TC")):
    """Every promise about the stored slots."""
    for level in levels:
        labels, soft = adata.obs[level], adata.obsm[f"{level}_soft"]
        assert labels.notna().all()
        assert labels.value_counts().min() > 0
        assert [name.replace("∕", "/") for name in soft.columns] == list(labels.cat.categories)
        assert (soft.dtypes == np.float32).all()
        np.testing.assert_allclose(soft.sum(axis=1), 1, atol=1e-5)
        assert len(adata.uns[f"{level}_colors"]) == len(labels.cat.categories)
    np.testing.assert_array_equal(adata.obsm[f"{levels[0]}_soft"].to_numpy().argmax(1), adata.obs[levels[0]].cat.codes)
    for fine, coarse in itertools.pairwise(levels):
        assert (adata.obs.groupby(fine, observed=True)[coarse].nunique() == 1).all()
