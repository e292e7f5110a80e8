"""Noisy and coarser types, prediction and planted tissues: `python -m benchmarks.robustness`."""

from itertools import product

import numpy as np
import pandas as pd
from helpers import f1, f1_of, real, wrong
from joblib import Parallel, delayed

import hrchy_sc as hs

from .measure import show
from .suites import TRUTH

SPLEENS = ["BALBc-1", "BALBc-2", "BALBc-3"]
SHAPES = ["patches", "layers", "rings", "follicles"]
# Model-labelled from the names of the types. The first pattern that matches counts.
LINEAGES = {"B": "B cells|plasma", "T": "T cells", "macrophage": "mphs", "dendritic": "DCs", "other": ""}


def fitted(adata, **options):
    hs.tl.hierarchy(adata, **{"n_cn": 7, "n_tc": 2, "library_key": "sample", "show_progress_bar": False} | options)
    return adata


def ami(adata):
    return hs.tl.evaluate(adata, truth=TRUTH, copy=True).set_index("level")["ami"]


def spleen(name, joint):
    runs = [fitted(real("spleen", name)) for _ in range(2)]
    rows = {"AMI": ami(runs[0])}

    types, rng = runs[0].obs["cell_type"].astype(str), np.random.default_rng(0)
    lineage = np.select([types.str.contains(pattern) for pattern in LINEAGES.values()], list(LINEAGES), "")
    variants = {
        "20% of the types replaced at random": types.mask(
            rng.random(len(types)) < 0.2, rng.choice(types.unique(), len(types))
        ),
        "the 9 commonest types and a rest": types.where(types.isin(types.value_counts().index[:9]), "rest"),
        "five lineages": lineage,
    }
    for label, changed in variants.items():
        runs[1].obs["cell_type"] = changed
        rows[f"AMI, {label}"] = ami(fitted(runs[1]))

    own = joint.obs["sample"] == name
    others = fitted(joint[~own].copy())
    rows["AMI, fitted on all three"] = ami(joint[own])
    rows["AMI, predicted from the other two"] = ami(hs.tl.predict(runs[0], others, copy=True))
    again = hs.tl.predict(others, others, copy=True).obs
    rows["Training labels that `predict` repeats"] = (again[list(TRUTH)] == others.obs[list(TRUTH)]).mean()
    return pd.DataFrame(rows).T


def planted(shape, seed):
    common = {"shape": shape, "rng": seed, "n_follicles": 2}
    uneven = {"sizes": [[55, 35], [9, 1]], **common}
    cells = fitted(hs.datasets.simulate(n_cells=50_000, **uneven), n_cn=4)
    spots = hs.datasets.simulate(n_cells=500, cells_per_spot=30, **uneven)
    fitted(spots, n_cn=4, proportions_key="proportions")
    deep = hs.datasets.simulate(n_cells=20_000, sizes=[[[5, 4], [4, 3]], [[3, 3], [2, 2]]], **common)
    fitted(deep, n_cn=None, n_tc=None, levels={"CN": 8, "level2": 4, "TC": 2})
    doubt = deep.obsm["CN_soft"].max(axis=1).rank(pct=True) <= 0.1
    return {
        "1% niche, 50,000 cells": f1_of(cells, "true CN 4"),
        "90/10 split, 50,000 cells": f1(cells, "TC"),
        "1% niche, 500 spots": f1_of(spots, "true CN 4"),
        "90/10 split, 500 spots": f1(spots, "TC"),
        "Worst of three levels, 20,000 cells": min(f1(deep, level) for level in ("CN", "level2", "TC")),
        "Errors in the least confident tenth": doubt[wrong(deep, "CN")].mean(),
    }


if __name__ == "__main__":
    joint = fitted(real("spleen"))
    each = Parallel(2)(delayed(spleen)(name, joint) for name in SPLEENS)
    table = pd.concat(each).groupby(level=0, sort=False).agg(lambda three: ", ".join(three.map("{:.3f}".format)))
    show("The three spleens", table.rename_axis("Measure"))
    tissues = pd.MultiIndex.from_tuples(product(SHAPES, range(10, 15)))
    scores = pd.DataFrame(Parallel(2)(delayed(planted)(*tissue) for tissue in tissues), index=tissues)
    table = scores.groupby(level=0, sort=False).agg(lambda five: f"{five.median():.2f} ({five.min():.2f})").T
    show("Planted tissues: the median of five, and the worst", table.rename_axis("Measure"))
