"""`pl.tree`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from hrchy_sc._input.container import Data
from hrchy_sc._result.markers import marker_names
from hrchy_sc._result.result import Result
from hrchy_sc._result.support import stored_support, verdicts, with_support
from hrchy_sc._stats.enrichment import totals
from hrchy_sc.get import tree as get_tree

from ._canvas import FONT, Key, add_keys, finish, inches, short, side_by_side, stacked_bars
from ._types import GREY, type_colors

_MOST_TYPES = 30
_MARKERS = 5
_FIRM = 0.75


def tree(adata: Data, *, key: str | None = None, table_key: str | None = None) -> Figure:
    """Draw the tree of structures, with each one's size, and its cell types or else its best markers.

    After :func:`~hrchy_sc.tl.support`, each structure has its support beside it, and hangs on a dotted branch if fewer
    than three quarters of the fits gave it that parent.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy`.
    key
        The result in `uns`, if there are several.
    table_key
        The table of a SpatialData.

    Returns
    -------
    The figure.

    Examples
    --------
    >>> adata = hs.datasets.simulate()
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> figure = hs.pl.tree(adata)
    """
    result = Result.find(adata, table_key, key=key)
    nodes = get_tree(adata, key=key, table_key=table_key)
    depth = nodes["level"].map(result.levels[::-1].index).to_numpy()

    def descend(parent: str, level: int, parent_row: int) -> None:
        for node in nodes.index[(nodes["parent"] == parent) & (depth == level)]:
            rows.append((node, parent_row))
            descend(nodes["structure"][node], level + 1, len(rows) - 1)

    rows: list[tuple[int, int]] = []
    descend("", 0, -1)
    order = [node for node, _ in rows]
    support = stored_support(result)
    nodes = with_support(nodes, support)
    nodes["label"] = nodes["structure"].map(short)
    heading = ""
    if support is not None:
        nodes["label"] += nodes["support"].map("  ({:.2f})".format)
        heading = "\n".join([*(f"{short(level)}s: {text}" for level, text in verdicts(support).items()), "(support)"])
    widths = [max(0.25 * len(result.levels) + inches(nodes["label"]) + 0.4, 2.2 * bool(heading)), 1.5, 3.5]
    figure, (branches, sizes, makeup) = side_by_side(widths, 0, 0.24 * len(rows) + 0.9)
    for row, (node, parent_row) in enumerate(rows):
        x = 0.25 * depth[node]
        if parent_row >= 0:
            style = ":" if nodes["parent_support"][node] < _FIRM else "-"
            branches.plot([x - 0.25, x - 0.25], [parent_row, row], color="grey", linewidth=0.8, zorder=1)
            branches.plot([x - 0.25, x], [row, row], color="grey", linewidth=0.8, linestyle=style, zorder=1)
        branches.scatter(x, row, s=60, color=nodes["color"][node], zorder=2)
        branches.text(x + 0.12, row, nodes["label"][node], va="center", fontsize=FONT)
    branches.set(xlim=(-0.1, widths[0] - 0.1))
    branches.set_axis_off()
    branches.set_title(heading, loc="left", fontsize=FONT)

    bars = sizes.barh(range(len(rows)), nodes["fraction"][order], color=nodes["color"][order])
    sizes.bar_label(bars, [f"{share:.1%}" for share in nodes["fraction"][order]], padding=2, fontsize=FONT - 1)
    sizes.set(xlabel="Share of the tissue", xlim=(0, 1.4 * nodes["fraction"].max()), xticks=[])
    sizes.spines["bottom"].set_visible(False)

    for ax in figure.axes:
        ax.set(ylim=(len(rows) - 0.4, -0.6), yticks=[])
    if result.types_key:
        add_keys(figure, [_draw_types(makeup, result, order)])
    else:
        _draw_markers(makeup, result, nodes.loc[order])
    return finish(figure)


def _draw_types(ax: Axes, result: Result, order: list[int]) -> Key:
    types = result.cell_types()
    matrix = types.in_order(types.shown)
    counts = np.vstack([totals(matrix, result.labels(level).codes) for level in reversed(result.levels)])[order]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)
    colors = type_colors(result, types)
    named = np.sort(np.argsort(-shares.max(axis=0))[:_MOST_TYPES])
    entries = [*colors.iloc[named].items(), *[("other types", GREY)] * (len(named) < len(colors))]
    parts = np.column_stack([shares[:, named], shares.sum(axis=1) - shares[:, named].sum(axis=1)])
    stacked_bars(ax, parts[:, : len(entries)], [color for _, color in entries])
    ax.set(xlabel="Cell types", xlim=(0, 1))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return Key.of("Cell type", entries)


def _draw_markers(ax: Axes, result: Result, nodes: pd.DataFrame) -> None:
    names = marker_names(result, _MARKERS)
    for row, node in enumerate(zip(nodes["level"], nodes["structure"], strict=True)):
        ax.text(0, row, short(", ".join(names.get(node, []))), va="center", fontsize=FONT, style="italic")
    ax.set(xlabel="Best markers" if names else "", xticks=[])
    ax.spines[:].set_visible(False)
