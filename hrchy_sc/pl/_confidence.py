"""`pl.confidence`."""

from collections.abc import Sequence

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from hrchy_sc._input.container import Data
from hrchy_sc._messages import InputError
from hrchy_sc._result.result import Result

from ._canvas import figure_of, finish
from ._map.panels import map_grid, name_panel, views_of
from ._map.view import Crop

_SHADES = 32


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
    layout = result.layout()
    views = views_of(layout, samples, crop, 1.0)
    if ax and len(views) > 1:
        raise InputError("`ax` holds one panel. Choose one of `samples`.")
    values = result.confidence(level)
    scale = ScalarMappable(Normalize(0.5, 1), colormaps["cividis"].resampled(_SHADES))
    figure, axes = (figure_of(ax), [ax]) if ax else map_grid(views, 1, None)
    for view, panel in zip(views, axes, strict=True):
        view.draw(panel, scale.to_rgba(values[view.rows]))
        view.frame(panel, invert_y)
        name_panel(panel, layout, view, "")
    # The bar keeps its size in a figure of any height.
    shrink = 0.7 * min(6 / figure.get_figheight(), 1)
    bar = figure.colorbar(
        scale,
        ax=axes,
        label=f"Confidence in the {level}",
        extend="min",
        shrink=shrink,
        aspect=30,
        fraction=0.05,
        pad=0.02,
    )
    finish(bar.ax)
    return ax or figure
