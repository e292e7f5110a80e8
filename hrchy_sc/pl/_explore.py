"""`pl.explore`."""

import os
from pathlib import Path

import pandas as pd

from hrchy_sc._input.build import UNIT
from hrchy_sc._input.container import Data
from hrchy_sc._messages import InputError
from hrchy_sc._result.instances import pieces_by_sample
from hrchy_sc._result.markers import marker_names
from hrchy_sc._result.result import Result
from hrchy_sc._result.support import stored_support, with_support
from hrchy_sc.get import tree as get_tree

from ._page.data import MOST_CELLS, map_data, map_samples, type_counts, with_markers
from ._page.page import Page, render
from ._types import type_colors

_N_MARKERS = 8


def explore(
    adata: Data,
    *,
    save: str | os.PathLike[str] | None = None,
    key: str | None = None,
    table_key: str | None = None,
) -> Page:
    """Make an interactive map of all samples, which shows in a notebook and works offline as one HTML file.

    Pan, zoom and pick a sample; colour by a level, by cell type or by confidence; show the top level's outlines; hover
    for a cell; click a structure in the tree to light it up and see what it is made of. At most 100,000 cells are
    drawn at once, and a page holds 1.2 million. Beyond that they are thinned evenly, and the page says so.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy`.
    save
        The HTML file to write.
    key
        The result in `uns`, if there are several.
    table_key
        The table of a SpatialData.

    Returns
    -------
    The page, with its text in `html`. As the last value of a notebook's cell it shows the map, which adds 2 MB and
    about 12 bytes for each cell to the notebook.

    Examples
    --------
    >>> adata = hs.datasets.simulate()
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> page = hs.pl.explore(adata, save="map.html")
    """
    result = Result.find(adata, table_key, key=key)
    if save is not None and Path(save).suffix.lower() not in {".html", ".htm"}:
        raise InputError(f"`save` must be the path of an .html file, not {str(save)!r}.")
    nodes = get_tree(adata, key=key, table_key=table_key)
    nodes = with_support(nodes, stored_support(result))
    if result.param("use_rep"):
        nodes = with_markers(nodes, marker_names(result, _N_MARKERS))
    top_level = result.levels[-1]
    pieces = pieces_by_sample(result, [top_level])[top_level]
    kept_share = min(MOST_CELLS / result.adata.n_obs, 1)
    samples = map_samples(result, pieces, kept_share)
    colors = type_colors(result, result.cell_types()) if result.types_key else pd.Series()
    unit = str(result.adata.uns.get(UNIT, "units"))
    data = map_data(samples, nodes, result.ancestors(), type_counts(result), colors, unit)
    page = Page(render("pl/_page/explore.html.j2", data))
    if save is not None:
        Path(save).write_text(page.html, encoding="utf-8")
    return page
