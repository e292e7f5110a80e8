"""`io.read_cells`."""

import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from hrchy_sc._messages import InputError, listing, logger
from hrchy_sc._store.build import from_table

from ._columns import FRACTION_PREFIX, IDS, SAMPLES, TYPES, find, find_axes
from ._table import Table, read_table


def read_cells(
    path: str | os.PathLike[str],
    *,
    cell_types: str | os.PathLike[str] | None = None,
    proportions: str | os.PathLike[str] | Sequence[str] | None = None,
    coordinate_keys: Sequence[str] | None = None,
    cell_type_key: str | None = None,
    library_key: str | None = None,
    id_key: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> AnnData:
    """Read a table with a row for each cell or spot: CSV or TSV, compressed or not, or Parquet.

    The columns of Xenium, CosMx, MERSCOPE, QuPath, inForm, HALO, steinbock and RCTD are recognised, in any letter
    case. Empty fields and `NA` are missing values.

    Parameters
    ----------
    path
        The table with the coordinates.
    cell_types
        A second table with the cell types, joined by cell ID, and by sample and field of view if both have them.
    proportions
        For spots: a second table with a column for each cell type, or a list of such columns in the first. Columns
        that start with `frac_` or `prop_` are found without it.
    coordinate_keys, cell_type_key, library_key, id_key
        The columns with the 2 or 3 coordinates, the types, the samples and the IDs, if they have other names.
    decimal
        The decimal mark, if the file leaves it in doubt.
    encoding
        The encoding of the text.

    Returns
    -------
    An AnnData without `X`, with `obsm["spatial"]`, `obs["sample"]` (the file's name if no column has it),
    `obs["cell_type"]` or `obsm["proportions"]` if there are any, and the other columns in `obs`.

    Examples
    --------
    >>> pd.DataFrame({"X": [1, 2], "Y": [5, 6], "Phenotype": ["B", "T"]}).to_csv("cells.csv", index=False)
    >>> list(hs.io.read_cells("cells.csv").obs["cell_type"])
    ['B', 'T']
    """
    own_type_key = cell_type_key if cell_types is None else None

    def axes_of(header: Sequence[str]) -> list[list[str]]:
        return [[str(find(header, (), key))] for key in coordinate_keys] if coordinate_keys else find_axes(header)

    def labels_of(header: Sequence[str]) -> dict[str, str]:
        wanted = {"cell_type": (TYPES, own_type_key), "sample": (SAMPLES, library_key), "cell_id": (IDS, id_key)}
        found = {role: find(header, usual, given) for role, (usual, given) in wanted.items()}
        return {role: name for role, name in found.items() if name is not None}

    def roles(header: Sequence[str]) -> tuple[list[str], list[str]]:
        return list(labels_of(header).values()), [name for axis in axes_of(header) for name in axis]

    table = read_table(path := Path(path), roles, encoding, decimal)
    header = list(table.frame)
    xy, labels = _coordinates(table, axes := axes_of(header)), labels_of(header)
    obs = table.frame.drop(columns=[*labels.values(), *(name for axis in axes for name in axis)])
    obs = obs.rename(columns={role: f"{role}_in_file" for role in labels})
    obs = pd.concat([pd.DataFrame({role: table.text(name) for role, name in labels.items()}, obs.index), obs], axis=1)
    if "sample" in obs and obs["sample"].isna().all():
        del obs["sample"]

    fractions = None
    if cell_types is not None:
        second, rows, keys = _joined(obs, Path(cell_types), id_key, encoding, decimal)
        rest = second.frame.columns.drop(keys)
        name = rest[0] if len(rest) == 1 and cell_type_key is None else find(rest, TYPES, cell_type_key)
        if name is None:
            raise InputError(f"Name the column of cell types in {second.path.name}, among {listing(rest, 20)}.")
        obs["cell_type"] = np.array([*second.text(name), None], object)[rows]
    if isinstance(proportions, str | os.PathLike):
        second, rows, keys = _joined(obs, Path(proportions), id_key, encoding, decimal)
        rest = second.frame.columns.drop([*keys, "Unnamed: 0", *chain(*find_axes(second.frame))], errors="ignore")
        fractions = pd.DataFrame({name: np.append(second.numbers(name), np.nan)[rows] for name in rest})
    elif proportions is not None:
        fractions = pd.DataFrame(
            {name: table.numbers(name) for name in (str(find(obs, (), key)) for key in proportions)}
        )
        obs = obs.drop(columns=list(fractions))
    elif len(prefixed := list(filter(FRACTION_PREFIX.match, obs))) > 1:
        fractions = pd.DataFrame({FRACTION_PREFIX.sub("", name, 1): table.numbers(name) for name in prefixed})
        obs = obs.drop(columns=prefixed)

    if "sample" not in obs:
        obs.insert(0, "sample", stem(path))
    ids = obs.pop("cell_id") if "cell_id" in obs and obs["cell_id"].notna().all() and obs["cell_id"].is_unique else None
    return from_table(obs, xy, fractions, ids)


def stem(path: Path) -> str:
    """Return a file's name without its format and its compression."""
    return Path(path.stem).stem if path.suffix.lower() in {".gz", ".bz2", ".xz", ".zip"} else path.stem


def _coordinates(table: Table, axes: list[list[str]]) -> np.ndarray:
    if len(axes) not in {2, 3}:
        raise InputError(
            f"{table.path.name} has no coordinates under a known name. Name its 2 or 3 coordinate columns, among "
            f"{listing(table.frame, 20)}."
        )
    xy = np.column_stack([np.mean([table.numbers(name) for name in axis], axis=0) for axis in axes])
    if xy.shape[1] == 3 and len(np.unique(xy[:, 2])) == 1:
        xy = xy[:, :2]
    if len(lines := table.frame.index[~np.isfinite(xy).all(axis=1)]):
        raise InputError(
            f"{table.path.name}: {len(lines):,} rows lack a coordinate, first on line {lines[0]}. Remove them."
        )
    return xy


def _joined(
    obs: pd.DataFrame, path: Path, id_key: str | None, encoding: str, decimal: str | None
) -> tuple[Table, np.ndarray, list[str]]:
    """Read a second table. Return it, its row for each cell (-1 for none), and the columns that it was joined by."""

    def keys_of(header: Sequence[str]) -> dict[str, str]:
        usual = {"cell_id": IDS, "sample": SAMPLES, str(find(obs, ["fov"])): ["fov"]}
        found = {role: find(header, names) for role, names in usual.items() if role in obs}
        found |= {"cell_id": id_key} if id_key in header else {}
        return {role: name for role, name in found.items() if name is not None}

    def roles(header: Sequence[str]) -> tuple[list[str], list[str]]:
        return [*keys_of(header).values(), *filter(None, [find(header, TYPES)])], []

    second = read_table(path, roles, encoding, decimal)
    if "cell_id" not in (keys := keys_of(list(second.frame))):
        raise InputError(f"To join {path.name}, both tables need a column of cell IDs. Name it with `id_key`.")
    first = Table(path, obs)
    mine = pd.MultiIndex.from_arrays([first.text(role) for role in keys])
    theirs = pd.MultiIndex.from_arrays([second.text(name) for name in keys.values()])
    for index, where in ((theirs, path.name), (mine, "the table of cells")):
        if not index.is_unique:
            raise InputError(
                f"{index.duplicated().sum():,} IDs in {where} are repeats, so the tables cannot be joined. If IDs "
                "start again in each sample or field of view, both tables need that column."
            )
    rows = theirs.get_indexer(mine)
    if (rows < 0).all():
        raise InputError(
            f"No cell ID in {path.name} ({listing(theirs.get_level_values(0), 3)}) matches one of the cells' "
            f"({listing(mine.get_level_values(0), 3)})."
        )
    if absent := int((rows < 0).sum()):
        logger.info(f"{absent:,} of {len(rows):,} cells are not in {path.name}, so they have no type.")
    return second, rows, list(keys.values())
