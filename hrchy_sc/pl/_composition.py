"""`pl.composition`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from hrchy_sc._input.container import Data
from hrchy_sc._result.cohort import Cohort
from hrchy_sc._result.result import Result
from hrchy_sc._result.shares import shares, wide
from hrchy_sc.get import composition as get_composition

from ._canvas import Key, add_key, axis_length, finish, inches, label_ticks, panel, stacked_bars


def composition(
    adata: Data,
    *,
    level: str = "CN",
    groupby: str | None = None,
    clinical: pd.DataFrame | None = None,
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
    groupby
        A column of conditions. Each gets one bar, the mean over its patients.
    clinical
        As in :func:`~hrchy_sc.tl.survival`, for `groupby`.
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

    def fractions_at(name: str) -> pd.DataFrame:
        table = get_composition(adata, level=name, patient_key=patient_key, table_key=table_key)
        return wide(table, "fraction")

    if groupby is None:
        bars = fractions_at(level)
        first_tc_share = fractions_at(result.levels[-1]).iloc[:, 0].to_numpy()
        bars = bars.iloc[np.argsort(-first_tc_share, kind="stable")]
    else:
        cohort, groups = Cohort.grouped(result, groupby, clinical, patient_key)
        by_patient = wide(shares(result, level, cohort.of_cells()), "fraction")
        by_group = by_patient.groupby(groups, observed=True)
        labels = [f"{name} ({n_patients})" for name, n_patients in by_group.size().items()]
        bars = by_group.mean().set_axis(labels)

    own_figure = ax is None
    width = 4.5 + inches(bars.index)
    height = max(axis_length(len(bars), 0.15), 1.5) + 0.7
    ax = panel(ax, width, height)
    stacked_bars(ax, bars.to_numpy(), list(result.colors(level)))
    label_ticks(ax, "y", list(bars.index))
    xlabel = "Mean share of a patient's tissue" if groupby else "Share of the tissue"
    ax.set(xlabel=xlabel, xlim=(0, 1), ylim=(len(bars) - 0.4, -0.6))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    add_key(ax, Key.nested(result, [level]), own_figure=own_figure)
    return finish(ax)
