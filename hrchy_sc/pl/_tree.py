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
_LEAST_PARENT_SUPPORT = 0.75
_INDENT = 0.25  # inches for each level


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

    order, parent_rows = _depth_first(nodes, depth)

    support = stored_support(result)
    nodes = with_support(nodes, support)
    nodes["depth"] = depth
    nodes["label"] = nodes["structure"].map(short)
    heading = ""
    if support is not None:
        nodes["label"] += nodes["support"].map("  ({:.2f})".format)
        lines = [f"{short(level)}s: {text}" for level, text in verdicts(support).items()]
        heading = "\n".join([*lines, "(support)"])
    nodes = nodes.loc[order]

    tree_width = _INDENT * len(result.levels) + inches(nodes["label"]) + 0.4
    if heading:
        tree_width = max(tree_width, 2.2)
    figure, (tree_ax, size_ax, content_ax) = side_by_side([tree_width, 1.5, 3.5], 0, 0.24 * len(nodes) + 0.9)
    _draw_branches(tree_ax, nodes, parent_rows)
    tree_ax.set(xlim=(-0.1, tree_width - 0.1))
    tree_ax.set_axis_off()
    tree_ax.set_title(heading, loc="left", fontsize=FONT)
    _draw_sizes(size_ax, nodes)

    for ax in figure.axes:
        ax.set(ylim=(len(nodes) - 0.4, -0.6), yticks=[])
    if result.types_key:
        legend = _draw_types(content_ax, result, order)
        add_keys(figure, [legend])
    else:
        _draw_markers(content_ax, result, nodes)
    return finish(figure)


def _depth_first(nodes: pd.DataFrame, depth: np.ndarray) -> tuple[list[int], list[int]]:
    """Return the node in each row of the figure, and the row of its parent or -1."""
    order: list[int] = []
    parent_rows: list[int] = []

    def add_children(parent: str, parent_row: int, child_depth: int) -> None:
        is_child = (nodes["parent"] == parent) & (depth == child_depth)
        for node in nodes.index[is_child]:
            row = len(order)
            order.append(node)
            parent_rows.append(parent_row)
            add_children(nodes["structure"][node], row, child_depth + 1)

    add_children("", -1, 0)
    return order, parent_rows


def _draw_branches(ax: Axes, nodes: pd.DataFrame, parent_rows: list[int]) -> None:
    for row, node in enumerate(nodes.to_dict("records")):
        x = _INDENT * node["depth"]
        parent_row = parent_rows[row]
        if parent_row >= 0:
            parent_x = x - _INDENT
            style = ":" if node["parent_support"] < _LEAST_PARENT_SUPPORT else "-"
            ax.plot([parent_x, parent_x], [parent_row, row], color="grey", linewidth=0.8, zorder=1)
            ax.plot([parent_x, x], [row, row], color="grey", linewidth=0.8, linestyle=style, zorder=1)
        ax.scatter(x, row, s=60, color=node["color"], zorder=2)
        ax.text(x + 0.12, row, node["label"], va="center", fontsize=FONT)


def _draw_sizes(ax: Axes, nodes: pd.DataFrame) -> None:
    shares = nodes["fraction"]
    bars = ax.barh(range(len(nodes)), shares, color=nodes["color"])
    ax.bar_label(bars, [f"{share:.1%}" for share in shares], padding=2, fontsize=FONT - 1)
    ax.set(xlabel="Share of the tissue", xlim=(0, 1.4 * shares.max()), xticks=[])
    ax.spines["bottom"].set_visible(False)


def _draw_types(ax: Axes, result: Result, order: list[int]) -> Key:
    """Draw each structure's cell types as a stacked bar, and return the legend."""
    types = result.cell_types()
    matrix = types.in_order(types.shown)
    counts_by_level = [totals(matrix, result.labels(level).codes) for level in reversed(result.levels)]
    counts = np.vstack(counts_by_level)[order]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)

    colors = type_colors(result, types)
    largest_first = np.argsort(-shares.max(axis=0))
    named = np.sort(largest_first[:_MOST_TYPES])
    entries = list(colors.iloc[named].items())
    segments = shares[:, named]
    if len(named) < len(colors):
        entries.append(("other types", GREY))
        other_share = shares.sum(axis=1) - segments.sum(axis=1)
        segments = np.column_stack([segments, other_share])
    stacked_bars(ax, segments, [color for _, color in entries])
    ax.set(xlabel="Cell types", xlim=(0, 1))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return Key.of("Cell type", entries)


def _draw_markers(ax: Axes, result: Result, nodes: pd.DataFrame) -> None:
    names = marker_names(result, _MARKERS)
    for row, node in enumerate(zip(nodes["level"], nodes["structure"], strict=True)):
        text = ", ".join(names.get(node, []))
        ax.text(0, row, short(text), va="center", fontsize=FONT, style="italic")
    ax.set(xlabel="Best markers" if names else "", xticks=[])
    ax.spines[:].set_visible(False)
