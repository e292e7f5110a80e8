"""Choosing the numbers, by the bare call and by stability: `python -m benchmarks.choice [stability]`."""

import sys
import warnings

import numpy as np
import pandas as pd
from helpers import real
from joblib import Parallel, delayed

import hrchy_sc as hs

from .measure import seconds, show
from .robustness import SHAPES

QUIET = {"show_progress_bar": False}


def tissue(seed, most_cells):
    rng = np.random.default_rng(seed)
    n_tc = int(rng.integers(2, 5))
    n_cn, n_cells = int(rng.integers(max(4, n_tc + 1), 13)), int(rng.integers(most_cells // 3, most_cells))
    options = {"shape": SHAPES[seed % 4], "n_follicles": 2, "noise": rng.uniform(0.1, 0.35), "rng": seed}
    return hs.datasets.simulate(n_cells=n_cells, n_cn=n_cn, n_tc=n_tc, **options), n_cn, n_tc


def hits(n_cn, n_tc, chosen_cn, chosen_tc):
    return {
        "TCs right": n_tc == chosen_tc,
        "CNs right": n_cn == chosen_cn,
        "CNs within one": abs(n_cn - chosen_cn) <= 1,
    }


def bare(seed):
    adata, *planted = tissue(seed, 30_000)
    hs.tl.hierarchy(adata, **QUIET)
    row = hits(*planted, *adata.obs[["CN", "TC"]].nunique())
    adata.obs["cell_type"] = np.random.default_rng(seed).permutation(adata.obs["cell_type"])
    with warnings.catch_warnings(action="ignore", category=hs.HierarchyWarning):
        hs.tl.hierarchy(adata, **QUIET)
    return row | {"No structure once shuffled": adata.obs["CN"].nunique() == 1}


def stable(seed):
    adata, n_cn, n_tc = tissue(seed, 12_000)
    table = hs.tl.select_k(adata, n_cn=range(n_cn - 2, n_cn + 3), n_runs=3, **QUIET)
    best = {score: table.sort_values(["complete", score]).iloc[-1] for score in ("detail", "ari", "fmi")}
    return pd.DataFrame({score: hits(n_cn, n_tc, row["n_cn"], row["n_tc"]) for score, row in best.items()}).T


if __name__ == "__main__":
    show(
        "The bare call, 40 tissues", pd.DataFrame(Parallel(2)(map(delayed(bare), range(500, 540)))).mean().to_frame().T
    )
    if sys.argv[1:] != ["stability"]:
        sys.exit()
    visium = real("visium_breast")
    visium.obsm["fractions"] = visium.obs.filter(like="frac_")
    grid = {"n_cn": range(8, 13), "n_tc": range(2, 5), "n_runs": 10, "proportions_key": "fractions", "n_jobs": 2}
    print(f"\nThe Visium grid: {seconds(lambda: hs.tl.select_k(visium, **grid, **QUIET)):.0f} s")
    show("Its best pairs", visium.uns["stability"].head(3))
    scores = pd.concat(Parallel(2)(map(delayed(stable), range(600, 610)))).groupby(level=0, sort=False).mean()
    show("Stability, 10 tissues", scores.rename_axis("`score=`"), 2)
