"""`io.write_geojson`."""

import json
import os
from pathlib import Path

from matplotlib.colors import to_rgb
from shapely.affinity import scale as rescale
from shapely.geometry import mapping

from hrchy_sc._input.container import Data
from hrchy_sc._input.options import positive
from hrchy_sc._result.instances import instances, of_sample
from hrchy_sc._result.result import Result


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
    result, factor = (
        of_sample(Result.find(adata, table_key, level=level), sample),
        1 / positive(pixel_size, "pixel_size"),
    )
    features = []
    for name in [level] if level else reversed(result.levels):
        colors = result.colors(name)
        for piece in instances(result, name, min_cells)[0].to_dict("records"):
            color = [round(255 * channel) for channel in to_rgb(colors[piece["structure"]])]
            properties = {
                "objectType": "annotation",
                "name": f"{piece['structure']} #{piece['component']}",
                "classification": {"name": piece["structure"], "color": color},
                "measurements": {
                    key: piece[key] for key in ("n_cells", "area", "circularity", "solidity", "elongation")
                },
                "metadata": {"level": name, "parent": piece["parent"], "sample": piece["sample"]},
            }
            geometry = mapping(rescale(piece["geometry"], factor, factor, origin=(0, 0)))
            features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    Path(path).write_text(json.dumps({"type": "FeatureCollection", "features": features}), encoding="utf-8")
