"""Accuracy on annotated tissues, with ablations of both presets: `python -m benchmarks.accuracy`."""

import pandas as pd
from helpers import DATA, real, wrong
from joblib import Parallel, delayed

import hrchy_sc as hs

from .measure import show

TRUTH = {"CN": "truth_fine", "TC": "truth_coarse"}
SEEDS = 3
ABLATIONS = {
    "default": [
        {},
        {"warm_start": False},
        {"steps": 1, "learning_rate": 0},
        {"message_passing": False},
        {"tree_search": False},
        {"inputs": "neighbors"},
        {"objective": "mincut"},
        {"alpha_start": 1, "alpha_end": 1},
    ],
    "paper": [
        {},
        {"tree_search": False},
        {"tree_search": False, "pruning": False},
        {"tree_search": False, "balance": 0},
        {"alpha_end": 0.9},
        {"dropnode": 0, "consistency": 0},
        {"inputs": "own"},
    ],
}


def score(cases, preset, settings, seed):
    """Fit one sample, and score the levels that are annotated."""
    case = cases.iloc[0]
    adata, options = real(case["tissue"], case["sample"]), {"preset": preset, "settings": settings, "rng": seed}
    if "cell_type" not in adata.obs:
        adata.obsm["fractions"], options["proportions_key"] = adata.obs.filter(like="frac_"), "fractions"
    hs.tl.hierarchy(adata, n_cn=case["n_cn"], n_tc=case["n_tc"], show_progress_bar=False, **options)
    scores = hs.tl.evaluate(adata, truth={level: TRUTH[level] for level in cases["level"]})
    return cases.merge(scores.drop(columns="sample")).assign(one_tc=adata.obs["TC"].nunique() == 1)


def by_tissue(preset, settings, seeds):
    samples = [cases for _, cases in pd.read_csv(DATA / "cases.csv").groupby(["tissue", "sample"])]
    runs = Parallel(2)(delayed(score)(cases, preset, settings, seed) for cases in samples for seed in range(seeds))
    return pd.concat(runs).groupby(["level", "tissue"]).mean(numeric_only=True)


def pair(table, prefix=""):
    f1 = table[f"{prefix}f1" if prefix else "macro_f1"]
    return table[f"{prefix}ami"].map("{:.3f}".format) + " / " + f1.map("{:.3f}".format)


def large_tissue_errors(settings):
    """The share of wrong CNs in a planted tissue, most of which lies outside the training set."""
    adata = hs.datasets.simulate(n_cells=400_000, n_cn=8, rng=3)
    hs.tl.hierarchy(adata, n_cn=8, n_tc=2, settings=settings, show_progress_bar=False)
    return wrong(adata, "CN").mean()


def with_means(table):
    means = table.groupby("level").mean().assign(tissue="**mean**").set_index("tissue", append=True)
    return pd.concat([table, means]).sort_index(level=0, sort_remaining=False, kind="stable")


if __name__ == "__main__":
    default, paper = (with_means(by_tissue(preset, {}, SEEDS)) for preset in ABLATIONS)
    columns = {"Default": pair(default), "Paper preset": pair(paper)}
    columns |= {"Authors' package": pair(default, "authors_"), "k-means": pair(default, "kmeans_")}
    show("AMI / macro-F1", pd.DataFrame(columns))
    print("Share of runs with one TC:", default["one_tc"].mean(), paper["one_tc"].mean())
    for preset, changes in ABLATIONS.items():
        rows = {f"`{change}`": pair(by_tissue(preset, change, 1).groupby("level").mean()) for change in changes}
        show(f"Ablation of the {preset} preset, one seed", pd.DataFrame(rows).T.rename_axis("`settings=`"))
    errors = Parallel(2)(map(delayed(large_tissue_errors), [{}, {"message_passing": False}]))
    print("\nWrong CNs among 400,000 planted cells, with and without message passing: {:.1%}, {:.1%}".format(*errors))
