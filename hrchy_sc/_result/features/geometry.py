"""Areas, borders, depths and instances, from one raster of each sample."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from hrchy_sc._geometry.neighbors import rows_by_group
from hrchy_sc._geometry.outlines import circularity, pieces
from hrchy_sc._geometry.raster import rasters_of
from hrchy_sc._geometry.threads import in_threads

from ..instances import smallest_instance
from ..result import Result

_LEAST_CELLS = 10


class _Instance(NamedTuple):
    case: int
    level: str
    structure: int
    area: float
    circularity: float


@dataclass
class _Image:
    """What is measured on one sample of one case."""

    case: int
    border_lengths: np.ndarray
    cell_width: float = np.nan
    instances: list[_Instance] = field(default_factory=list)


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
        finest = codes[result.levels[0]]
        top = codes[result.levels[-1]]
        needs_borders = "contacts" in kinds
        needs_depths = "shapes" in kinds and result.levels[-1] in levels
        instance_levels = levels if "shapes" in kinds else []
        n_structures = int(finest.max()) + 1 if needs_borders else 0
        instance_cells = smallest_instance(result)
        min_cells = min(instance_cells, _LEAST_CELLS)

        # Each image fills in its own rows.
        area = np.zeros(len(case))
        placed = np.zeros(len(case), bool)
        depth = np.full(len(case), np.nan)

        def measure_image(rows: np.ndarray) -> _Image:
            image = _Image(int(case[rows[0]]), np.zeros((n_structures, n_structures)))
            rasters = rasters_of(layout.xy[rows], min_cells)
            for raster in rasters:
                cells = rows[raster.rows]
                image.cell_width = raster.step
                area[cells] = raster.areas()
                placed[cells] = True
                if needs_borders:
                    image.border_lengths += raster.border_lengths(finest[cells], n_structures)
                if needs_depths:
                    depth[cells] = raster.depths(top[cells])
            for level in instance_levels:
                for piece in pieces(rasters, codes[level][rows], instance_cells):
                    roundness = float(circularity(piece.outline))
                    image.instances.append(_Instance(image.case, level, piece.structure, piece.outline.area, roundness))
            return image

        case_and_sample = case.astype(np.int64) * len(case) + layout.codes
        _, image_of_cell = np.unique(case_and_sample, return_inverse=True)
        images = in_threads(measure_image, rows_by_group(image_of_cell))

        case_of_image = np.array([image.case for image in images])
        border_lengths = np.zeros((case_of_image.max() + 1, n_structures, n_structures))
        instances = []
        for image in images:
            border_lengths[image.case] += image.border_lengths
            instances += image.instances
        cell_widths = pd.Series([image.cell_width for image in images])
        return cls(
            case=case,
            min_cells=min_cells,
            n_images=np.bincount(case_of_image),
            cell_width=cell_widths.groupby(case_of_image).mean().to_numpy(),
            border_lengths=border_lengths,
            area=area,
            placed=placed,
            depth=depth,
            instances=pd.DataFrame(instances, columns=list(_Instance._fields)),
        )
