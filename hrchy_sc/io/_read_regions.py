"""`io.read_regions`."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from anndata import AnnData
from shapely.errors import ShapelyError
from shapely.geometry import shape

from hrchy_sc._input.container import Data, require_writable, table_of, target
from hrchy_sc._input.layout import Layout, LibraryKey
from hrchy_sc._input.names import as_labels, check_key
from hrchy_sc._input.options import one_of, positive
from hrchy_sc._input.overlap import refuse_overlap
from hrchy_sc._messages import InputError, listing, logger, warn

Paths = str | os.PathLike[str] | Mapping[str, str | os.PathLike[str]]


def read_regions(
    adata: Data,
    path: Paths,
    *,
    library_key: LibraryKey = None,
    pixel_size: float = 1.0,
    outside: str | None = None,
    spatial_key: str = "spatial",
    table_key: str | None = None,
    key_added: str = "region",
    copy: bool = False,
) -> AnnData | None:
    """Mark the cells that lie in regions drawn in QuPath, for `guide=` of :func:`~hrchy_sc.tl.hierarchy`.

    A region is called by its class or, without one, by its name. Where regions overlap, the smaller one counts.
    Detections, points, lines and regions without a name are left out.

    Parameters
    ----------
    adata
        An AnnData or a SpatialData.
    path
        A GeoJSON file. For several samples, a dictionary from some of them to their files, or a file or a folder of
        files that are named after their samples.
    library_key
        The column of `obs` that names the samples. Without it, samples that overlap in space are refused; `False`
        treats them as one tissue.
    pixel_size
        The side of the image's pixels in the unit of the coordinates. QuPath counts in pixels.
    outside
        A name for the other cells of the samples that have a file. By default they stay without a region.
    spatial_key
        The coordinates in `obsm`.
    table_key
        The table of a SpatialData.
    key_added
        The column of `obs` to write, which must not exist.
    copy
        Return a copy, and leave `adata` as it is.

    Returns
    -------
    Nothing, or the copy. Sets `obs[key_added]`, which is missing where no region was drawn.

    Examples
    --------
    >>> adata = hs.datasets.simulate()
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> hs.io.write_geojson(adata, "drawn.geojson", level="TC")
    >>> hs.io.read_regions(adata, "drawn.geojson")
    >>> list(adata.obs["region"].cat.categories)
    ['TC1', 'TC2']
    """
    table = table_of(adata, table_key)
    check_key(key_added, "key_added")
    require_writable(table, copy)
    if key_added in table.obs:
        raise InputError(f"`obs[{key_added!r}]` exists and would be lost. Pass another `key_added=`, or delete it.")
    layout = Layout.read(adata, table, spatial_key, library_key or None)
    if library_key is None:
        refuse_overlap(table, layout)
    samples = layout.rows()
    files = _given_files(path, list(samples))
    pixel_size = positive(pixel_size, "pixel_size")
    regions = regions_of_cells(layout.xy, samples, files, pixel_size, outside)
    table = target(table, copy)
    table.obs[key_added] = regions
    return table if copy else None


def _given_files(path: Paths, samples: list[str]) -> dict[str, Path]:
    """Return the file of each sample that has one, for any form of the option `path`."""
    if isinstance(path, Mapping):
        files = {str(sample): Path(file) for sample, file in path.items()}
        for sample in files:
            one_of(sample, samples, "path")
        return files
    if len(samples) == 1 and not Path(path).is_dir():
        return {samples[0]: Path(path)}
    files = files_of_samples(Path(path), samples)
    if not files:
        raise InputError(
            f"No GeoJSON file of {path} is named after a sample ({listing(samples, 3)}). Pass a dictionary from "
            "samples to files, and `library_key=`."
        )
    unused = [file.name for file in geojson_files(Path(path)) if file not in files.values()]
    if unused:
        warn(f"{listing(unused)} is not read: each sample takes the one file that is named after it.")
    return files


def geojson_files(path: Path) -> list[Path]:
    """Return the file itself, or those in the folder."""
    return sorted(path.glob("*.geojson")) if path.is_dir() else [path]


def files_of_samples(path: Path, samples: list[str]) -> dict[str, Path]:
    """Match files to samples by name. QuPath keeps the image's ending, as in "slide.ome.tif.geojson"."""
    candidates: dict[str, list[Path]] = {}
    for file in geojson_files(path):
        matching = [sample for sample in samples if file.name.startswith(f"{sample}.")]
        if matching:
            candidates.setdefault(max(matching, key=len), []).append(file)
    files = {}
    for sample, found in candidates.items():
        best = [file for file in found if file.stem == sample] or found
        if len(best) > 1:
            raise InputError(f"{listing(file.name for file in best)} are all named after {sample!r}. Keep one.")
        files[sample] = best[0]
    return files


