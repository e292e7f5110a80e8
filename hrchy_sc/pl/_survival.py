"""`pl.survival`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from statsmodels.duration.survfunc import SurvfuncRight

from hrchy_sc._input.container import Data, table_of
from hrchy_sc._input.options import one_of
from hrchy_sc._result.write import stored_table

from ._canvas import FONT, finish, group_colors, inches, panel, short, significance
from ._forest import strongest_first

_LINE = 11  # points for a row of the numbers at risk


def survival(
    adata: Data,
    *,
    model: str | None = None,
    key: str = "survival",
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw Kaplan-Meier curves, with 95% bands, censored patients marked and the numbers at risk below.

    Parameters
    ----------
    adata
        An AnnData or a SpatialData after :func:`~hrchy_sc.tl.survival`.
    model
        The structure or feature to show after a screen, by default the strongest hit of its Cox models. The title then
        has the FDRs of the screen too.
    key
        The `key_added` of :func:`~hrchy_sc.tl.survival`.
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
    >>> clinical = pd.DataFrame({"months": range(1, 9), "died": 1}, index=adata.obs["sample"].cat.categories)
    >>> groups = hs.tl.stratify(adata)
    >>> table = hs.tl.survival(adata, time_key="months", event_key="died", groupby="patient_group", clinical=clinical)
    >>> ax = hs.pl.survival(adata)
    """
    stored = stored_table(table_of(adata, table_key), key, "survival")
    tests = stored["table"].drop_duplicates("model").set_index("model")
    model = model or strongest_first(tests).index[0]
    one_of(model, tests.index, "model")
    patients = stored["patients"][stored["patients"]["model"] == model]
    colors = group_colors(patients["group"].unique())
    drawn = panel(ax, 4.2 + inches(colors), 3.3 + 0.16 * len(colors))
    end = patients["time"].max() or 1
    drawn.set(xlim=(0, 1.03 * end), ylim=(0, 1.03), xlabel=stored["time_key"], ylabel="Survival")
    drawn.locator_params(axis="x", nbins=6)
    ticks = [tick for tick in drawn.get_xticks() if 0 <= tick <= 1.03 * end]

    def below(text: str, x: float, row: int, dx: float = 0, **style: Any) -> None:
        style |= {"xycoords": drawn.get_xaxis_transform(), "textcoords": "offset points", "annotation_clip": False}
        drawn.annotate(text, (x, 0), (dx, -42 - row * _LINE), fontsize=FONT, **style)

    below("At risk", 0, 0, dx=-14, ha="right", weight="bold")
    for row, (name, color) in enumerate(colors.items(), 1):
        time, event = patients.loc[patients["group"] == name, ["time", "event"]].to_numpy(float).T
        with np.errstate(all="ignore"):
            curve = SurvfuncRight(time, event)
        x, y = np.append(0, curve.surv_times), np.append(1, curve.surv_prob)
        drawn.step(np.append(x, time.max()), np.append(y, y[-1]), where="post", color=color, label=name)
        low, high = (np.append(1, bound) for bound in _band(curve))
        edges = np.append(x, time.max())
        band = np.append(low, low[-1]), np.append(high, high[-1])
        drawn.fill_between(edges, *band, step="post", color=color, alpha=0.15, linewidth=0)
        censored = time[event == 0]
        drawn.plot(censored, y[np.searchsorted(x, censored, side="right") - 1], "|", color=color, markersize=5)
        below(short(name), 0, row, dx=-14, ha="right", color=color)
        for tick in ticks:
            below(str((time >= tick).sum()), tick, row, ha="center", color=color)
    title = f"{short(model)}\nlog-rank {significance('p', tests['logrank_p'][model])}"
    if len(tests) > 1:
        title += f", {significance('FDR', tests['logrank_fdr'][model])}; Cox {significance('FDR', tests['fdr'][model])}"
    drawn.set_title(title)
    return finish(drawn)


def _band(curve: SurvfuncRight) -> tuple[np.ndarray, np.ndarray]:
    """Return the pointwise limits from Greenwood's errors on the log-log scale, which stay between 0 and 1."""
    survival = curve.surv_prob
    with np.errstate(all="ignore"):
        factor = np.exp(1.96 * curve.surv_prob_se / np.abs(survival * np.log(survival)))
    factor = np.where(np.isfinite(factor), factor, 1)
    return survival**factor, survival ** (1 / factor)
