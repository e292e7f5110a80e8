"""`pl.differential_abundance`."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from hrchy_sc._input.container import Data, table_of
from hrchy_sc._input.options import one_of
from hrchy_sc._result.patients import key_list
from hrchy_sc._result.write import stored_table
from hrchy_sc._stats.design import is_continuous

from ._canvas import finish, grid, group_colors, inches, label_ticks, significance, wrapped

_STRONGEST = 12


def differential_abundance(
    adata: Data,
    *,
    features: str | Sequence[str] | None = None,
    relative_to: Literal["parent", "tissue"] = "parent",
    key: str = "differential_abundance",
    table_key: str | None = None,
) -> Figure:
    """Draw each feature in each condition, with a dot for each patient and a line for each pair.

    A bar is the mean. A title has the smallest FDR of the feature's comparisons.

    Parameters
    ----------
    adata
        An AnnData or a SpatialData after :func:`~hrchy_sc.tl.differential_abundance`.
    features
        The features to draw. By default all structures after a test of shares, and otherwise the 12 strongest hits.
    relative_to
        Show structures below the top as shares of their parent, or of the tissue.
    key
        The `key_added` of :func:`~hrchy_sc.tl.differential_abundance`.
    table_key
        The table of a SpatialData.

    Returns
    -------
    The figure.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_cells=1000, n_samples=8, variation=0.4)
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2, library_key="sample")
    >>> adata.obs["arm"] = np.where(adata.obs["sample"].cat.codes < 4, "control", "treated")
    >>> table = hs.tl.differential_abundance(adata, condition_key="arm")
    >>> figure = hs.pl.differential_abundance(adata)
    """
    one_of(relative_to, ("parent", "tissue"), "relative_to")
    stored = stored_table(table_of(adata, table_key), key, "differential_abundance")
    table = _with_features(stored["table"])
    patient_values = _with_features(stored["patients"])
    tests = _tests_to_draw(table, features, relative_to)

    is_trend = is_continuous(patient_values["condition"])
    # A continuous condition gets a panel as wide as for three conditions.
    conditions = ["", "", ""] if is_trend else list(patient_values["condition"].cat.categories)
    label_length = inches(conditions)
    rotate = label_length * len(conditions) > 2.6
    condition_width = 0.5 if rotate else max(label_length, 0.5)
    width = max(condition_width * len(conditions) + 0.9, 1.9)
    height = 2.2 + label_length if rotate else 2.2
    n_columns = max(int(12 / width), 1)
    figure, axes = grid(len(tests), n_columns, width, height)

    for (name, test), ax in zip(tests.iterrows(), axes, strict=True):
        patients = patient_values[patient_values["feature"] == name].dropna(subset="value")
        if is_trend:
            ax.scatter(patients["condition"], patients["value"], s=10, color="black", linewidths=0)
            ax.set_xlabel(test["condition"])
        else:
            _draw_conditions(ax, patients, conditions, rotate)
        title = name
        if test["kind"] == "shares":
            title = test["structure"]
            denominator = test["parent"] if test["relative_to"] == "parent" else "the tissue"
            ax.set(ylabel=wrapped(f"Share of {denominator}", 24), ylim=(0, None))
            ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.set_title(f"{wrapped(title, 24)}\n{significance('FDR', test['fdr'])}")
    return finish(figure)


def _tests_to_draw(table: pd.DataFrame, features: str | Sequence[str] | None, relative_to: str) -> pd.DataFrame:
    """Return, for each feature that gets a panel, its comparison with the smallest p-value."""
    tests = table.sort_values("p_value").drop_duplicates("feature")
    tests = tests.sort_index().set_index("feature")
    if features is not None:
        names = key_list(features)
        for name in names:
            one_of(name, tests.index, "features")
        return tests.loc[names]
    if (tests["kind"] == "shares").all():
        is_top_level = tests["parent"] == ""
        return tests[(tests["relative_to"] == relative_to) | is_top_level]
    return tests.sort_values("p_value", kind="stable").head(_STRONGEST)


def _with_features(table: pd.DataFrame) -> pd.DataFrame:
    """Bring a table that was saved in format 1 or 2, which had only shares, up to date."""
    if "feature" in table:
        return table
    names = table[["level", "structure", "relative_to"]].astype(str).agg(" ".join, axis=1)
    return table.rename(columns={"share": "value"}).assign(feature=names, kind="shares")


def _draw_conditions(ax: Axes, patients: pd.DataFrame, conditions: list[str], rotate: bool) -> None:
    code = patients["condition"].cat.codes.to_numpy()
    values = patients["value"]
    x = code + np.random.default_rng(0).uniform(-0.18, 0.18, len(code))
    for rows in patients.groupby("patient", observed=True).indices.values():
        if len(rows) > 1:
            ax.plot(x[rows], values.iloc[rows], color="lightgrey", linewidth=0.6, zorder=1)
    colors = np.array(list(group_colors(conditions).values()))
    ax.scatter(x, values, s=10, c=colors[code], linewidths=0, zorder=2, clip_on=False)
    mean = values.groupby(code).mean()
    ax.hlines(mean, mean.index - 0.3, mean.index + 0.3, color="black", linewidth=1.2, zorder=3)
    ax.set_xlim(-0.6, len(conditions) - 0.4)
    label_ticks(ax, "x", conditions, rotate)
