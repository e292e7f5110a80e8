"""`pl.contacts`."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hrchy_sc._input.container import Data
from hrchy_sc._result.contacts import Contacts
from hrchy_sc._result.features.geometry import Geometry
from hrchy_sc._result.result import Result

from ._canvas import FONT, finish, grid, inches, label_ticks, short
from ._groups import patients_and_groups, rows_by_parent
from ._types import GREY

_COLOR_LIMIT = 3


def contacts(
    adata: Data,
    *,
    level: str = "CN",
    groupby: str | None = None,
    clinical: pd.DataFrame | None = None,
    patient_key: str | None = None,
    table_key: str | None = None,
) -> Figure:
    """Draw which structures touch more or less than their sizes would give, averaged over the patients.

    Lines set the parents apart. A pair that no patient has is grey.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy` or :func:`~hrchy_sc.tl.align`.
    level
        The level's column in `obs`.
    groupby
        A column of conditions, each of which gets a panel.
    clinical, patient_key
        As in :func:`~hrchy_sc.tl.survival`.
    table_key
        The table of a SpatialData.

    Returns
    -------
    The figure.

    Examples
    --------
    >>> adata = hs.datasets.simulate(shape="layers")
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> figure = hs.pl.contacts(adata)
    """
    result = Result.find(adata, table_key, level=level)
    result.require_shared()
    patients, groups = patients_and_groups(result, groupby, clinical, patient_key)
    geometry = Geometry.measure(result, patients, ["contacts"], [level])
    log2_ratio = Contacts.of(result, level, geometry).log2_ratio

    parents = result.parents(level)
    side = 0.22 * len(parents) + inches(parents.index) + 1.4
    figure, axes = grid(len(groups.categories), 3, side + 0.6, side)
    cmap = colormaps["RdBu_r"].with_extremes(bad=GREY)
    for name, ax in zip(groups.categories, axes, strict=True):
        of_group = np.ma.masked_invalid(log2_ratio[groups == name])
        mean = of_group.mean(axis=0)
        image = ax.imshow(mean, cmap=cmap, vmin=-_COLOR_LIMIT, vmax=_COLOR_LIMIT, interpolation="nearest")
        _label_structures(ax, parents)
        title_parts = [short(name)] if name else []
        if len(of_group) > 1:
            title_parts.append(f"{len(of_group)} patients")
        ax.set_title(", ".join(title_parts))
    figure.colorbar(image, ax=axes, label="log₂ border over expected", extend="both", shrink=0.7)
    return finish(figure)


def _label_structures(ax: Axes, parents: pd.Series) -> None:
    label_ticks(ax, "x", list(parents.index), rotate=True)
    label_ticks(ax, "y", list(parents.index))
    transform = ax.get_yaxis_transform()
    for parent, rows in rows_by_parent(parents):
        if rows.min() > 0:
            ax.axhline(rows.min() - 0.5, color="black", linewidth=0.8)
            ax.axvline(rows.min() - 0.5, color="black", linewidth=0.8)
        ax.text(1.02, rows.mean(), short(parent), transform=transform, va="center", rotation=270, fontsize=FONT)
