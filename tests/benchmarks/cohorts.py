"""The paper's analyses of patients, with one model and with separate fits: `python -m benchmarks.cohorts`."""

import time

import pandas as pd
from helpers import DATA, real

import hrchy_sc as hs

from .measure import show, warm_up


def analyse(adata, clinical, outcome, numbers, unified, groups):
    """Fit, align if `unified` has numbers, stratify, and test the groups and each CN for survival."""
    start = time.perf_counter()
    hs.tl.hierarchy(adata, **numbers, library_key="sample", per_sample=bool(unified), n_jobs=2, show_progress_bar=False)
    if unified:
        hs.tl.align(adata, **unified)
    hs.tl.enrichment(adata, per_sample=True)
    sizes = hs.tl.stratify(adata, **groups)["group"].value_counts()
    between = hs.tl.survival(adata, groupby="patient_group", clinical=clinical, **outcome).query("not covariate")
    screen = hs.tl.survival(adata, level="CN", clinical=clinical, **outcome).query("not covariate")
    best = screen.sort_values("p_value").iloc[0]
    row = {
        "Seconds": round(time.perf_counter() - start),
        "CNs, TCs": ", ".join(map(str, adata.obs[["CN", "TC"]].nunique())),
        "Groups": ", ".join(map(str, sizes)),
        "Log-rank p": between["logrank_p"].iloc[0],
        "Strongest CN": f"HR {best['hazard_ratio']:.2f} per SD, p = {best['p_value']:.3f}, FDR = {best['fdr']:.2f}",
    }
    if "truth_coarse" in adata.obs:
        scores = hs.tl.evaluate(adata, truth={"TC": "truth_coarse"}).set_index("level")
        row["TC macro-F1"] = scores.loc["TC", "macro_f1"]
    return row


if __name__ == "__main__":
    warm_up()
    patients, tnbc = pd.read_csv(DATA / "cohorts" / "tnbc_clinical.csv"), real("tnbc")
    tnbc = tnbc[tnbc.obs["sample"].isin(patients.query("patient_class == 'compartmentalized'")["sample"])]
    outcome = {"time_key": "survival_days", "event_key": "event"}  # two deaths allow no covariate
    rows = {
        ("TNBC", route): analyse(tnbc.copy(), patients, outcome, {"n_cn": 14, "n_tc": 2}, unified, {"level": "CN"})
        for route, unified in {"one model": None, "aligned": {"n_cn": 26, "n_tc": 2}}.items()
    }

    patients = pd.read_csv(DATA / "cohorts" / "breast_imc_clinical.csv")
    imc = hs.io.read_cells(DATA / "cohorts" / "breast_imc.csv.gz")
    outcome = {"time_key": "os_months", "event_key": "event", "covariates": ["age", "grade", "tumor_size"]}
    groups = {"level": "TC", "n_groups": 5, "by": "present"}
    rows["IMC", "one model"] = analyse(imc.copy(), patients, outcome, {"n_cn": 20, "n_tc": 8}, None, groups)
    rows["IMC", "aligned"] = analyse(imc, patients, outcome, {"n_cn": 6, "n_tc": 2}, {"n_cn": 50, "n_tc": 30}, groups)
    show("Cohorts", pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(rows, names=["Cohort", "Route"])))
