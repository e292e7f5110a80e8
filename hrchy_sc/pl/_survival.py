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
    ax = panel(ax, 4.2 + inches(colors), 3.3 + 0.16 * len(colors))
    last_time = patients["time"].max() or 1
    x_limit = 1.03 * last_time
    ax.set(xlim=(0, x_limit), ylim=(0, 1.03), xlabel=stored["time_key"], ylabel="Survival")
    ax.locator_params(axis="x", nbins=6)
    ticks = [tick for tick in ax.get_xticks() if 0 <= tick <= x_limit]

    _write_below(ax, "At risk", 0, 0, dx=-14, ha="right", weight="bold")
    for row, (name, color) in enumerate(colors.items(), 1):
        of_group = patients[patients["group"] == name]
        time = of_group["time"].to_numpy(float)
        event = of_group["event"].to_numpy(float)
        _draw_curve(ax, time, event, name, color)
        _write_below(ax, short(name), 0, row, dx=-14, ha="right", color=color)
        for tick in ticks:
            n_at_risk = (time >= tick).sum()
            _write_below(ax, str(n_at_risk), tick, row, ha="center", color=color)

    test = tests.loc[model]
    title = f"{short(model)}\nlog-rank {significance('p', test['logrank_p'])}"
    if len(tests) > 1:
        title += f", {significance('FDR', test['logrank_fdr'])}; Cox {significance('FDR', test['fdr'])}"
    ax.set_title(title)
    return finish(ax)


def _draw_curve(ax: Axes, time: np.ndarray, event: np.ndarray, name: str, color: str) -> None:
    """Draw one group's Kaplan-Meier curve, its band and its censored patients."""
    with np.errstate(all="ignore"):
        curve = SurvfuncRight(time, event)
    step_starts = np.append(0, curve.surv_times)
    step_edges = np.append(step_starts, time.max())
    probability = _step_heights(curve.surv_prob)
    ax.step(step_edges, probability, where="post", color=color, label=name)

    low, high = _band(curve)
    ax.fill_between(
        step_edges, _step_heights(low), _step_heights(high), step="post", color=color, alpha=0.15, linewidth=0
    )

    censored = time[event == 0]
    step_of_censored = np.searchsorted(step_starts, censored, side="right") - 1
    ax.plot(censored, probability[step_of_censored], "|", color=color, markersize=5)


def _step_heights(at_events: np.ndarray) -> np.ndarray:
    """Start at 1, and repeat the last value so that its step lasts until the end of follow-up."""
    heights = np.append(1, at_events)
    return np.append(heights, heights[-1])


def _write_below(ax: Axes, text: str, x: float, row: int, dx: float = 0, **style: Any) -> None:
    """Write an entry of the table of numbers at risk."""
    ax.annotate(
        text,
        xy=(x, 0),
        xytext=(dx, -42 - row * _LINE),
        xycoords=ax.get_xaxis_transform(),
        textcoords="offset points",
        annotation_clip=False,
        fontsize=FONT,
        **style,
    )


def _band(curve: SurvfuncRight) -> tuple[np.ndarray, np.ndarray]:
    """Return the pointwise limits from Greenwood's errors on the log-log scale, which stay between 0 and 1."""
    survival = curve.surv_prob
    with np.errstate(all="ignore"):
        factor = np.exp(1.96 * curve.surv_prob_se / np.abs(survival * np.log(survival)))
    factor = np.where(np.isfinite(factor), factor, 1)
    return survival**factor, survival ** (1 / factor)
