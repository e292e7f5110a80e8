"""A dot plot of structures, grouped by parent, against cell types or genes."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ._canvas import FONT, figure_of, finish, inches, label_ticks, panel, short
from ._groups import rows_by_parent

_FULL_DOT = 170  # square points, for the largest fraction


def dot_plot(table: pd.DataFrame, names: pd.Index, label: str, ax: Axes | None) -> Axes:
    """Draw the columns `fraction`, `change` and `significant` of a table that is indexed by structure and name."""
    table = table[table.index.get_level_values(1).isin(names)]
    parents = table["parent"].groupby(level=0, observed=True).first()
    structures = parents.index
    x = names.get_indexer(table.index.get_level_values(1))
    y = structures.get_indexer(table.index.get_level_values(0))

    width = 0.24 * len(names) + inches(structures) + inches(parents) + 2
    height = max(0.26 * len(structures), 1.6) + inches(names) + 0.8
    ax = panel(ax, width, height)
    largest_fraction = table["fraction"].max()
    area_scale = _FULL_DOT / largest_fraction
    color_limit = float(np.clip(table["change"].max(), 1, 3))
    dots = ax.scatter(
        x,
        y,
        s=table["fraction"] * area_scale,
        c=table["change"],
        cmap="RdBu_r",
        vmin=-color_limit,
        vmax=color_limit,
        edgecolors=np.where(table["significant"], "black", "lightgrey").tolist(),
        linewidths=0.5,
    )
    label_ticks(ax, "x", list(names), rotate=True)
    label_ticks(ax, "y", list(structures))
    ax.set(xlim=(-0.6, len(names) - 0.4), ylim=(len(structures) - 0.4, -0.6))
    _label_parents(ax, parents)
    colorbar = figure_of(ax).colorbar(dots, ax=ax, label=label, extend="both", aspect=15, pad=0.02)
    finish(colorbar.ax)
    _add_size_legend(ax, largest_fraction, area_scale)
    return finish(ax)


def _label_parents(ax: Axes, parents: pd.Series) -> None:
    transform = ax.get_yaxis_transform()
    for parent, rows in rows_by_parent(parents):
        if rows.min() > 0:
            ax.axhline(rows.min() - 0.5, color="grey", linewidth=0.6)
        ax.text(1.01, rows.mean(), short(parent), transform=transform, va="center", fontsize=FONT, weight="bold")


def _add_size_legend(ax: Axes, largest_fraction: float, area_scale: float) -> None:
    """Explain three sizes of dots, and the ring."""
    fractions = [fraction for fraction in (0.01, 0.05, 0.1, 0.25, 0.5, 1) if fraction <= largest_fraction]
    handles = []
    labels = []
    for fraction in fractions[-3:]:
        handles.append(ax.scatter([], [], s=fraction * area_scale, color="grey", linewidths=0))
        labels.append(f"{fraction:.0%}")
    handles.append(ax.scatter([], [], s=40, facecolors="none", edgecolors="black", linewidths=0.5))
    labels.append("FDR < 5%")
    ax.legend(
        handles,
        labels,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=4,
        frameon=False,
        fontsize=FONT,
        handletextpad=0.2,
        columnspacing=0.8,
    )
