"""`pl.composition`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from hrchy_sc._input.container import Data
from hrchy_sc._result.result import Result
from hrchy_sc._result.shares import wide
from hrchy_sc.get import composition as get_composition

from ._canvas import Key, add_key, finish, inches, label_ticks, panel, stacked_bars


def composition(
    adata: Data,
    *,
    level: str = "CN",
    patient_key: str | None = None,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a stacked bar of structures for each sample or patient, ordered by their share of the first TC.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy`.
    level
        The level's column in `obs`.
    patient_key
        A column of `obs` by which to pool samples.
    table_key
        The table of a SpatialData.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_cells=1000, n_samples=8, variation=0.4)
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2, library_key="sample")
    >>> ax = hs.pl.composition(adata)
    """
    result = Result.find(adata, table_key, level=level)
    result.require_shared()
    shares, top = (
        wide(get_composition(adata, level=name, patient_key=patient_key, table_key=table_key), "fraction")
        for name in (level, result.levels[-1])
    )
    shares = shares.iloc[np.argsort(-top.iloc[:, 0].to_numpy(), kind="stable")]
    drawn = panel(ax, 4.5 + inches(shares.index), max(0.15 * min(len(shares), 150), 1.5) + 0.7)
    stacked_bars(drawn, shares.to_numpy(), list(result.colors(level)))
    label_ticks(drawn, "y", list(shares.index))
    drawn.set(xlabel="Share of the tissue", xlim=(0, 1), ylim=(len(shares) - 0.4, -0.6))
    drawn.xaxis.set_major_formatter(PercentFormatter(1))
    add_key(drawn, Key.nested(result, [level]), own_figure=ax is None)
    return finish(drawn)
