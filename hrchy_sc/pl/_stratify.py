"""`pl.stratify`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import dendrogram, ward

from hrchy_sc._input.container import Data, table_of
from hrchy_sc._result.write import stored_table

from ._canvas import Key, add_keys, axis_length, finish, group_colors, inches, label_ticks, side_by_side

# By the option `by` of `tl.stratify`.
_COLORBAR_LABELS = {"present": "Present", "fraction": "Share of the cells", "features": "Standard deviations"}


def stratify(adata: Data, *, key: str = "patient_group", table_key: str | None = None) -> Figure:
    """Draw the patients' structures or features as a heat map, with their Ward tree and their groups.

    Parameters
    ----------
    adata
        An AnnData or a SpatialData after :func:`~hrchy_sc.tl.stratify`.
    key
        The `key_added` of :func:`~hrchy_sc.tl.stratify`.
    table_key
        The table of a SpatialData.

    Returns
    -------
    The figure.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_cells=1000, n_samples=8, variation=0.4)
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2, library_key="sample")
    >>> groups = hs.tl.stratify(adata)
    >>> figure = hs.pl.stratify(adata)
    """
    stored = stored_table(table_of(adata, table_key), key, "stratify")
    patients = stored["table"]
    values = stored["values"]
    structures = list(stored["structures"])
    by = stored["by"]

    column_width = 0.25 if len(structures) < 30 else 0.14
    heatmap_width = max(axis_length(len(structures), column_width), 1.0)
    margin = inches(patients["patient"]) + 1.2
    height = max(axis_length(len(values), 0.14), 2) + inches(structures) + 0.3
    figure, (tree_ax, group_ax, heatmap_ax) = side_by_side([1.0, 0.15, heatmap_width], margin, height)
    order = _draw_dendrogram(tree_ax, values)

    colors = group_colors(patients["group"].cat.categories)
    palette = to_rgba_array(list(colors.values()))
    group_codes = patients["group"].cat.codes.to_numpy()[order]
    group_ax.imshow(palette[group_codes, None], aspect="auto", interpolation="nearest")

    color_scale: dict[str, Any] = {"cmap": "Blues", "vmin": 0}
    if by == "features":
        color_scale = {"cmap": "RdBu_r", "vmin": -3, "vmax": 3}
    image = heatmap_ax.imshow(values[order], aspect="auto", interpolation="nearest", **color_scale)
    for ax in (tree_ax, group_ax):
        ax.set_ylim(heatmap_ax.get_ylim())
        ax.set_axis_off()
    label_ticks(heatmap_ax, "x", structures, rotate=True)
    label_ticks(heatmap_ax, "y", list(patients["patient"].iloc[order]))
    heatmap_ax.yaxis.tick_right()

    ticks = [0, 1] if by == "present" else None
    shrink = min(1, 2 / height)
    figure.colorbar(image, ax=heatmap_ax, label=_COLORBAR_LABELS[by], ticks=ticks, shrink=shrink, anchor=(0, 1))
    group_sizes = patients["group"].value_counts()
    entries = [(f"{name} ({group_sizes[name]})", color) for name, color in colors.items()]
    add_keys(figure, [Key.of("Patients", entries)])
    return finish(figure)


def _draw_dendrogram(ax: Axes, values: np.ndarray) -> list[int]:
    """Draw the Ward tree of the rows, and return their order in it."""
    if len(values) <= 1:
        return [0]
    tree = dendrogram(ward(values), no_plot=True)
    x = -np.transpose(tree["dcoord"])
    # scipy puts the leaves at 5, 15, 25 and so on.
    y = np.transpose(tree["icoord"]) / 10 - 0.5
    ax.plot(x, y, color="black", linewidth=0.6)
    return tree["leaves"]
