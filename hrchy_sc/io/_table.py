"""A delimited text file, a Parquet file or an Excel workbook as a DataFrame."""

import csv
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile

import fsspec
import numpy as np
import pandas as pd

from hrchy_sc._input.names import as_text
from hrchy_sc._messages import InputError, listing

# "None" and "null" are not here, because they can be the name of a cell type.
MISSING = ["", "NA", "#N/A", "N/A", "NaN", "nan"]

ROW_NAMES = "Unnamed: 0"

Roles = Callable[[Sequence[str]], tuple[list[str], list[str]]]

_HEAD = 300
# Space Ranger 1 wrote its positions without a header.
_VISIUM_ROW = re.compile(r"[^,]+-\d+,[01](,\d+){2}(,-?[\d.]+){2}\s*")
_VISIUM_HEADER = ["barcode", "in_tissue", "array_row", "array_col", "pxl_row_in_fullres", "pxl_col_in_fullres"]
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([.,]\d{3})+")


@dataclass(frozen=True)
class Table:
    """A file's rows. Its index is their line numbers, for messages."""

    path: Path
    frame: pd.DataFrame

    def numbers(self, column: str) -> np.ndarray:
        """Return a column as floats, or name the first value that is not one."""
        values = pd.to_numeric(self.frame[column], errors="coerce")
        if len(bad := self.frame[column][values.isna() & self.frame[column].notna()]):
            raise InputError(
                f"{self.path.name}, line {bad.index[0]}: {bad.iloc[0]!r} in column {column!r} is not a plain number. "
                "Remove units, thousands separators and rows that are no cells, or give the `decimal` mark."
            )
        return values.to_numpy(float, na_value=np.nan)

    def most_telling(self, columns: Sequence[str]) -> str | None:
        """Return the first of these columns that has several values, or else the first."""
        return next((name for name in columns if self.frame[name].nunique() > 1), next(iter(columns), None))

    def text(self, column: str) -> pd.Series:
        """Return a column as text, with plain spaces and none around it."""
        codes, found = pd.factorize(self.frame[column])
        names = pd.Series([as_text(value).replace("\xa0", " ").strip() for value in found] + [""], dtype=object)
        return names.mask(names.isin(MISSING)).iloc[codes].set_axis(self.frame.index)


def stem(path: Path) -> str:
    """Return a file's name without its format and its compression."""
    return Path(path.stem).stem if path.suffix.lower() in {".gz", ".bz2", ".xz", ".zip"} else path.stem


def read_table(
    path: Path,
    roles: Roles,
    encoding: str,
    decimal: str | None,
) -> Table:
    """Read a table. `roles` maps a header to its columns of text and of coordinates; the header has some of those."""
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    try:
        if path.suffix.lower() in {".parquet", ".pq"}:
            frame = pd.read_parquet(path)
            frame = frame.reset_index(drop=frame.index.name is None and frame.index.dtype.kind == "i")
            frame = frame.rename(columns={"index": ROW_NAMES})
            frame.index += 1
        elif path.suffix.lower() in {".xlsx", ".xlsm"}:
            frame = _read_workbook(path, roles, decimal)
        else:
            frame = _read_text(path, roles, encoding, decimal)
    except UnicodeError as error:
        raise InputError(
            f"{path.name} is not {encoding} text. Save it as CSV UTF-8, or give its `encoding`, such as 'cp1252' or "
            "'utf-16'."
        ) from error
    except InputError:
        raise
    except (ValueError, OSError, EOFError, LookupError, csv.Error, BadZipFile) as error:
        raise InputError(f"{path.name} cannot be read as a table: {' '.join(str(error).split())}") from error
    frame = frame.rename(columns=lambda name: str(name).strip()).dropna(how="all")
    if frame.empty:
        raise InputError(f"{path.name} has no rows.")
    return Table(path, frame.loc[:, frame.notna().any() | ~frame.columns.str.startswith("Unnamed: ")])


