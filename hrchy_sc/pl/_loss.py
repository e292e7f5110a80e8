"""`pl.loss`."""

import seaborn as sns
from matplotlib.figure import Figure

from hrchy_sc._input.container import Data
from hrchy_sc._messages import InputError
from hrchy_sc._result.result import Result

from ._canvas import Key, add_keys, finish, grid


def loss(adata: Data, *, key: str | None = None, table_key: str | None = None) -> Figure:
    """Plot each term of the training loss, with a panel for each level. Separate fits are averaged.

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
    >>> figure = hs.pl.loss(adata)
    """
    result = Result.find(adata, table_key, key=key)
    history = result.record["loss"]
    if history.empty:
        raise InputError("Nothing was trained, because the tissue has a single structure or `steps` was 0.")
    terms = history["term"].cat.categories
    palette = sns.color_palette("colorblind", len(terms)).as_hex()
    colors = dict(zip(terms, palette, strict=True))
    means = history.groupby(["level", "term", "step"], observed=True)["value"].mean()
    figure, axes = grid(len(result.levels), 3, 3.4, 2.7)
    for level, ax in zip(result.levels, axes, strict=True):
        for term, values in means[level].unstack("term").items():
            ax.plot(values, color=colors[term], linewidth=0.8, label=term)
        ax.set(title=level, xlabel="Step", ylabel="Loss on the step's minibatch")
    add_keys(figure, [Key.of("Term", colors.items())])
    return finish(figure)
