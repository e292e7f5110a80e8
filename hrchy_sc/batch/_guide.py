"""The option `guide` of a run: a column, a file of lineages, or regions drawn in QuPath."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from hrchy_sc._input.guide import Guide
from hrchy_sc._input.layout import Layout
from hrchy_sc._input.options import positive
from hrchy_sc._messages import InputError, listing
from hrchy_sc.io._read_regions import files_of_samples, geojson_files, regions_of_cells

from ._side_table import read_side_table

_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx"}


@dataclass(frozen=True)
class RunGuide:
    """A run's guide, with any lineages already read from their file."""

    guide: Guide
    """As `tl.hierarchy` takes it. For drawn regions it is their path."""
    path: Path | None = None
    is_drawn: bool = False
    pixel_size: float = 1.0
    outside: str | None = None

    @classmethod
    def read(
        cls, guide: Guide | os.PathLike[str], pixel_size: float, outside: str | None, read_options: Mapping[str, Any]
    ) -> Self:
        """Decide by the path's ending what kind of guide it is. Text that is no such path names a column."""
        if not isinstance(guide, str | os.PathLike):
            return cls(guide)
        path = Path(guide).absolute()
        suffix = path.suffix.lower()
        if suffix == ".geojson" or (path.is_dir() and geojson_files(path)):
            return cls(str(guide), path, is_drawn=True, pixel_size=positive(pixel_size, "pixel_size"), outside=outside)
        if suffix in _TABLE_SUFFIXES:
            return cls(_lineages_in_table(path, read_options), path)
        if suffix == ".json":
            return cls(_lineages_in_json(path), path)
        return cls(str(guide))

    @property
    def column(self) -> str | None:
        """Return the column that the files have, if the guide is one."""
        return self.guide if isinstance(self.guide, str) and not self.is_drawn else None

    def drawn_regions(
        self, layout: Layout, file_name: str, is_only_file: bool
    ) -> tuple[pd.Categorical | None, list[Path]]:
        """Return the regions of one file's cells, and the GeoJSON files that they came from."""
        if self.path is None or not self.is_drawn:
            return None, []
        rows_of_sample = layout.rows()
        if not layout.library_key:  # the only sample is named after the file
            (all_rows,) = rows_of_sample.values()
            rows_of_sample = {file_name: all_rows}
        drawing_of_sample = files_of_samples(self.path, list(rows_of_sample))
        if is_only_file and len(rows_of_sample) == 1 and not self.path.is_dir():
            # One drawing for one sample may have any name.
            drawing_of_sample = dict.fromkeys(rows_of_sample, self.path)
        regions = regions_of_cells(layout.xy, rows_of_sample, drawing_of_sample, self.pixel_size, self.outside)
        return regions, list(drawing_of_sample.values())

    def check_used(self, used: Sequence[Path]) -> None:
        """Refuse a drawing that belongs to no sample, or to several."""
        if self.path is None or not self.is_drawn:
            return
        unclear = [file.name for file in geojson_files(self.path) if used.count(file) != 1]
        if unclear:
            raise InputError(f"{listing(unclear)} must be named after exactly one sample, as in '<sample>.geojson'.")


def _lineages_in_json(path: Path) -> Mapping[str, list[str]]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path.name} must map each lineage to its cell types: {error}") from error


def _lineages_in_table(path: Path, read_options: Mapping[str, Any]) -> Mapping[str, list[str]]:
    table = read_side_table(path, lambda header: (list(header), []), read_options, decimal=".")
    if table.frame.shape[1] != 2:
        raise InputError(f"{path.name} needs a header and two columns: the cell types, and then their lineages.")
    types, lineages = (table.text(column) for column in table.frame)
    return {str(name): list(members) for name, members in types.groupby(lineages, sort=False)}
