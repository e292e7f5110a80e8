"""`io.read_cells`."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from hrchy_sc._input.build import from_table
from hrchy_sc._input.columns import FRACTION_PREFIX, IDS, SAMPLES, TYPES, axes_in, find, find_all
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
    joining = library_key, id_key, encoding, decimal
    of_types = None if cell_types is None else SecondTable(Path(cell_types), cell_type_key, *joining)
    of_fractions = (
        SecondTable(Path(proportions), None, *joining) if isinstance(proportions, str | os.PathLike) else None
    )
    of_counts = None if counts is None or is_10x(Path(counts)) else SecondTable(Path(counts), None, *joining)
    second = of_types or of_fractions or of_counts

    def types_of(header: Sequence[str]) -> list[str]:
        if of_types is not None:
            return []
        return find_all(header, TYPES) if cell_type_key is None else [str(find(header, (), cell_type_key))]

    def keys_of(header: Sequence[str]) -> dict[str, str]:
        samples = [name for name in SAMPLES if name != "roi" or not is_qupath(header)]
        if second is None:
            ids = find(header, IDS, id_key)
        elif second.id_column == "cell_ID" and "cell_ID" in header:  # CosMx, which may have "cell_id" too
            ids = "cell_ID"
        else:  # `id_key` may name the column of only one of the tables
            ids = find(header, (simplified(id_key or IDS[0]), *IDS))
        found = {"sample": find(header, samples, library_key), "cell_id": ids}
        return {role: name for role, name in found.items() if name is not None}

    def roles(header: Sequence[str]) -> tuple[list[str], list[str]]:
        axes = [name for axis in axes_in(header, coordinate_keys) for name in axis]
        return [*types_of(header), *keys_of(header).values()], axes

    table = only_cells(read_table(path, roles, encoding, decimal))
    header = list(table.frame)
    axes = axes_in(header, coordinate_keys)
    xy = _coordinates(table, axes)
    types = _type_column(table, types_of(header))
    labels = ({} if types is None else {"cell_type": types}) | keys_of(header)
    obs = table.frame.drop(columns=[*labels.values(), *(name for axis in axes for name in axis)])
    obs = obs.rename(columns={role: f"{role}_in_file" for role in labels})
    obs = pd.concat([pd.DataFrame({role: table.text(name) for role, name in labels.items()}, obs.index), obs], axis=1)
    if "sample" in obs and obs["sample"].isna().all():
        del obs["sample"]
    if types is not None:
        obs["cell_type"] = without_rejects(table, obs["cell_type"])
    elif of_types is None and (phenotypes := marker_phenotypes(table)) is not None:
        obs["cell_type"] = phenotypes

    fractions = None
    if of_types is not None:
        joined = of_types.types(Table(path, obs))
        obs = obs.rename(columns={"cell_type": "cell_type_in_file"}).assign(cell_type=joined)
    if of_fractions is not None:
        fractions = of_fractions.fractions(Table(path, obs))
    elif proportions is not None and not isinstance(proportions, os.PathLike):
        fractions = pd.DataFrame(
            {name: table.numbers(name) for name in (str(find(obs, (), key)) for key in proportions)}
        )
        obs = obs.drop(columns=list(fractions))
    elif len(prefixed := list(filter(FRACTION_PREFIX.match, obs))) > 1:
        parts = pd.DataFrame({FRACTION_PREFIX.sub("", name, 1): table.numbers(name) for name in prefixed})
        # Beside cell types, columns such as `frac_mito` are measurements, which do not add up to a whole.
        if "cell_type" not in obs or parts.sum(axis=1).between(0.95, 1.05).mean() > 0.5:
            fractions, obs = parts, obs.drop(columns=prefixed)

    if of_counts is not None:
        matrix, rows = of_counts.counts(), of_counts.rows(Table(path, obs))
    elif counts is not None:
        matrix = read_10x(Path(counts))
        rows = rows_by_barcode(obs.get("cell_id"), matrix, Path(counts).name)

    if "sample" not in obs:
        obs.insert(0, "sample", sample)
    ids = obs.pop("cell_id") if "cell_id" in obs and obs["cell_id"].notna().all() and obs["cell_id"].is_unique else None
    cells = from_table(obs, xy, fractions, ids)
    return cells if counts is None else with_counts(cells, rows, matrix, Path(counts).name)


def _type_column(table: Table, candidates: list[str]) -> str | None:
    """Choose among the columns with a usual name. One that is the same for all cells gives way to any other."""
    chosen = table.most_telling(candidates)
    # `find` refuses two columns whose names differ only in case or spacing.
    return find(candidates, [simplified(chosen)]) if chosen else None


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
    if len(xy) > 4 and xy[-1].all() and np.allclose(xy[-1], xy[:-1].sum(axis=0), rtol=1e-6):
        raise InputError(f"{table.path.name}: line {table.frame.index[-1]} is a total of the rows above. Remove it.")
    return xy
