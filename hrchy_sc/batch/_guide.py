"""The guide of a run, which may be in files."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from hrchy_sc._input.guide import Guide
from hrchy_sc._input.layout import Layout
from hrchy_sc._input.options import positive
from hrchy_sc._messages import InputError, listing
from hrchy_sc.io._read_regions import files_of_samples, geojson_files, regions_of_cells
from hrchy_sc.io._table import read_table

_TABLES = {".csv", ".tsv", ".txt", ".xlsx"}


@dataclass(frozen=True)
class RunGuide:
    """What the option `guide` of a run stands for."""

    guide: Guide
    """As `tl.hierarchy` takes it. For drawn regions it is their path."""
    path: Path | None = None
    is_drawn: bool = False
    pixel_size: float = 1.0
    outside: str | None = None

    @classmethod
    def read(cls, guide: "Guide | os.PathLike[str]", pixel_size: float, outside: str | None) -> Self:
        """Tell a column from lineages, and from drawn regions."""
        if not isinstance(guide, str | os.PathLike):
            return cls(guide)
        path = Path(guide).absolute()
        suffix = path.suffix.lower()
        if suffix == ".geojson" or (path.is_dir() and geojson_files(path)):
            return cls(str(guide), path, True, positive(pixel_size, "pixel_size"), outside)
        if suffix in _TABLES:
            return cls(_lineages_in_table(path), path)
        if suffix == ".json":
            try:
                return cls(dict(json.loads(path.read_bytes())), path)
            except (OSError, ValueError, TypeError) as error:
                raise InputError(f"{path.name} must map each lineage to its cell types: {error}") from error
        return cls(str(guide))

    @property
    def column(self) -> str | None:
        """Return the column that the files have, if the guide is one."""
        return self.guide if isinstance(self.guide, str) and not self.is_drawn else None

    def draw(self, layout: Layout, name: str, alone: bool) -> tuple[pd.Categorical | None, list[Path]]:
        """Return the regions of one file's cells, and the drawings that they came from."""
        if self.path is None or not self.is_drawn:
            return None, []
        samples = layout.rows() if layout.library_key else {name: next(iter(layout.rows().values()))}
        files = files_of_samples(self.path, list(samples))
        if alone and len(samples) == 1 and not self.path.is_dir():
            files = dict.fromkeys(samples, self.path)
        return regions_of_cells(layout.xy, samples, files, self.pixel_size, self.outside), list(files.values())

    def check_used(self, used: Sequence[Path]) -> None:
        """Refuse a drawing that belongs to no sample, or to several."""
        if self.path is None or not self.is_drawn:
            return
        unclear = [file.name for file in geojson_files(self.path) if used.count(file) != 1]
        if unclear:
            raise InputError(f"{listing(unclear)} must be named after exactly one sample, as in '<sample>.geojson'.")


def _lineages_in_table(path: Path) -> Mapping[str, list[str]]:
    table = read_table(path, lambda header: (list(header), []), "utf-8-sig", ".")
    if table.frame.shape[1] != 2:
        raise InputError(f"{path.name} needs a header and two columns: the cell types, and then their lineages.")
    types, lineages = (table.text(column) for column in table.frame)
    return {str(name): list(members) for name, members in types.groupby(lineages, sort=False)}
