"""The connected instances of a level's structures, as a table with outlines."""

import geopandas
import numpy as np
import pandas as pd
import shapely

from hrchy_sc._geometry.outlines import Piece, circularity, pieces
from hrchy_sc._geometry.raster import rasters_of
from hrchy_sc._geometry.threads import in_threads
from hrchy_sc._input.options import one_of, whole_number

from .result import Result


def smallest_instance(result: Result, min_cells: int | None = None) -> int:
    """Return the cells that an instance needs. A clump the size of one neighbourhood can arise by chance."""
    if min_cells is None:
        return 3 if result.of_spots else 25
    return whole_number(min_cells, "min_cells")


def instances(result: Result, level: str, min_cells: int | None) -> tuple[geopandas.GeoDataFrame, pd.Categorical]:
    """Return a row for each instance, and each cell's instance."""
    min_cells = smallest_instance(result, min_cells)
    layout, labels = result.layout(), result.labels(level)

    def trace(rows: np.ndarray) -> list[Piece]:
        return pieces(rasters_of(layout.xy[rows], min_cells), labels.codes[rows], min_cells)

    of_cell = np.full(len(labels), -1)
    found: list[tuple[str, str, int, shapely.Geometry]] = []
    samples = layout.rows()
    for (sample, rows), of_sample in zip(samples.items(), in_threads(trace, samples.values()), strict=True):
        for piece in of_sample:
            of_cell[rows[piece.rows]] = len(found)
            found.append((sample, labels.categories[piece.structure], len(piece.rows), piece.outline))
    table = pd.DataFrame(found, columns=["sample", "structure", "n_cells", "geometry"])
    outlines = table.pop("geometry").to_numpy()
    table.insert(0, "component", (np.arange(len(table)) + 1).astype(str))
    table.insert(3, "parent", table["structure"].map(result.parents(level)))
    area, perimeter, centre = shapely.area(outlines), shapely.length(outlines), shapely.centroid(outlines)
    boxes = [shapely.get_coordinates(box)[:3] for box in shapely.oriented_envelope(outlines)]
    sides = np.linalg.norm(np.diff(np.reshape(boxes, (-1, 3, 2)), axis=1), axis=2)
    table = table.assign(
        area=area,
        perimeter=perimeter,
        circularity=circularity(outlines),
        solidity=area / shapely.area(shapely.convex_hull(outlines)),
        elongation=1 - sides.min(axis=1) / sides.max(axis=1),
        x=shapely.get_x(centre),
        y=shapely.get_y(centre),
    )
    return geopandas.GeoDataFrame(table, geometry=list(outlines)), pd.Categorical.from_codes(
        of_cell, table["component"]
    )


def of_sample(result: Result, sample: str | None) -> Result:
    """Return the result for one sample. Outlines belong to one image, and samples may share a coordinate frame."""
    samples = result.samples()
    if sample is None and len(samples.categories) == 1:
        return result
    one_of(sample, samples.categories, "sample")
    return next(result.split([np.flatnonzero(samples == sample)]))
