"""`pl.stratify`."""

from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import dendrogram, ward

from hrchy_sc._input.container import Data, table_of
from hrchy_sc._result.write import stored_table

from ._canvas import Key, add_keys, axis_length, finish, group_colors, inches, label_ticks, side_by_side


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
    patients, values, structures = stored["table"], stored["values"], list(stored["structures"])
    widths = [1.0, 0.15, max(axis_length(len(structures), 0.25 if len(structures) < 30 else 0.14), 1.0)]
    height = max(axis_length(len(values), 0.14), 2) + inches(structures) + 0.3
    figure, (branches, strip, heat) = side_by_side(widths, inches(patients["patient"]) + 1.2, height)

    order = [0]
    if len(values) > 1:
        tree = dendrogram(ward(values), no_plot=True)
        order = tree["leaves"]
        # scipy puts the leaves at 5, 15, 25 and so on.
        branches.plot(
            -np.transpose(tree["dcoord"]), np.transpose(tree["icoord"]) / 10 - 0.5, color="black", linewidth=0.6
        )
    colors = group_colors(patients["group"].cat.categories)
    strip.imshow(
        to_rgba_array(list(colors.values()))[patients["group"].cat.codes.to_numpy()[order], None],
        aspect="auto",
        interpolation="nearest",
    )
    scale: dict[str, Any] = (
        {"cmap": "RdBu_r", "vmin": -3, "vmax": 3} if stored["by"] == "features" else {"cmap": "Blues", "vmin": 0}
    )
    image = heat.imshow(values[order], aspect="auto", interpolation="nearest", **scale)
    for ax in (branches, strip):
        ax.set_ylim(heat.get_ylim())
        ax.set_axis_off()
    label_ticks(heat, "x", structures, rotate=True)
    label_ticks(heat, "y", list(patients["patient"].iloc[order]))
    heat.yaxis.tick_right()
    label = {"present": "Present", "fraction": "Share of the cells", "features": "Standard deviations"}[stored["by"]]
    ticks = [0, 1] if stored["by"] == "present" else None
    figure.colorbar(image, ax=heat, label=label, ticks=ticks, shrink=min(1, 2 / height), anchor=(0, 1))
    sizes = patients["group"].value_counts()
    add_keys(figure, [Key.of("Patients", [(f"{name} ({sizes[name]})", color) for name, color in colors.items()])])
    return finish(figure)
