"""One core beside all of them, on Linux: `python -m benchmarks.cores`."""

import os

import pandas as pd

from .measure import alone, show, warm_up
from .recipe import ROUNDS, TISSUES, fit

CORES = os.sched_getaffinity(0)


def fit_tissue(name):
    warm_up(["default"])
    make, n_cn = TISSUES[name]
    return fit(make(), n_cn)


def on_cores(cores, name):
    os.sched_setaffinity(0, cores)  # the new process inherits them
    return alone(fit_tissue, name)


def one_round(name):
    one_seconds, on_one = on_cores({min(CORES)}, name)
    all_seconds, on_all = on_cores(CORES, name)
    differing = (on_one != on_all).any(axis=1).sum()
    return {"One core, s": one_seconds, f"{len(CORES)} cores, s": all_seconds, "Labels that differ": differing}


if __name__ == "__main__":
    names = ["Spleen, 1,000,000 cells", "IMC, 858,000 cells in 300 images"]
    rows = {name: pd.DataFrame([one_round(name) for _ in range(ROUNDS)]).median() for name in names}
    show("Cores", pd.DataFrame(rows).T.rename_axis("Tissue"), 1)
