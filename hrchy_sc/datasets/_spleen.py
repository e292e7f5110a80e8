"""`datasets.spleen`."""

from zipfile import ZipFile

import pandas as pd
from anndata import AnnData

from hrchy_sc._input.build import UNIT, from_table

from ._download import fetch

_COMPARTMENT = {"PALS": "lymphoid", "B-zone": "lymphoid", "marginal zone": "lymphoid", "red pulp": "red pulp"}


def spleen() -> AnnData:
    """Load three mouse spleens: CODEX, 245,280 cells, 27 types (Goltsev et al., Cell 2018).

    Returns
    -------
    `obs` has `"sample"`, `"cell_type"`, the study's four zones in `"truth_CN"`, and those grouped into red pulp and
    lymphoid tissue in `"truth_TC"`. Coordinates are in pixels.

    Examples
    --------
    >>> adata = hs.datasets.spleen()  # doctest: +SKIP
    """
    (path,) = fetch("CODEX_SpleenDataset.zip")
    tables = []
    with ZipFile(path) as archive:
        for sample in ("BALBc-1", "BALBc-2", "BALBc-3"):
            table = pd.read_csv(archive.open(f"CODEX_SpleenDataset/{sample}.csv"))
            tables.append(table.assign(sample=sample))
    cells = pd.concat(tables)
    zone = cells["Compartment"].where(cells["Compartment"].isin(_COMPARTMENT))
    obs = cells[["sample"]].assign(cell_type=cells["CellType"], truth_CN=zone, truth_TC=zone.map(_COMPARTMENT))
    adata = from_table(obs, cells[["x_coordinate", "y_coordinate"]].to_numpy(float))
    adata.uns[UNIT] = "px"
    return adata
