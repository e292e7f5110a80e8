"""A second table, with cell types, fractions or counts, and its join to the table of cells."""

import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from hrchy_sc._input.columns import FRACTION_PREFIX, IDS, SAMPLES, TYPES, find, find_all, find_axes
from hrchy_sc._input.names import simplified
from hrchy_sc._messages import InputError, listing, logger

from ._table import ROW_NAMES, Table, read_table, stem
from ._vendors import without_rejects

_CONTROL = re.compile(r"blank[-_]|negprb|negative\d|negcontrol|systemcontrol|falsecode", re.IGNORECASE)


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
        self._cell_type_key, self._given = cell_type_key, {"cell_id": id_key, "sample": library_key}
        self._table = read_table(path, self._roles, encoding, decimal)
        self._keys = self._keys_of(list(self._table.frame))

    def _keys_of(self, header: Sequence[str]) -> dict[str, str]:
        usual = {"cell_id": IDS, "sample": SAMPLES, "fov": ("fov",)}
        found = {role: find(header, [simplified(self._given.get(role) or role), *usual[role]]) for role in usual}
        return {role: name for role, name in found.items() if name is not None}

    def _type_columns(self, header: Sequence[str]) -> list[str]:
        rest = [name for name in header if name not in {*self._keys_of(header).values(), ROW_NAMES}]
        if self._cell_type_key is not None:
            return [str(find(rest, (), self._cell_type_key))]
        return rest if len(rest) == 1 else find_all(rest, (*TYPES, "group"))  # the last is Xenium Explorer's

    def _roles(self, header: Sequence[str]) -> tuple[list[str], list[str]]:
        return [*self._keys_of(header).values(), *self._type_columns(header)], []

    @property
    def id_column(self) -> str | None:
        """Return the name of the column of cell IDs."""
        return self._keys.get("cell_id")

    def has_several_samples(self) -> bool:
        """Say whether the table can tell the cells of different files apart."""
        return "sample" in self._keys and self._table.text(self._keys["sample"]).nunique() > 1

    def types(self, cells: Table) -> np.ndarray:
        """Return each cell's type."""
        name = self._table.most_telling(self._type_columns(list(self._table.frame)))
        if name is None:
            raise InputError(
                f"Name the column of cell types in {self._table.path.name}, among {listing(self._table.frame, 20)}."
            )
        types = without_rejects(self._table, self._table.text(name))
        return np.array([*types, None], object)[self._rows(cells)]

    def fractions(self, cells: Table) -> pd.DataFrame:
        """Return spots × types."""
        rows, types = self._rows(cells), self._value_columns()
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
        return header.drop([*self._keys.values(), ROW_NAMES, *chain(*find_axes(header))], errors="ignore")

    def _rows(self, cells: Table) -> np.ndarray:
        rows = self.rows(cells)
        if absent := int((rows < 0).sum()):
            logger.info(f"{absent:,} of {len(rows):,} cells are not in {self._table.path.name}, so they have no type.")
        return rows

    def rows(self, cells: Table) -> np.ndarray:
        """Return the row of each cell, or -1. The cells' columns are named by their roles."""
        name = self._table.path.name
        theirs = {role: self._table.text(column) for role, column in self._keys.items()}
        mine = {role: cells.text(column) for role in theirs if (column := find(cells.frame, [simplified(role)]))}
        if "cell_id" not in mine:
            raise InputError(f"To join {name}, both tables need a column of cell IDs. Name it with `id_key`.")
        if "sample" not in mine and self.has_several_samples():  # a file for each image, and one table for the cohort
            own = [
                sample
                for sample in theirs["sample"].dropna().unique()
                if stem(cells.path) in {sample, stem(Path(sample))}
            ]
            if not own:
                raise InputError(
                    f"{cells.path.name} has no column of samples, and its name is none of those in {name} "
                    f"({listing(theirs['sample'].unique(), 3)}). Rename it, or add the column."
                )
            mine["sample"] = pd.Series(own[0], index=cells.frame.index)
        counter = self._keys["cell_id"] == ROW_NAMES and list(theirs["cell_id"]) == list(
            map(str, range(len(self._table.frame)))
        )
        if counter and not theirs["cell_id"].isin(mine["cell_id"]).all():
            raise InputError(f"The first column of {name} only counts its rows. Name its cell IDs with `id_key`.")

        wanted, held = (pd.MultiIndex.from_arrays([keys[role] for role in mine]) for keys in (mine, theirs))
        for index, where in ((held, name), (wanted, "the table of cells")):
            if not index.is_unique:
                raise InputError(
                    f"{index.duplicated().sum():,} IDs in {where} are repeats, so the tables cannot be joined. If IDs "
                    "start again in each sample or field of view, both tables need that column."
                )
        rows = held.get_indexer(wanted)
        if (rows < 0).all():
            raise InputError(
                f"No cell ID in {name} ({listing(theirs['cell_id'], 3)}) matches one of the cells' "
                f"({listing(mine['cell_id'], 3)})."
            )
        return rows
