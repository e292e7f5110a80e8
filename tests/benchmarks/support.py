"""How often `tl.support` calls the nesting real: `python -m benchmarks.support [TISSUES]`."""

import logging
import sys

import pandas as pd
from helpers import QUIET, fit
from joblib import Parallel, delayed
from planted import gradient, unrelated_niches

import hrchy_sc as hs

from .measure import show

NUMBERS = [(6, 2), (8, 2), (9, 3), (7, 2), (6, 2)]
SHAPES = ["patches", "layers", "rings", "follicles"]


def nested(kind, trial):
    logging.disable(logging.WARNING)
    (n_cn, n_tc), seed = NUMBERS[trial % len(NUMBERS)], 1000 + trial
    if kind == "Hierarchies":
        adata = hs.datasets.simulate(n_cn=n_cn, n_tc=n_tc, shape=SHAPES[trial % 4], rng=seed)
    else:
        adata = gradient(seed) if kind == "Gradients" else unrelated_niches(seed, n_cn)
    return hs.tl.support(fit(adata, n_cn=n_cn, n_tc=n_tc), **QUIET)["nested"].iloc[0]


if __name__ == "__main__":
    trials = range(int(sys.argv[1]) if sys.argv[1:] else 20)
    kinds = ["Hierarchies", "Unrelated niches", "Gradients"]
    calls = {kind: Parallel(2)(delayed(nested)(kind, trial) for trial in trials) for kind in kinds}
    show(f"Called nested, of {len(trials)}", pd.DataFrame(calls).sum().to_frame().T)
