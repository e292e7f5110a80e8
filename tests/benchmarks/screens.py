"""False discoveries in screens of the permuted IMC cohort: `python -m benchmarks.screens [TRIALS [KINDS]]`."""

import sys

import numpy as np
import pandas as pd
from helpers import DATA, QUIET
from joblib import Parallel, delayed

import hrchy_sc as hs
from hrchy_sc._result.cohort import Cohort
from hrchy_sc._result.features.collect import KINDS, collect
from hrchy_sc._result.result import Result
from hrchy_sc._stats.fdr import benjamini_hochberg
from hrchy_sc._stats.permutation import permutation_test
from hrchy_sc._stats.survival import permutation_p

from .measure import show

TRIALS = int(sys.argv[1]) if sys.argv[1:] else 100
CHOSEN = sys.argv[2:] or KINDS


def abundance_p(feature, clinical, n_tests):
    has = ~np.isnan(feature.values)
    group = clinical["group"].to_numpy(float)[has]
    if min(group.sum(), (1 - group).sum()) < 2:
        return np.nan
    return permutation_test(feature.stabilised()[has], group, np.empty((has.sum(), 0)), n_tests=n_tests).p_value


def survival_p(feature, clinical, n_tests):
    has = ~np.isnan(feature.values)
    time, event = clinical["os_months"].to_numpy(float)[has], clinical["event"].to_numpy(bool)[has]
    values = feature.values if feature.scale == "share" else feature.stabilised()
    return (
        permutation_p(time, event, values[has], pd.DataFrame(index=range(has.sum())), n_tests)
        if event.any()
        else np.nan
    )


def false_discoveries(test, features, clinical):
    kinds, rows = np.array([feature.kind for feature in features]), []
    for trial in range(TRIALS):
        shuffled = clinical.sample(frac=1, random_state=trial)
        p = np.array([test(feature, shuffled, len(features)) for feature in features])
        screens = {kind: p[kinds == kind] for kind in CHOSEN} | {"all": p}
        rows.append({name: (benjamini_hochberg(values) < 0.05).any() for name, values in screens.items()})
    return pd.DataFrame(rows).mean()


if __name__ == "__main__":
    imc = hs.io.read_cells(DATA / "cohorts" / "breast_imc.csv.gz")
    hs.tl.hierarchy(imc, n_cn=8, n_tc=2, library_key="sample", **QUIET)
    result = Result.find(imc, None)
    features = collect(result, CHOSEN, Cohort.read(result, [], None, None), None)
    clinical = pd.read_csv(DATA / "cohorts" / "breast_imc_clinical.csv").query("has_cells")
    clinical["group"] = np.arange(len(clinical)) < 18
    tests = {"18 against 82": abundance_p, "Survival": survival_p}
    rows = Parallel(2)(delayed(false_discoveries)(test, features, clinical) for test in tests.values())
    show(f"{len(features)} features", pd.DataFrame(rows, pd.Index(tests, name="Design")))
