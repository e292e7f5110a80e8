"""`pl.confidence`."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from hrchy_sc._input.container import Data
from hrchy_sc._messages import InputError
from hrchy_sc._result.result import Result

from ._canvas import figure_of, finish
from ._section import Crop, map_grid, map_title, sections


def confidence(
    adata: Data,
    *,
    level: str = "CN",
    samples: str | Sequence[str] | None = None,
    crop: Crop | None = None,
    invert_y: bool = True,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Figure | Axes:
    """Map each cell's largest soft assignment. Doubtful cells are dark.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy`.
    level
        The level's column in `obs`.
    samples, crop, invert_y
        As in :func:`~hrchy_sc.pl.hierarchy`.
    table_key
        The table of a SpatialData.
    ax
        The axes for one sample.

    Returns
    -------
    The figure, or `ax` if it was given.

    Examples
    --------
    >>> adata = hs.datasets.simulate()
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> figure = hs.pl.confidence(adata)
    """
    result = Result.find(adata, table_key, level=level)
    views = sections(layout := result.layout(), samples, crop, 1.0)
    if ax and len(views) > 1:
        raise InputError("`ax` holds one panel. Choose one of `samples`.")
    values, norm = result.confidence(level), Normalize(0.5, 1)
    figure, axes = (figure_of(ax), [ax]) if ax else map_grid(views, 1, None)
    for view, panel in zip(views, axes, strict=True):
        cells = view.draw(panel, invert_y, array=values[view.rows], cmap="cividis", norm=norm)
        panel.set_title(map_title(layout, view, ""))
    figure.colorbar(cells, ax=axes, label=f"Confidence in the {level}", extend="min", shrink=0.7, aspect=30)
    return finish(ax) if ax else finish(figure)
