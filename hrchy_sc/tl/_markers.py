"""`tl.markers`."""

import pandas as pd

from hrchy_sc._input.container import Data
from hrchy_sc._messages import InputError
from hrchy_sc._result.markers import expression_of, gene_sums, marker_table
from hrchy_sc._result.patients import patient_codes
from hrchy_sc._result.result import Result
from hrchy_sc._result.write import keep_table
from hrchy_sc._stats.markers import LEAST_CELLS


def markers(
    adata: Data,
    *,
    level: str = "CN",
    layer: str | None = None,
    patient_key: str | None = None,
    table_key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> pd.DataFrame:
    """Find the genes or proteins that mark each structure, against the rest and against its siblings.

    Counts are log-normalised first. With several patients, each gives one difference of means, and those get a paired
    t-test. One patient's cells get Welch's test, which describes that tissue alone. Where the structures were found
    from the same genes, either test is anticonservative: use it to rank.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy`, from cell types or from expression.
    level
        The level's column in `obs`.
    layer
        The layer with the values, by default the fit's or `X`.
    patient_key
        As in :func:`~hrchy_sc.get.tree`.
    table_key
        The table of a SpatialData.
    key_added
        The key in `uns` for the table, by default `"<level>_markers"`.
    copy
        Only return the table.

    Returns
    -------
    A row for each `structure`, `against` (`"rest"`, or `"siblings"` for the others in its parent) and `gene`, by
    falling `score`, which is the difference in standard deviations of the cells. Also `parent`, `log2_fold_change`,
    the `mean` and the `fraction` of cells with the gene, the same as `mean_other` and `fraction_other`, `p_value`,
    `fdr` (over the genes) and `n_patients`, who have ten cells on both sides. Also sets `uns[key_added]`.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_cells=3000, n_genes=60)
    >>> hs.tl.hierarchy(adata, use_rep="X", n_cn=6, n_tc=2)
    >>> len(hs.tl.markers(adata).query("against == 'rest'").groupby("structure", observed=True).head(3))
    18
    """
    result = Result.find(adata, table_key, level=level)
    result.require_shared()
    expression = expression_of(result, layer)
    sums = gene_sums(expression, result.labels(level), patient_codes(result, patient_key))
    table = marker_table(sums, result.parents(level), expression.genes, expression.kind)
    if table.empty:
        raise InputError(f"No patient has {LEAST_CELLS} cells both in a structure of {level!r} and outside it.")
    keep_table(result, key_added or f"{level}_markers", table, copy)
    return table
