"""False discoveries and power, from permutations of the IMC cohort: `python -m benchmarks.calibration`."""

import numpy as np
import pandas as pd
from helpers import DATA
from joblib import Parallel, delayed
from scipy import stats

import hrchy_sc as hs
from hrchy_sc._stats.fdr import benjamini_hochberg
from hrchy_sc._stats.permutation import permutation_test
from hrchy_sc._stats.survival import cox, permutation_p

from .measure import show

TRIALS = 1000
DESIGNS = {"8 against 92": (8, 92), "18 against 82": (18, 82), "4 against 4": (4, 4), "12 pairs": (12, 12)}


def p_values(first, second, paired):
    """Those of `tl.differential_abundance` and of a t-test, for each column of shares."""
    first, second = np.arcsin(np.sqrt(first)), np.arcsin(np.sqrt(second))
    values = first - second if paired else np.vstack([first, second])
    term, none = (np.arange(len(values)) < len(first)).astype(float), np.empty((len(values), 0))
    ours = [permutation_test(column, term, none, paired).p_value for column in values.T]
    return np.array(ours), (stats.ttest_rel if paired else stats.ttest_ind)(first, second).pvalue


def abundance(shares, design):
    rng, (small, large), rows = np.random.default_rng(0), DESIGNS[design], []
    for trial in range(TRIALS):
        first, second = np.split(rng.permutation(shares)[: small + large], [small])
        null = [np.nanmin(benjamini_hochberg(p)) < 0.05 for p in p_values(first, second, "pairs" in design)]
        # One CN gains a tenth of the tissue in the first group.
        column = [trial % shares.shape[1]]
        found = [p[0] < 0.05 for p in p_values(0.9 * first[:, column] + 0.1, second[:, column], "pairs" in design)]
        rows.append([*null, *found])
    return pd.Series(np.mean(rows, axis=0), ["False discovery", "t-test", "Power", "Power of the t-test"])


def survival(shares, clinical, by_permutation):
    rng, found = np.random.default_rng(0), []
    time, event = clinical["os_months"].to_numpy(float), clinical["event"].to_numpy(bool)
    for _ in range(TRIALS if by_permutation else TRIALS // 10):
        if by_permutation:
            p = [permutation_p(time, event, share, clinical[[]]) for share in rng.permutation(shares).T]
        else:
            p = [cox(time, event, pd.DataFrame({"share": share}))["p_value"][0] for share in rng.permutation(shares).T]
        found.append(np.nanmin(benjamini_hochberg(p)) < 0.05)
    return np.mean(found)


if __name__ == "__main__":
    imc = hs.io.read_cells(DATA / "cohorts" / "breast_imc.csv.gz")
    # Without batches many CNs are absent from most patients, which is the hardest case for a test.
    hs.tl.hierarchy(imc, n_cn=25, n_tc=3, library_key="sample", batch_key=False, show_progress_bar=False)
    table = pd.crosstab(imc.obs["sample"], imc.obs["CN"], normalize="index")
    print(f"Shares that are zero: {(table == 0).mean(axis=None):.0%}")
    rows = Parallel(2)(delayed(abundance)(table.to_numpy(), design) for design in DESIGNS)
    show("Differential abundance", pd.DataFrame(rows, pd.Index(DESIGNS, name="Design")))
    clinical = pd.read_csv(DATA / "cohorts" / "breast_imc_clinical.csv").set_index("sample").loc[table.index]
    rates = Parallel(2)(delayed(survival)(table.to_numpy(), clinical, ours) for ours in (True, False))
    print("\nFalse discovery in the survival screen: {:.3f}; with Wald's test: {:.2f}".format(*rates))
