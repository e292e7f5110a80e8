"""Areas, borders, depths and instances, from one raster of each sample."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from hrchy_sc._geometry.neighbors import rows_by_group
from hrchy_sc._geometry.outlines import circularity, pieces
from hrchy_sc._geometry.raster import rasters_of
from hrchy_sc._geometry.threads import in_threads

from ..instances import smallest_instance
from ..result import Result

_LEAST_CELLS = 10


@dataclass
class _Image:
    """What is measured on one sample of one case."""

    case: int
    border_lengths: np.ndarray
    cell_width: float = np.nan
    instances: list[tuple[int, str, int, float, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Geometry:
    """The measures of all cases. Those of kinds that were not asked for are empty."""

    case: np.ndarray
    """Each cell's."""
    min_cells: int
    """The cells with which a case has a structure."""
    n_images: np.ndarray
    cell_width: np.ndarray
    border_lengths: np.ndarray
    """Cases × finest structures × finest structures."""
    area: np.ndarray
    """Each cell's."""
    placed: np.ndarray
    """Which cells lie in the tissue, and are no debris beside it."""
    depth: np.ndarray
    """Each cell's distance to the border of its top structure."""
    instances: pd.DataFrame

    @classmethod
    def measure(cls, result: Result, case: np.ndarray, kinds: Collection[str], levels: Sequence[str]) -> Self:
        """Measure what these kinds of features need."""
        layout = result.layout()
        codes = {level: result.labels(level).codes for level in result.levels}
        finest, top = codes[result.levels[0]], codes[result.levels[-1]]
        count = int(finest.max()) + 1 if "contacts" in kinds else 0
        smallest = smallest_instance(result)
        min_cells = min(smallest, _LEAST_CELLS)
        area = np.zeros(len(case))
        placed = np.zeros(len(case), bool)
        depth = np.full(len(case), np.nan)

        def measure_image(rows: np.ndarray) -> _Image:
            image = _Image(int(case[rows[0]]), np.zeros((count, count)))
            rasters = rasters_of(layout.xy[rows], min_cells)
            for raster in rasters:
                cells = rows[raster.rows]
                image.cell_width = raster.step
                area[cells] = raster.areas()
                placed[cells] = True
                if "contacts" in kinds:
                    image.border_lengths += raster.border_lengths(finest[cells], count)
                if "shapes" in kinds and result.levels[-1] in levels:
                    depth[cells] = raster.depths(top[cells])
            for level in levels if "shapes" in kinds else ():
                for piece in pieces(rasters, codes[level][rows], smallest):
                    shape = piece.outline.area, float(circularity(piece.outline))
                    image.instances.append((image.case, level, piece.structure, *shape))
            return image

        _, image_of_cell = np.unique(case.astype(np.int64) * len(case) + layout.codes, return_inverse=True)
        images = in_threads(measure_image, rows_by_group(image_of_cell))

        cases = np.array([image.case for image in images])
        border_lengths = np.zeros((cases.max() + 1, count, count))
        np.add.at(border_lengths, cases, [image.border_lengths for image in images])
        cell_width = pd.Series([image.cell_width for image in images]).groupby(cases).mean().to_numpy()
        rows = [instance for image in images for instance in image.instances]
        instances = pd.DataFrame(rows, columns=["case", "level", "structure", "area", "circularity"])
        return cls(case, min_cells, np.bincount(cases), cell_width, border_lengths, area, placed, depth, instances)
