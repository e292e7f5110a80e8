"""A dot plot of structures, grouped by parent, against cell types or genes."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ._canvas import FONT, figure_of, finish, inches, label_ticks, panel, short

_FULL_DOT = 170  # square points, for the largest fraction


def dot_plot(table: pd.DataFrame, names: pd.Index, label: str, ax: Axes | None) -> Axes:
    """Draw the columns `fraction`, `change` and `significant` of a table that is indexed by structure and name."""
    table = table[table.index.get_level_values(1).isin(names)]
    parents = table["parent"].groupby(level=0, observed=True).first()
    structures = parents.index
    x = names.get_indexer(table.index.get_level_values(1))
    y = structures.get_indexer(table.index.get_level_values(0))

    width = 0.24 * len(names) + inches(structures) + inches(parents) + 2
    drawn = panel(ax, width, max(0.26 * len(structures), 1.6) + inches(names) + 0.8)
    scale = _FULL_DOT / table["fraction"].max()
    limit = float(np.clip(table["change"].max(), 1, 3))
    dots = drawn.scatter(
        x, y, s=table["fraction"] * scale, c=table["change"], cmap="RdBu_r", vmin=-limit, vmax=limit,
        edgecolors=np.where(table["significant"], "black", "lightgrey").tolist(), linewidths=0.5,
    )  # fmt: skip
    label_ticks(drawn, "x", list(names), rotate=True)
    label_ticks(drawn, "y", list(structures))
    drawn.set(xlim=(-0.6, len(names) - 0.4), ylim=(len(structures) - 0.4, -0.6))
    for parent, rows in pd.Series(range(len(parents))).groupby(parents.to_numpy()):
        if rows.min():
            drawn.axhline(rows.min() - 0.5, color="grey", linewidth=0.6)
        beside = drawn.get_yaxis_transform()
        drawn.text(1.01, rows.mean(), short(parent), transform=beside, va="center", fontsize=FONT, weight="bold")
    bar = figure_of(drawn).colorbar(dots, ax=drawn, label=label, extend="both", aspect=15, pad=0.02)
    finish(bar.ax)

    steps = [step for step in (0.01, 0.05, 0.1, 0.25, 0.5, 1) if step <= table["fraction"].max()][-3:]
    handles = [drawn.scatter([], [], s=step * scale, color="grey", linewidths=0) for step in steps]
    handles.append(drawn.scatter([], [], s=40, facecolors="none", edgecolors="black", linewidths=0.5))
    drawn.legend(
        handles, [*(f"{step:.0%}" for step in steps), "FDR < 5%"], loc="lower left", bbox_to_anchor=(0, 1), ncols=4,
        frameon=False, fontsize=FONT, handletextpad=0.2, columnspacing=0.8,
    )  # fmt: skip
    return finish(drawn)