def _read_workbook(path: Path, roles: Roles, decimal: str | None) -> pd.DataFrame:
    """Read the one sheet that has the table, as if it had been saved as text."""
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, keep_default_na=False)
    found = {
        name: max((_names_roles(roles, [str(value) for value in row]) for row in sheet.to_numpy()[:30]), default=())
        for name, sheet in sheets.items()
    }
    best = [name for name in sheets if found[name] == max(found.values())]
    if len(best) > 1:
        raise InputError(f"{path.name} has tables on the sheets {listing(best)}. Save each as a file of its own.")
    with TemporaryDirectory() as folder:
        text = Path(folder, path.name)
        sheets[best[0]].to_csv(text, sep="\t", header=False, index=False)
        return _read_text(text, roles, "utf-8", decimal or ".")


def _read_text(path: Path, roles: Roles, encoding: str, decimal: str | None) -> pd.DataFrame:
    with fsspec.open(path, "rt", compression="infer", encoding=encoding, expand=False) as file:
        head = list(islice(file, _HEAD))
    # The header is the first line that names the columns that we need, or else the first with several fields.
    lines = [
        (i, sep, next(csv.reader([line], delimiter=sep), [])) for i, line in enumerate(head[:30]) for sep in "\t;,|"
    ]
    lines = [(i, sep, _header(names)) for i, sep, names in lines if len(names) > 1]
    if not lines:
        raise InputError(f"{path.name} has no header with columns separated by commas, semicolons or tabs.")
    skip, sep, header = max(lines, key=lambda line: (_names_roles(roles, line[2]), sum(map(bool, line[2])) > 1))
    if _VISIUM_ROW.fullmatch(head[0]):
        skip, sep, header = -1, ",", _VISIUM_HEADER
    header = [name or f"Unnamed: {i}" for i, name in enumerate(header)]
    text, axes = roles(header)
    if twice := [name for name in text + axes if header.count(name) > 1]:
        raise InputError(f"{path.name} has more than one column {listing(twice)}.")

    rows = [row for row in csv.reader(head[skip + 1 :], delimiter=sep) if any(field.strip() for field in row)]
    # R's `write.table` gives the row names no header; some programs end each row with a separator.
    if rows and all(len(row) == len(header) + 1 for row in rows[:-1] or rows):
        header = [ROW_NAMES, *header] if any(row[-1].strip() for row in rows) else [*header, "Unnamed: end"]
    if rows and len(rows[0]) > len(header):
        raise InputError(f"{path.name} has more fields in its first row than in its header. Is a separator unquoted?")
    fields = {name: [row[i].strip() for row in rows if i < len(row)] for i, name in enumerate(header)}
    read = partial(
        pd.read_csv,
        path,
        sep=sep,
        skiprows=skip + 1,
        header=None,
        names=[name if name not in header[:i] else f"{name}.{i}" for i, name in enumerate(header)],
        encoding=encoding,
        keep_default_na=False,
        na_values=MISSING,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    )
    coordinates = [value for name in axes for value in fields[name] if value not in MISSING]
    if axes and not decimal and all(map(_GROUPED.fullmatch, _marked(coordinates))):  # the first rows do not tell
        coordinates = read(usecols=axes, dtype=str).melt()["value"].dropna().tolist()
    others = [value for name, values in fields.items() if name not in text for value in values]
    frame = read(
        dtype=dict.fromkeys([*text, ROW_NAMES], str), decimal=decimal or _decimal_mark(path, coordinates, others)
    )
    frame.index += skip + 2
    return frame


def _header(fields: list[str]) -> list[str]:
    """Trim the names. pandas and R leave that of the row names empty."""
    return [fields[0].strip() or ROW_NAMES, *(name.strip() for name in fields[1:])]


def _names_roles(roles: Roles, names: list[str]) -> tuple[bool, bool]:
    try:
        text, axes = roles(names)
    except InputError:
        return False, False
    return bool(axes), bool(text)


def _marked(values: list[str]) -> list[str]:
    return [value for value in values if "," in value or "." in value]


def _decimal_mark(path: Path, coordinates: list[str], others: list[str]) -> str:
    marked = _marked(coordinates)
    if 1 < len(marked) < len(coordinates) and all(map(_GROUPED.fullmatch, marked)):
        raise InputError(
            f"{path.name}: the mark in coordinates such as {marked[0]!r} may be a decimal mark or a thousands "
            "separator. Save the file without thousands separators, or give the `decimal` mark."
        )
    return "," if any(map(_DECIMAL_COMMA.fullmatch, (marked or others)[:10_000])) else "."