def regions_of_cells(
    xy: np.ndarray, samples: Mapping[str, np.ndarray], files: Mapping[str, Path], pixel_size: float, outside: str | None
) -> pd.Categorical:
    """Return each cell's region."""
    names = np.full(len(xy), None, object)
    for sample, file in files.items():
        rows = samples[sample]
        x, y = xy[rows, :2].T / pixel_size
        regions = _read_polygons(file)
        largest_first = sorted(regions, key=lambda region: -region[1].area)
        names[rows] = outside
        inside_any = np.zeros(len(rows), bool)
        for name, inside in _cells_inside(largest_first, x, y):
            names[rows[inside]] = name
            inside_any[inside] = True
        if not inside_any.any():
            _, _, max_x, _ = shapely.total_bounds([polygon for _, polygon in regions])
            raise InputError(
                f"No cell lies in the regions of {file.name}. They reach to x = {max_x:.0f} pixels, and the cells "
                f"to {x.max():.0f}. Check `pixel_size`."
            )
        logger.info(f"{inside_any.mean():.0%} of the cells of {sample!r} lie in the regions of {file.name}.")
    return as_labels(pd.Series(names))


def _cells_inside(
    regions: list[tuple[str, shapely.Geometry]], x: np.ndarray, y: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each region's name and cells. Only the cells in its bounding box are tested."""
    by_x = np.argsort(x)
    sorted_x, y_by_x = x[by_x], y[by_x]
    for name, polygon in regions:
        left, bottom, right, top = polygon.bounds
        strip = slice(*np.searchsorted(sorted_x, [left, right]))
        in_box = by_x[strip][(y_by_x[strip] > bottom) & (y_by_x[strip] < top)]
        yield name, in_box[shapely.contains_xy(polygon, x[in_box], y[in_box])]


def _read_polygons(path: Path) -> list[tuple[str, shapely.Geometry]]:
    """Return the named areas of a collection, a list of features or a single one, all of which QuPath writes."""
    try:
        content = json.loads(path.read_bytes())
        features = content if isinstance(content, list) else content.get("features", [content])
        regions = []
        for feature in features:
            name = _region_name(feature)
            if name:
                polygon = shapely.make_valid(shape(feature["geometry"]))
                regions.append((name, polygon))
    except (OSError, ValueError, KeyError, AttributeError, TypeError, ShapelyError) as error:
        raise InputError(f"{path} cannot be read as GeoJSON: {error}") from error
    regions = [(name, polygon) for name, polygon in regions if polygon.area > 0]
    if not regions:
        raise InputError(f"{path.name} has no area with a class or a name. Give the annotations a class in QuPath.")
    return regions


def _region_name(feature: Mapping[str, Any]) -> str:
    """Return an annotation's class or else its name, and "" for any other object."""
    properties = feature.get("properties") or {}
    object_type = properties.get("objectType", properties.get("object_type", "annotation"))
    if object_type != "annotation":
        return ""
    classification = properties.get("classification") or {}
    if isinstance(classification, str):
        return classification
    # A derived class, such as "Tumor: Positive", is stored as a list of names.
    class_name = classification.get("name") or ": ".join(classification.get("names", []))
    return str(class_name or properties.get("name") or "")
