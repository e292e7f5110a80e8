"""The three ways in which annotated tissues are fitted and scored."""

import logging

import numpy as np
import pandas as pd
from anndata import AnnData
from helpers import DATA, ari
from joblib import Parallel, delayed
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_mutual_info_score, normalized_mutual_info_score

import hrchy_sc as hs
from hrchy_sc._model import constants
from hrchy_sc._stats.scores import macro_f1

TRUTH = {"CN": "truth_fine", "TC": "truth_coarse"}
SET_ASIDE = ["melanoma", "mpfc"]
"""Tissues that played no part in choosing the model or its constants."""


def fitted(cells, **options):
    adata = AnnData(obs=cells.set_axis(np.arange(len(cells)).astype(str)))
    adata.obsm["spatial"] = cells[["x", "y"]].to_numpy(float)
    if "cell_type" not in cells:
        adata.obsm["fractions"], options["proportions_key"] = adata.obs.filter(like="frac_"), "fractions"
    hs.tl.hierarchy(adata, library_key="sample", show_progress_bar=False, **options)
    return adata


def scores(adata, levels):
    """Score all cells together, whatever their samples."""
    rows = {}
    for level in levels:
        known = adata.obs[adata.obs[TRUTH[level]].notna()]
        truth, labels = pd.factorize(known[TRUTH[level]])[0], pd.factorize(known[level])[0]
        rows[level] = adjusted_mutual_info_score(truth, labels), macro_f1(truth, labels), adata.obs[level].nunique()
    return pd.DataFrame.from_dict(rows, orient="index", columns=["ami", "macro_f1", "found"])


def sample_of(cases):
    cells = pd.read_csv(DATA / "tissues" / f"{cases['tissue'].iloc[0]}.csv.gz")
    return cells[cells["sample"] == cases["sample"].iloc[0]]


def section(cases, **options):
    """One sample, with its numbers."""
    numbers = cases[["n_cn", "n_tc"]].iloc[0].to_dict()
    return scores(fitted(sample_of(cases), **numbers, **options), cases["level"])


def bare(cases, repeat=True, **options):
    """One sample without numbers. `repeat` is the ARI with a fit of the sample turned, less 5% of its cells."""
    cells = sample_of(cases)
    first = fitted(cells, **options)
    table = scores(first, cases["level"])
    if repeat:
        kept = np.random.default_rng(0).random(len(cells)) > 0.05
        turned = cells.assign(x=0.8 * cells["x"] - 0.6 * cells["y"], y=0.6 * cells["x"] + 0.8 * cells["y"])
        second = fitted(turned[kept], **options)
        table["repeat"] = [ari(first.obs[level][kept], second.obs[level]) for level in table.index]
    return table


def cohort(cases, **options):
    """All samples in one fit, with a tenth of the types hidden."""
    case = cases.iloc[0]
    cells = pd.read_csv(DATA / case["file"])
    if pd.notna(case["lineage"]):
        cells["truth_coarse"] = cells.groupby("sample", group_keys=False)[["x", "y", "cell_type"]].apply(
            lineage_mask, case["lineage"]
        )
    hidden = np.random.default_rng(0).random(len(cells)) < 0.1
    shown = cells.assign(cell_type=cells["cell_type"].mask(hidden)) if "cell_type" in cells else cells
    adata = fitted(shown, n_cn=case["n_cn"], n_tc=case["n_tc"], **options)
    table = scores(adata, [level for level, truth in TRUTH.items() if truth in cells])
    table.loc["CN", "identity"] = normalized_mutual_info_score(cells["sample"], adata.obs["CN"])
    if "cell_type" in cells:
        table.loc["CN", "nats"] = hidden_nats(cells.assign(CN=adata.obs["CN"].to_numpy()), hidden)
    return table


def lineage_mask(cells, lineage):
    """Whether most of a cell and its ten nearest are of this lineage."""
    xy = cells[["x", "y"]].to_numpy(float)
    nearest = KDTree(xy).query(xy, range(1, min(11, len(xy)) + 1))[1]
    return pd.Series(cells["cell_type"].str.contains(lineage).to_numpy()[nearest].mean(axis=1) > 0.5, cells.index)


def hidden_nats(cells, hidden):
    """What the CNs tell about the hidden types, beyond what the samples tell."""
    sample, cn, kind = (pd.factorize(cells[key])[0] for key in ("sample", "CN", "cell_type"))
    seen = np.zeros((sample.max() + 1, cn.max() + 1, kind.max() + 1))
    np.add.at(seen, (sample[~hidden], cn[~hidden], kind[~hidden]), 1)
    by_sample = seen.sum(axis=1, keepdims=True) + 0.5
    by_sample /= by_sample.sum(axis=2, keepdims=True)
    by_cn = (seen + 20 * by_sample) / (seen.sum(axis=2, keepdims=True) + 20)
    return np.log(by_cn / by_sample)[sample[hidden], cn[hidden], kind[hidden]].mean()


def _run(function, cases, changed, options):
    logging.disable(logging.WARNING)
    usual = {name: getattr(constants, name) for name in changed}
    vars(constants).update(changed)
    try:
        return function(cases, **options).rename_axis("level").assign(tissue=cases["tissue"].iloc[0])
    finally:
        vars(constants).update(usual)


def measure(suite, changed=None, **options):
    """A row for each level and tissue, with the best peer. `changed` has other values for the model's constants."""
    if suite == "cohorts":
        function, groups = cohort, pd.read_csv(DATA / "cohort_cases.csv").groupby("tissue")
    else:
        function = section if suite == "sections" else bare
        groups = pd.read_csv(DATA / "cases.csv").groupby(["tissue", "sample"])
    runs = Parallel(2)(delayed(_run)(function, cases, changed or {}, options) for _, cases in groups)
    table = pd.concat(runs).groupby(["level", "tissue"]).mean()
    peers = pd.read_csv(DATA / "baselines.csv").query("suite == @suite").set_index(["level", "tissue"])
    return table.join(peers[["peer_ami", "released_ami"]].dropna(axis=1, how="all"))
