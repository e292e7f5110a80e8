"""`pl.markers`."""

from typing import Literal

import pandas as pd
from matplotlib.axes import Axes

from hrchy_sc._input.container import Data, table_of
from hrchy_sc._input.options import one_of, whole_number
from hrchy_sc._messages import InputError
from hrchy_sc._result.markers import top_markers
from hrchy_sc.tl import markers as find_markers

from ._dots import dot_plot


def markers(
    adata: Data | pd.DataFrame,
    *,
    level: str = "CN",
    against: Literal["rest", "siblings"] = "rest",
    n_genes: int = 3,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each structure's best markers, with the structures grouped by parent.

    A dot's area is the share of the cells that have the gene, and its colour the score. A ring marks an FDR below 5%.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy`, or a table from :func:`~hrchy_sc.tl.markers`. A table that is
        stored in `uns` is used, and otherwise one is computed.
    level
        The level's column in `obs`.
    against
        Compare with all other cells, or with the others in the structure's parent.
    n_genes
        Markers for each structure.
    table_key
        The table of a SpatialData.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_cells=3000, n_genes=60)
    >>> hs.tl.hierarchy(adata, use_rep="X", n_cn=6, n_tc=2)
    >>> ax = hs.pl.markers(adata, against="siblings")
    """
    one_of(against, ("rest", "siblings"), "against")
    table = adata if isinstance(adata, pd.DataFrame) else table_of(adata, table_key).uns.get(f"{level}_markers")
    if table is None:
        table = find_markers(adata, level=level, table_key=table_key, copy=True)
    best = top_markers(table, whole_number(n_genes, "n_genes"), against)
    if best.empty:
        raise InputError(f"No structure has markers against its {against}.")
    table = table[table["against"] == against].set_index(["structure", "gene"])
    table = table.assign(change=table["score"], significant=table["fdr"] < 0.05)
    genes = pd.Index(list(best["gene"].unique()))
    return dot_plot(table, genes, "Difference (SD)", ax)
