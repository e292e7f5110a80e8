"""`get.pseudobulk`."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from hrchy_sc._input.cell_types import read_labels
from hrchy_sc._input.container import Data
from hrchy_sc._input.expression import Expression
from hrchy_sc._input.layout import ORIGIN
from hrchy_sc._input.options import whole_number
from hrchy_sc._messages import InputError, logger
from hrchy_sc._result.markers import expression_of
from hrchy_sc._result.patients import patients_in
from hrchy_sc._result.result import Result


def pseudobulk(
    adata: Data,
    *,
    level: str = "CN",
    by_cell_type: bool = False,
    layer: str | None = None,
    patient_key: str | None = None,
    min_cells: int = 10,
    table_key: str | None = None,
) -> AnnData:
    """Sum the counts of each patient in each structure, for PyDESeq2 or decoupler.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy` or :func:`~hrchy_sc.tl.align`.
    level
        The level's column in `obs`.
    by_cell_type
        Keep the cell types apart too. Cells without a type are left out.
    layer
        The layer with the raw counts, by default the fit's or `X`.
    patient_key
        As in :func:`~hrchy_sc.get.tree`. For patients that are seen in several conditions, name the samples' column.
    min_cells
        Leave out sums of fewer cells.
    table_key
        The table of a SpatialData.

    Returns
    -------
    An AnnData with whole numbers in a dense `X`. `obs` has `patient`, `structure`, `parent`, `cell_type` if asked for,
    `n_cells`, and the other columns that have one value for each patient. If `patient_key` names another column, one
    called "patient" becomes `obs_patient`.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_cells=2000, n_samples=3, n_genes=30)
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2, library_key="sample")
    >>> hs.get.pseudobulk(adata, level="TC").shape
    (6, 30)
    """
    result = Result.find(adata, table_key, level=level)
    result.require_shared()
    whole_number(min_cells, "min_cells", least=0)
    expression = expression_of(result, layer)
    if patient_key is None and result.param("library_key") is None:
        patients = result.samples()
    else:
        _, patients = patients_in(result, patient_key)
    cells = pd.DataFrame({"patient": patients, "structure": result.labels(level)})
    if by_cell_type:
        if result.cell_types().fractions:
            raise InputError("A spot's counts cannot be told apart by cell type. Leave `by_cell_type` out.")
        cells["cell_type"] = read_labels(result.adata, result.types_key)

    groups = cells.groupby(list(cells), observed=True)
    obs = groups.size().rename("n_cells").reset_index()
    group_of_cell = groups.ngroup().fillna(-1).to_numpy(int)
    sums = _sums(expression, group_of_cell, len(obs))

    parents = obs["structure"].astype(object).map(result.parents(level))
    obs.insert(2, "parent", pd.Categorical(parents))
    patient_of_row = obs["patient"].cat.codes.to_numpy()
    for name, values in _of_patients(result, patients).items():
        if name == "patient" and patient_key not in {None, "patient"}:
            name = "obs_patient"
        if name not in obs:
            obs[name] = values.array.take(patient_of_row)
    row_names = obs[list(cells)].astype(str).agg(" | ".join, axis=1)
    obs.index = pd.Index(row_names, dtype=object)

    kept = (obs["n_cells"] >= min_cells).to_numpy()
    if not kept.all():
        logger.info(f"{(~kept).sum():,} of {len(kept):,} sums have fewer than {min_cells} cells and are left out.")
    return AnnData(sums, obs, result.adata.var.copy())[kept].copy()


def _sums(expression: Expression, group: np.ndarray, n_groups: int) -> np.ndarray:
    """Return groups × genes of counts. Cells of group -1 are left out."""
    sums = np.zeros((n_groups, len(expression.genes)), np.int64)
    for rows, chunk in expression.chunks():
        are_counts = (chunk.data == np.abs(np.rint(chunk.data))).all()
        if expression.log_base or not are_counts:
            raise InputError(f"{expression.slot} does not hold raw counts. Pass `layer=` with the layer that does.")
        cells = np.flatnonzero(group[rows] >= 0)
        present, codes = np.unique(group[rows][cells], return_inverse=True)
        membership = sparse.csr_array((np.ones(len(cells), np.int64), (codes, cells)), (len(present), chunk.shape[0]))
        sums[present] += (membership @ chunk.astype(np.int64)).toarray()
    return sums


def _of_patients(result: Result, patients: pd.Categorical) -> pd.DataFrame:
    """Return a row for each patient, with the columns of `obs` that are the same for all of a patient's cells."""
    _, first_cells = np.unique(patients.codes, return_index=True)
    obs = result.adata.obs
    constant = []
    for name, values in obs.items():
        if name == result.key + ORIGIN:
            continue
        codes, _ = pd.factorize(values)
        if (codes == codes[first_cells][patients.codes]).all():
            constant.append(name)
    return obs[constant].iloc[first_cells]
