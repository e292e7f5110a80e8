"""Fits with a guide: `python -m benchmarks.guide`."""

import logging

import numpy as np
import pandas as pd
from helpers import DATA, real
from sklearn.metrics import adjusted_mutual_info_score

from .measure import show
from .robustness import LINEAGES, SPLEENS, fitted
from .suites import cohort


def with_lineages(cases):
    """The cohort suite, guided by the lineage from which its mask was made."""
    types = pd.read_csv(DATA / cases["file"].iloc[0])["cell_type"].drop_duplicates()
    tumour = types.str.contains(cases["lineage"].iloc[0])
    return cohort(cases, guide={"tumour": list(types[tumour]), "rest": list(types[~tumour])}).loc["TC", "ami"]


def with_one_spleen(drawn, coarse):
    """The mean TC AMI of the two other spleens."""
    adata = real("spleen")
    if coarse:
        matches = [adata.obs["cell_type"].str.contains(pattern) for pattern in LINEAGES.values()]
        adata.obs["cell_type"] = np.select(matches, list(LINEAGES), "")
    adata.obs["drawn"] = adata.obs["truth_coarse"].where(adata.obs["sample"] == drawn)
    others = fitted(adata, guide="drawn").obs.dropna(subset="truth_coarse").query("sample != @drawn")
    return np.mean(
        [adjusted_mutual_info_score(part["truth_coarse"], part["TC"]) for _, part in others.groupby("sample")]
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    cases = pd.read_csv(DATA / "cohort_cases.csv").query("tissue in ['breast_imc', 'tnbc']")
    show("Lineages", pd.DataFrame({name: [with_lineages(case)] for name, case in cases.groupby("tissue")}))
    rows = {
        name: [with_one_spleen(drawn, coarse) for drawn in SPLEENS]
        for name, coarse in {"27 types": 0, "5 lineages": 1}.items()
    }
    show("One spleen drawn", pd.DataFrame(rows, pd.Index(SPLEENS, name="Drawn")))
