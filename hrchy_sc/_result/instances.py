"""The connected instances of a level's structures, as a table with outlines."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import shapely

from hrchy_sc._geometry.outlines import Piece, circularity, pieces
from hrchy_sc._geometry.raster import rasters_of
from hrchy_sc._geometry.threads import in_threads
from hrchy_sc._input.options import one_of, whole_number

from .result import Result

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

Pieces = dict[str, list[Piece]]
"""Those of each sample."""


def smallest_instance(result: Result, min_cells: int | None = None) -> int:
    """Return the cells that an instance needs. A clump the size of one neighbourhood can arise by chance."""
    if min_cells is None:
        return 3 if result.of_spots else 25
    return whole_number(min_cells, "min_cells")


def pieces_by_sample(result: Result, levels: Sequence[str], min_cells: int | None = None) -> dict[str, Pieces]:
    """Return the pieces of each level. All levels share one raster of each sample."""
    least = smallest_instance(result, min_cells)
    layout = result.layout()
    codes = {level: result.labels(level).codes for level in levels}

    def pieces_by_level(rows: np.ndarray) -> dict[str, list[Piece]]:
        rasters = rasters_of(layout.xy[rows], least)
        by_level = {}
        for level in levels:
            found = pieces(rasters, codes[level][rows], least)
            by_level[level] = [replace(piece, rows=rows[piece.rows]) for piece in found]
        return by_level

    samples = layout.rows()
    of_samples = dict(zip(samples, in_threads(pieces_by_level, samples.values()), strict=True))
    of_levels = {}
    for level in levels:
        of_levels[level] = {sample: by_level[level] for sample, by_level in of_samples.items()}
    return of_levels


def instance_table(found: Pieces, parents: pd.Series) -> pd.DataFrame:
    """Return a row for each piece, with its measures and its outline."""
    samples = []
    all_pieces = []
    for sample, of_sample in found.items():
        samples += [sample] * len(of_sample)
        all_pieces += of_sample
    structure = [piece.structure for piece in all_pieces]
    outlines = np.array([piece.outline for piece in all_pieces], object)
    area = shapely.area(outlines)
    centre = shapely.centroid(outlines)
    return pd.DataFrame(
        {
            "component": (np.arange(len(all_pieces)) + 1).astype(str),
            "sample": np.array(samples, object),
            "structure": parents.index.to_numpy()[structure],
            "parent": parents.to_numpy()[structure],
            "n_cells": np.array([len(piece.rows) for piece in all_pieces], int),
            "area": area,
            "perimeter": shapely.length(outlines),
            "circularity": circularity(outlines),
            "solidity": area / shapely.area(shapely.convex_hull(outlines)),
            "elongation": _elongation(outlines),
            "x": shapely.get_x(centre),
            "y": shapely.get_y(centre),
            "geometry": outlines,
        }
    )


def _elongation(outlines: np.ndarray) -> np.ndarray:
    """Return 1 − width / length of the smallest rectangle around each outline."""
    three_corners = [shapely.get_coordinates(box)[:3] for box in shapely.oriented_envelope(outlines)]
    edges = np.diff(np.reshape(three_corners, (-1, 3, 2)), axis=1)
    sides = np.linalg.norm(edges, axis=2)
    return 1 - sides.min(axis=1) / sides.max(axis=1)


def instances(result: Result, level: str, min_cells: int | None) -> tuple[GeoDataFrame, pd.Categorical]:
    """Return a row for each instance, and each cell's instance."""
    from geopandas import GeoDataFrame

    found = pieces_by_sample(result, [level], min_cells)[level]
    table = instance_table(found, result.parents(level))
    of_cell = np.full(result.adata.n_obs, -1)
    for number, piece in enumerate(chain.from_iterable(found.values())):
        of_cell[piece.rows] = number
    outlines = list(table.pop("geometry"))
    return GeoDataFrame(table, geometry=outlines), pd.Categorical.from_codes(of_cell, table["component"])


def of_sample(result: Result, sample: str | None) -> Result:
    """Return the result for one sample. Outlines belong to one image, and samples may share a coordinate frame."""
    samples = result.samples()
    if sample is None and len(samples.categories) == 1:
        return result
    one_of(sample, samples.categories, "sample")
    return next(result.split([np.flatnonzero(samples == sample)]))
