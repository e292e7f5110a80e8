"""`io.read_cells`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from hrchy_sc._input.build import from_table
from hrchy_sc._input.columns import FRACTION_PREFIX, IDS, SAMPLES, TYPES, axes_in, find, find_all, find_named
from hrchy_sc._input.names import simplified
from hrchy_sc._messages import InputError, listing

from ._counts import is_10x, read_10x, rows_by_barcode, with_counts
from ._output_folders import files_in, sample_name
from ._second_table import SecondTable
from ._table import Table, read_table, stem
from ._vendors import is_qupath, marker_phenotypes, only_cells, without_rejects


def read_cells(
    path: str | os.PathLike[str],
    *,
    cell_types: str | os.PathLike[str] | None = None,
    proportions: str | os.PathLike[str] | Sequence[str] | None = None,
    counts: str | os.PathLike[str] | None = None,
    coordinate_keys: Sequence[str] | None = None,
    cell_type_key: str | None = None,
    library_key: str | None = None,
    id_key: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> AnnData:
    """Read a table with a row for each cell or spot: CSV or TSV, compressed or not, Parquet or Excel.

    The columns of Xenium, Visium, CosMx, MERSCOPE, QuPath, inForm, HALO, steinbock and RCTD are recognised, in any
    letter case. Empty fields and `NA` are missing values. Spots beside the tissue and QuPath's annotations are left
    out, with a count.

    Parameters
    ----------
    path
        The table with the coordinates. Or an output folder of Space Ranger or Xenium, whose counts are read too: for
        Visium HD those of the 8 µm bins, unless the folder is that of another size.
    cell_types
        A second table with the cell types, joined by cell ID, and by sample and field of view if both have them.
    proportions
        For spots: a second table with a column for each cell type, or a list of such columns in the first. Columns
        that start with `frac_` or `prop_` are found without it; beside a column of types, only if they sum to 1.
    counts
        A count matrix, joined by cell ID: an h5 file or a matrix folder of 10x Genomics, or a table with a row for each
        cell and a column for each gene or protein. Control probes are left out.
    coordinate_keys, cell_type_key, library_key, id_key
        The columns with the 2 or 3 coordinates, the types, the samples and the IDs, if they have other names.
    decimal
        The decimal mark, if the file leaves it in doubt.
    encoding
        The encoding of the text.

    Returns
    -------
    An AnnData with any counts in `X`, `obsm["spatial"]`, `obs["sample"]` (the file's name if no column has it),
    `obs["cell_type"]` or `obsm["proportions"]` if there are any, and the other columns in `obs`.

    Examples
    --------
    >>> pd.DataFrame({"X": [1, 2], "Y": [5, 6], "Phenotype": ["B", "T"]}).to_csv("cells.csv", index=False)
    >>> list(hs.io.read_cells("cells.csv").obs["cell_type"])
    ['B', 'T']
    """
    path = Path(path)
    sample = stem(path)
    if path.is_dir():
        sample = sample_name(path)
        path, own_counts = files_in(path)
        counts = counts or own_counts

    def read_second(file: str | os.PathLike[str], type_key: str | None = None) -> SecondTable:
        return SecondTable(Path(file), type_key, library_key, id_key, encoding, decimal)

    types_table = None if cell_types is None else read_second(cell_types, cell_type_key)
    fractions_table = read_second(proportions) if isinstance(proportions, str | os.PathLike) else None
    counts_table = None if counts is None or is_10x(Path(counts)) else read_second(counts)

    finder = _ColumnFinder(
        coordinate_keys=coordinate_keys,
        cell_type_key=cell_type_key,
        library_key=library_key,
        id_key=id_key,
        has_types=types_table is None,
        second_table=types_table or fractions_table or counts_table,
    )
    table = only_cells(read_table(path, finder.roles, encoding, decimal))
    axes = axes_in(list(table.frame), coordinate_keys)
    xy = _coordinates(table, axes)
    obs = _obs(table, finder, axes)

    if types_table is not None:
        types = types_table.types(Table(path, obs), sample)
        obs = obs.rename(columns={"cell_type": "cell_type_in_file"})
        obs["cell_type"] = types

    if fractions_table is not None:
        fractions = fractions_table.fractions(Table(path, obs), sample)
    elif proportions is not None and not isinstance(proportions, os.PathLike):
        obs, fractions = _split_named_fractions(table, obs, proportions)
    else:
        obs, fractions = _split_prefixed_fractions(table, obs)

    if counts_table is not None:
        matrix = counts_table.counts()
        rows = counts_table.rows(Table(path, obs), sample)
    elif counts is not None:
        matrix = read_10x(Path(counts))
        rows = rows_by_barcode(obs.get("cell_id"), matrix, Path(counts).name)

    if "sample" not in obs:
        obs.insert(0, "sample", sample)
    has_distinct_ids = "cell_id" in obs and obs["cell_id"].notna().all() and obs["cell_id"].is_unique
    ids = obs.pop("cell_id") if has_distinct_ids else None
    cells = from_table(obs, xy, fractions, ids)
    if counts is None:
        return cells
    return with_counts(cells, rows, matrix, Path(counts).name)


@dataclass(frozen=True, kw_only=True)
class _ColumnFinder:
    """Finds the columns of the table of cells in a header: those that the user named, or else the usual ones."""

    coordinate_keys: Sequence[str] | None
    cell_type_key: str | None
    library_key: str | None
    id_key: str | None
    has_types: bool
    """False if the types come from a second table."""
    second_table: SecondTable | None

    def type_columns(self, header: Sequence[str]) -> list[str]:
        """Return the columns that may hold the cell types."""
        if not self.has_types:
            return []
        if self.cell_type_key is None:
            return find_all(header, TYPES)
        return [find_named(header, self.cell_type_key)]

    def key_columns(self, header: Sequence[str]) -> dict[str, str]:
        """Return the columns for "sample" and "cell_id", where there are any."""
        if self.second_table is None:
            id_column = find(header, IDS, self.id_key)
        elif self.second_table.id_column == "cell_ID" and "cell_ID" in header:  # CosMx, which may have "cell_id" too
            id_column = "cell_ID"
        else:  # `id_key` may name the column of only one of the tables
            preferred = simplified(self.id_key or IDS[0])
            id_column = find(header, (preferred, *IDS))
        sample_names = [name for name in SAMPLES if name != "roi" or not is_qupath(header)]
        found = {"sample": find(header, sample_names, self.library_key), "cell_id": id_column}
        return {role: name for role, name in found.items() if name is not None}

    def roles(self, header: Sequence[str]) -> tuple[list[str], list[str]]:
        """Return the columns of text and those of coordinates, for `read_table`."""
        axes = axes_in(header, self.coordinate_keys)
        text_columns = [*self.type_columns(header), *self.key_columns(header).values()]
        return text_columns, list(chain.from_iterable(axes))


def _obs(table: Table, finder: _ColumnFinder, axes: list[list[str]]) -> pd.DataFrame:
    """Return the table without its coordinates, and with "cell_type", "sample" and "cell_id" first, as text."""
    header = list(table.frame)
    type_column = _type_column(table, finder.type_columns(header))
    column_of_role = finder.key_columns(header)
    if type_column is not None:
        column_of_role = {"cell_type": type_column} | column_of_role

    labels = pd.DataFrame({role: table.text(name) for role, name in column_of_role.items()}, table.frame.index)
    others = table.frame.drop(columns=[*column_of_role.values(), *chain.from_iterable(axes)])
    others = others.rename(columns={role: f"{role}_in_file" for role in column_of_role})
    obs = pd.concat([labels, others], axis=1)
    if "sample" in obs and obs["sample"].isna().all():
        del obs["sample"]

    if type_column is not None:
        obs["cell_type"] = without_rejects(table, obs["cell_type"])
    elif finder.has_types:
        phenotypes = marker_phenotypes(table)
        if phenotypes is not None:
            obs["cell_type"] = phenotypes
    return obs


def _split_named_fractions(table: Table, obs: pd.DataFrame, keys: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `obs` without these columns, and the columns as numbers."""
    columns = [find_named(obs, key) for key in keys]
    fractions = pd.DataFrame({name: table.numbers(name) for name in columns})
    return obs.drop(columns=list(fractions)), fractions


def _split_prefixed_fractions(table: Table, obs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Do the same for columns such as `frac_Tumour`, if there are any that hold fractions of cell types."""
    columns = [name for name in obs if FRACTION_PREFIX.match(name)]
    if len(columns) < 2:
        return obs, None
    fractions = pd.DataFrame({FRACTION_PREFIX.sub("", name, 1): table.numbers(name) for name in columns})
    # Beside cell types, columns such as `frac_mito` are measurements, which do not add up to a whole.
    sums_to_one = fractions.sum(axis=1).between(0.95, 1.05)
    if "cell_type" not in obs or sums_to_one.mean() > 0.5:
        return obs.drop(columns=columns), fractions
    return obs, None


def _type_column(table: Table, candidates: list[str]) -> str | None:
    """Choose among the columns with a usual name. One that is the same for all cells gives way to any other."""
    chosen = table.first_varying(candidates)
    # `find` refuses two columns whose names differ only in case or spacing.
    return find(candidates, [simplified(chosen)]) if chosen else None


def _coordinates(table: Table, axes: list[list[str]]) -> np.ndarray:
    if len(axes) not in {2, 3}:
        raise InputError(
            f"{table.path.name} has no coordinates under a known name. Name its 2 or 3 coordinate columns, among "
            f"{listing(table.frame, 20)}."
        )
    coordinates = []
    for columns in axes:
        values = [table.numbers(name) for name in columns]
        coordinates.append(np.mean(values, axis=0))
    xy = np.column_stack(coordinates)
    has_constant_z = xy.shape[1] == 3 and len(np.unique(xy[:, 2])) == 1
    if has_constant_z:
        xy = xy[:, :2]

    bad_lines = table.frame.index[~np.isfinite(xy).all(axis=1)]
    if len(bad_lines):
        raise InputError(
            f"{table.path.name}: {len(bad_lines):,} rows lack a coordinate, first on line {bad_lines[0]}. Remove them."
        )
    if len(xy) > 4 and xy[-1].all() and np.allclose(xy[-1], xy[:-1].sum(axis=0), rtol=1e-6):
        raise InputError(f"{table.path.name}: line {table.frame.index[-1]} is a total of the rows above. Remove it.")
    return xy
