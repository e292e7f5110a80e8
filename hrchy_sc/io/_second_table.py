"""A second table, with cell types, fractions or counts, and its join to the table of cells."""

import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from hrchy_sc._input.columns import FRACTION_PREFIX, IDS, SAMPLES, TYPES, find, find_all, find_axes, find_named
from hrchy_sc._input.names import simplified
from hrchy_sc._messages import InputError, listing, logger

from ._table import ROW_NAMES, Table, read_table, stem
from ._vendors import without_rejects

_CONTROL = re.compile(r"blank[-_]|negprb|negative\d|negcontrol|systemcontrol|falsecode", re.IGNORECASE)
_USUAL_KEYS = {"cell_id": IDS, "sample": SAMPLES, "fov": ("fov",)}


class SecondTable:
    """Its rows are known by cell ID, and by sample and field of view where it has them."""

    def __init__(
        self,
        path: Path,
        cell_type_key: str | None = None,
        library_key: str | None = None,
        id_key: str | None = None,
        encoding: str = "utf-8-sig",
        decimal: str | None = None,
    ) -> None:
        self._cell_type_key = cell_type_key
        self._given_keys = {"cell_id": id_key, "sample": library_key}
        self._table = read_table(path, self._roles, encoding, decimal)
        self._keys = self._keys_of(list(self._table.frame))

    def _keys_of(self, header: Sequence[str]) -> dict[str, str]:
        """Return the columns to join on, by role: "cell_id", "sample" or "fov"."""
        keys = {}
        for role, usual in _USUAL_KEYS.items():
            preferred = simplified(self._given_keys.get(role) or role)
            column = find(header, [preferred, *usual])
            if column is not None:
                keys[role] = column
        return keys

    def _type_columns(self, header: Sequence[str]) -> list[str]:
        key_columns = {*self._keys_of(header).values(), ROW_NAMES}
        others = [name for name in header if name not in key_columns]
        if self._cell_type_key is not None:
            return [find_named(others, self._cell_type_key)]
        if len(others) == 1:
            return others
        return find_all(others, (*TYPES, "group"))  # the last is Xenium Explorer's

    def _roles(self, header: Sequence[str]) -> tuple[list[str], list[str]]:
        return [*self._keys_of(header).values(), *self._type_columns(header)], []

    @property
    def id_column(self) -> str | None:
        """Return the name of the column of cell IDs."""
        return self._keys.get("cell_id")

    def has_several_samples(self) -> bool:
        """Say whether the table can tell the cells of different files apart."""
        return "sample" in self._keys and self._table.text(self._keys["sample"]).nunique() > 1

    def types(self, cells: Table, source_name: str) -> np.ndarray:
        """Return each cell's type."""
        candidates = self._type_columns(list(self._table.frame))
        name = self._table.first_varying(candidates)
        if name is None:
            raise InputError(
                f"Name the column of cell types in {self._table.path.name}, among {listing(self._table.frame, 20)}."
            )
        types = without_rejects(self._table, self._table.text(name))
        rows = self._rows_noting_absent(cells, source_name)
        # A row of -1 picks the appended missing value.
        return np.array([*types, None], object)[rows]

    def fractions(self, cells: Table, source_name: str) -> pd.DataFrame:
        """Return spots × types."""
        rows = self._rows_noting_absent(cells, source_name)
        types = self._value_columns()
        # A row of -1 picks the appended missing value.
        fractions = pd.DataFrame({name: np.append(self._table.numbers(name), np.nan)[rows] for name in types})
        if all("cell_abundance_w_sf" in name for name in types):  # as cell2location names them
            return fractions.rename(columns=lambda name: FRACTION_PREFIX.sub("", name, 1))
        return fractions

    def counts(self) -> AnnData:
        """Return the table's rows × genes, without the control probes."""
        genes = [name for name in self._value_columns() if not _CONTROL.match(name)]
        if not genes:
            raise InputError(f"{self._table.path.name} has no column of counts.")
        values = np.column_stack([self._table.numbers(name).astype(np.float32) for name in genes])
        if np.isnan(values).any():
            raise InputError(f"{self._table.path.name} has {np.isnan(values).sum():,} empty fields. Fill them in.")
        return AnnData(values, var=pd.DataFrame(index=genes))

    def _value_columns(self) -> pd.Index:
        header = self._table.frame.columns
        coordinate_columns = chain.from_iterable(find_axes(header))
        return header.drop([*self._keys.values(), ROW_NAMES, *coordinate_columns], errors="ignore")

    def _rows_noting_absent(self, cells: Table, source_name: str) -> np.ndarray:
        rows = self.rows(cells, source_name)
        n_absent = int((rows < 0).sum())
        if n_absent:
            name = self._table.path.name
            logger.info(f"{n_absent:,} of {len(rows):,} cells are not in {name}, so they have no type.")
        return rows

    def rows(self, cells: Table, source_name: str) -> np.ndarray:
        """Return the row of each cell, or -1. The cells' columns are named by their roles.

        `source_name` is the name of the cells' file or output folder. It stands in for a column of samples.
        """
        name = self._table.path.name
        row_keys = {role: self._table.text(column) for role, column in self._keys.items()}
        cell_keys = {}
        for role in row_keys:
            column = find(cells.frame, [simplified(role)])
            if column:
                cell_keys[role] = cells.text(column)
        if "cell_id" not in cell_keys:
            raise InputError(f"To join {name}, both tables need a column of cell IDs. Name it with `id_key`.")
        # There may be a file for each image, and one table for the cohort.
        if "sample" not in cell_keys and self.has_several_samples():
            sample = self._sample_named_like(source_name, cells.path, row_keys["sample"])
            cell_keys["sample"] = pd.Series(sample, index=cells.frame.index)
        if self._ids_are_row_numbers(row_keys["cell_id"]) and not row_keys["cell_id"].isin(cell_keys["cell_id"]).all():
            raise InputError(f"The first column of {name} only counts its rows. Name its cell IDs with `id_key`.")

        row_index = _distinct_index([row_keys[role] for role in cell_keys], name)
        cell_index = _distinct_index(list(cell_keys.values()), "the table of cells")
        rows = row_index.get_indexer(cell_index)
        if (rows < 0).all():
            raise InputError(
                f"No cell ID in {name} ({listing(row_keys['cell_id'], 3)}) matches one of the cells' "
                f"({listing(cell_keys['cell_id'], 3)})."
            )
        return rows

    def _sample_named_like(self, source_name: str, cells_path: Path, samples: pd.Series) -> str:
        """Return the sample after which the cells' file or output folder is named."""
        names = list(samples.dropna().unique())
        if source_name in names:
            return source_name
        for sample in names:
            if stem(Path(sample)) == source_name:  # the sample may be named after its image, as in "slide.tif"
                return sample
        source = cells_path.name if stem(cells_path) == source_name else source_name
        raise InputError(
            f"{source} has no column of samples, and its name is none of those in {self._table.path.name} "
            f"({listing(samples.unique(), 3)}). Rename it, or add the column."
        )

    def _ids_are_row_numbers(self, ids: pd.Series) -> bool:
        """Say whether the IDs are only the index that pandas writes by default."""
        if self._keys["cell_id"] != ROW_NAMES:
            return False
        return list(ids) == [str(row) for row in range(len(ids))]


def _distinct_index(keys: list[pd.Series], where: str) -> pd.MultiIndex:
    """Return the index to join on, or refuse one with repeats."""
    index = pd.MultiIndex.from_arrays(keys)
    if not index.is_unique:
        raise InputError(
            f"{index.duplicated().sum():,} IDs in {where} are repeats, so the tables cannot be joined. If IDs "
            "start again in each sample or field of view, both tables need that column."
        )
    return index
