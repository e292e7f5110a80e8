"""`io.write_geojson`."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import shapely

from hrchy_sc._input.container import Data
from hrchy_sc._input.options import positive
from hrchy_sc._result.colors import hex_color
from hrchy_sc._result.instances import Pieces, instance_table, of_sample, pieces_by_sample
from hrchy_sc._result.result import Result

_MEASURES = ("n_cells", "area", "circularity", "solidity", "elongation")


def write_geojson(
    adata: Data,
    path: str | os.PathLike[str],
    *,
    level: str | None = None,
    sample: str | None = None,
    pixel_size: float = 1.0,
    min_cells: int | None = None,
    table_key: str | None = None,
) -> None:
    """Write the outlines of :func:`~hrchy_sc.tl.components` as annotations that QuPath imports.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy`.
    path
        The file to write.
    level
        One level, by default all.
    sample
        The sample, if there are several. A file belongs to one image.
    pixel_size
        The side of the image's pixels in the unit of the coordinates. QuPath counts in pixels.
    min_cells
        Leave out smaller instances. By default 25 cells or 3 spots, since smaller clumps arise by chance.
    table_key
        The table of a SpatialData.

    Examples
    --------
    >>> adata = hs.datasets.simulate()
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> hs.io.write_geojson(adata, "outlines.geojson", pixel_size=0.5)
    """
    positive(pixel_size, "pixel_size")
    result = Result.find(adata, table_key, level=level)
    result = of_sample(result, sample)
    levels = [level] if level else result.levels
    pieces_of_level = pieces_by_sample(result, levels, min_cells)
    (text,) = geojson_of_samples(result, pieces_of_level, pixel_size)
    Path(path).write_text(text, encoding="utf-8")


def geojson_of_samples(result: Result, pieces_of_level: Mapping[str, Pieces], pixel_size: float = 1.0) -> list[str]:
    """Return the text of each sample's file. The levels are given finest first, and written coarsest first."""
    # shapely returns the geometries as JSON text, so the file is joined from text without parsing that again.
    features: dict[str, list[str]] = {sample: [] for sample in result.samples().categories}
    for level, pieces in reversed(list(pieces_of_level.items())):
        table = instance_table(pieces, result.parents(level))
        table["component"] = table.groupby("sample").cumcount() + 1
        in_pixels = shapely.transform(table["geometry"].to_numpy(), lambda points: points / pixel_size)
        colors = result.colors(level).map(hex_color)
        for piece, geometry in zip(table.to_dict("records"), shapely.to_geojson(in_pixels), strict=True):
            properties = json.dumps(_properties(piece, level, colors))
            feature = f'{{"type": "Feature", "geometry": {geometry}, "properties": {properties}}}'
            features[piece["sample"]].append(feature)
    return [f'{{"type": "FeatureCollection", "features": [{", ".join(texts)}]}}' for texts in features.values()]


def _properties(piece: Mapping[str, Any], level: str, colors: pd.Series) -> dict[str, Any]:
    """Return the properties of one QuPath annotation."""
    structure = piece["structure"]
    rgb = list(bytes.fromhex(colors[structure].removeprefix("#")))
    return {
        "objectType": "annotation",
        "name": f"{structure} #{piece['component']}",
        "classification": {"name": structure, "color": rgb},
        "measurements": {key: piece[key] for key in _MEASURES},
        "metadata": {"level": level, "parent": piece["parent"], "sample": piece["sample"]},
    }
