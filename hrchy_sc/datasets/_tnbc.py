"""`datasets.tnbc`."""

import pandas as pd
from anndata import AnnData

from hrchy_sc._input.build import UNIT
from hrchy_sc.io import read_cytocommunity

from ._download import fetch


def tnbc() -> AnnData:
    """Load 34 triple-negative breast cancers: MIBI-TOF, 176,774 cells (Keren et al., Cell 2018).

    Returns
    -------
    `obs` has `"sample"` (one image for each patient), `"cell_type"`, the study's `"patient_class"`
    (compartmentalized or mixed), and `"survival_days"` and `"event"` (1 for a death) from Patwa et al.,
    Communications Biology 2021. Coordinates are in pixels.

    Examples
    --------
    >>> adata = hs.datasets.tnbc()  # doctest: +SKIP
    """
    name_list, clinical_file = fetch("ImageNameList.txt", "clinical_data.csv")
    patients = name_list.read_text(encoding="utf-8").split()
    files = []
    for patient in patients:
        files += [f"{patient}_Coordinates.txt", f"{patient}_CellTypeLabel.txt", f"{patient}_GraphLabel.txt"]
    fetch(*files)
    adata = read_cytocommunity(name_list.parent, samples=patients)

    graph_label = adata.obs.pop("graph_label")
    adata.obs["patient_class"] = graph_label.cat.rename_categories({"0": "compartmentalized", "1": "mixed"})
    clinical = pd.read_csv(clinical_file, index_col="ID")
    clinical = clinical.rename(index=lambda number: f"patient{number}")
    clinical = clinical.reindex(adata.obs["sample"])
    adata.obs[["survival_days", "event"]] = clinical[["Survival_time", "Survival"]].to_numpy(float)
    adata.uns[UNIT] = "px"
    return adata
