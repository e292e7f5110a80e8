"""A delimited text file, a Parquet file or an Excel workbook as a DataFrame."""

import csv
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile

import fsspec
import numpy as np
import pandas as pd

from hrchy_sc._input.names import as_text
from hrchy_sc._messages import InputError, listing

# "None" and "null" are not here, because they can be the name of a cell type.
MISSING = ["", "NA", "#N/A", "N/A", "n/a", "NaN", "nan"]

ROW_NAMES = "Unnamed: 0"

Roles = Callable[[Sequence[str]], tuple[list[str], list[str]]]
"""Maps a header to the columns that must be read as text, and those of the coordinates."""

_PREVIEW_LINES = 300
_HEADER_WITHIN_LINES = 30
# Space Ranger 1 wrote its positions without a header.
_VISIUM_ROW = re.compile(r"[^,]+-\d+,[01](,\d+){2}(,-?[\d.]+){2}\s*")
_VISIUM_HEADER = ["barcode", "in_tissue", "array_row", "array_col", "pxl_row_in_fullres", "pxl_col_in_fullres"]
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_MARKED_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)+([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([.,]\d{3})+")


@dataclass(frozen=True)
class Table:
    """A file's rows. Its index is their line numbers, for messages."""

    path: Path
    frame: pd.DataFrame

    def numbers(self, column: str) -> np.ndarray:
        """Return a column as floats, or name the first value that is not one."""
        fields = self.frame[column]
        values = pd.to_numeric(fields, errors="coerce")
        bad = fields[values.isna() & fields.notna()]
        if len(bad):
            raise InputError(
                f"{self.path.name}, line {bad.index[0]}: {bad.iloc[0]!r} in column {column!r} is not a plain number. "
                "Remove units, thousands separators and rows that are no cells, or give the `decimal` mark."
            )
        return values.to_numpy(float, na_value=np.nan)

    def first_varying(self, columns: Sequence[str]) -> str | None:
        """Return the first of these columns that has several values, or else the first."""
        for name in columns:
            if self.frame[name].nunique() > 1:
                return name
        return columns[0] if columns else None

    def text(self, column: str) -> pd.Series:
        """Return a column as text, with plain spaces and none around it."""
        codes, uniques = pd.factorize(self.frame[column])
        cleaned = [as_text(value).replace("\xa0", " ").strip() for value in uniques]
        # A missing value has the code -1, which picks the appended "".
        names = pd.Series([*cleaned, ""], dtype=object)
        names = names.mask(names.isin(MISSING))
        return names.iloc[codes].set_axis(self.frame.index)


def stem(path: Path) -> str:
    """Return a file's name without its format and its compression."""
    return Path(path.stem).stem if path.suffix.lower() in {".gz", ".bz2", ".xz", ".zip"} else path.stem


def read_table(path: Path, roles: Roles, encoding: str, decimal: str | None) -> Table:
    """Read a table. Its header is the line in which `roles` finds columns."""
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    try:
        if path.suffix.lower() in {".parquet", ".pq"}:
            frame = _read_parquet(path)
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
        reason = " ".join(str(error).split())
        raise InputError(f"{path.name} cannot be read as a table: {reason}") from error
    frame = frame.rename(columns=lambda name: str(name).strip()).dropna(how="all")
    if frame.empty:
        raise InputError(f"{path.name} has no rows.")
    has_values = frame.notna().any()
    has_name = ~frame.columns.str.startswith("Unnamed: ")
    return Table(path, frame.loc[:, has_values | has_name])


def _read_parquet(path: Path) -> pd.DataFrame:
    frame = pd.read_parquet(path)
    index_counts_rows = frame.index.name is None and frame.index.dtype.kind == "i"
    frame = frame.reset_index(drop=index_counts_rows)
    frame = frame.rename(columns={"index": ROW_NAMES})
    frame.index += 1
    return frame


def _read_workbook(path: Path, roles: Roles, decimal: str | None) -> pd.DataFrame:
    """Read the one sheet that has the table, as if it had been saved as text."""
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, keep_default_na=False)
    scores = {}
    for name, sheet in sheets.items():
        first_rows = sheet.to_numpy()[:_HEADER_WITHIN_LINES]
        row_scores = [_header_score(roles, list(map(str, row))) for row in first_rows]
        scores[name] = max(row_scores, default=())
    best = [name for name in sheets if scores[name] == max(scores.values())]
    if len(best) > 1:
        raise InputError(f"{path.name} has tables on the sheets {listing(best)}. Save each as a file of its own.")
    with TemporaryDirectory() as folder:
        text_file = Path(folder, path.name)
        sheets[best[0]].to_csv(text_file, sep="\t", header=False, index=False)
        return _read_text(text_file, roles, "utf-8", decimal or ".")


def _read_text(path: Path, roles: Roles, encoding: str, decimal: str | None) -> pd.DataFrame:
    """Infer the header, the separator and the decimal mark from the first lines, and then read the whole file."""
    with fsspec.open(path, "rt", compression="infer", encoding=encoding, expand=False) as file:
        preview = list(islice(file, _PREVIEW_LINES))
    data_start, sep, header = _find_header(path, preview, roles)
    text_columns, coordinate_columns = roles(header)
    repeated = [name for name in text_columns + coordinate_columns if header.count(name) > 1]
    if repeated:
        raise InputError(f"{path.name} has more than one column {listing(repeated)}.")

    rows = [row for row in csv.reader(preview[data_start:], delimiter=sep) if "".join(row).strip()]
    header = _with_unnamed_column(header, rows)
    if rows and len(rows[0]) > len(header):
        raise InputError(f"{path.name} has more fields in its first row than in its header. Is a separator unquoted?")
    distinct_names = [f"{name}.{i}" if name in header[:i] else name for i, name in enumerate(header)]
    read = partial(
        pd.read_csv,
        path,
        sep=sep,
        skiprows=data_start,
        header=None,
        names=distinct_names,
        encoding=encoding,
        keep_default_na=False,
        na_values=MISSING,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    )

    if not decimal:
        fields = _fields_by_column(header, rows)
        coordinates = _fields_of(fields, coordinate_columns)
        coordinates = [value for value in coordinates if value not in MISSING]
        preview_is_ambiguous = all(map(_MAYBE_THOUSANDS.fullmatch, _with_mark(coordinates)))
        if coordinate_columns and preview_is_ambiguous:
            all_coordinates = read(usecols=coordinate_columns, dtype=str)
            coordinates = all_coordinates.melt()["value"].dropna().tolist()
        other_columns = [name for name in fields if name not in text_columns]
        others = _fields_of(fields, other_columns)
        if not coordinate_columns:
            _refuse_thousands(path, others, sep)
        decimal = _decimal_mark(path, coordinates, others)

    frame = read(dtype=dict.fromkeys([*text_columns, ROW_NAMES], str), decimal=decimal)
    frame.index += data_start + 1
    return frame


def _find_header(path: Path, preview: list[str], roles: Roles) -> tuple[int, str, list[str]]:
    """Return the number of lines before the data, the separator and the columns' names.

    The header is the first line that names the columns that we need, or else the first with several fields.
    """
    candidates = []
    for line_number, line in enumerate(preview[:_HEADER_WITHIN_LINES], start=1):
        for sep in "\t;,|":
            fields = next(csv.reader([line], delimiter=sep), [])
            if len(fields) > 1:
                candidates.append((line_number, sep, _column_names(fields)))
    if not candidates:
        raise InputError(f"{path.name} has no header with columns separated by commas, semicolons or tabs.")
    if _VISIUM_ROW.fullmatch(preview[0]):
        return 0, ",", list(_VISIUM_HEADER)

    def score(candidate: tuple[int, str, list[str]]) -> tuple[tuple[bool, bool], bool]:
        _, _, names = candidate
        n_named = sum(name != "" for name in names)
        return _header_score(roles, names), n_named > 1

    line_number, sep, names = max(candidates, key=score)
    header = [name or f"Unnamed: {i}" for i, name in enumerate(names)]
    return line_number, sep, header


def _column_names(fields: list[str]) -> list[str]:
    """Trim the names. pandas and R leave that of the row names empty."""
    names = [field.strip() for field in fields]
    names[0] = names[0] or ROW_NAMES
    return names


def _header_score(roles: Roles, names: list[str]) -> tuple[bool, bool]:
    """Say whether these names include coordinates, and whether they include a column of text that we need."""
    try:
        text_columns, coordinate_columns = roles(names)
    except InputError:
        return False, False
    return bool(coordinate_columns), bool(text_columns)


def _with_unnamed_column(header: list[str], rows: list[list[str]]) -> list[str]:
    """Add a name if the rows have one more field than the header."""
    complete_rows = rows[:-1] or rows  # the preview may end inside a quoted field
    if not rows or any(len(row) != len(header) + 1 for row in complete_rows):
        return header
    if any(row[-1].strip() for row in rows):  # R's `write.table` gives the row names no header
        return [ROW_NAMES, *header]
    return [*header, "Unnamed: end"]  # some programs end each row with a separator


def _fields_by_column(header: list[str], rows: list[list[str]]) -> dict[str, list[str]]:
    fields = {}
    for i, name in enumerate(header):
        fields[name] = [row[i].strip() for row in rows if i < len(row)]
    return fields


def _fields_of(fields: dict[str, list[str]], columns: list[str]) -> list[str]:
    return list(chain.from_iterable(fields[name] for name in columns))


def _with_mark(values: list[str]) -> list[str]:
    return [value for value in values if "," in value or "." in value]


def _decimal_mark(path: Path, coordinates: list[str], others: list[str]) -> str:
    """Infer the decimal mark from the coordinates or, if those are whole numbers, from the other fields."""
    marked = _with_mark(coordinates)
    if 1 < len(marked) < len(coordinates) and all(map(_MAYBE_THOUSANDS.fullmatch, marked)):
        raise _ambiguous_mark(path, marked[0])
    examples = (marked or others)[:10_000]
    return "," if any(map(_DECIMAL_COMMA.fullmatch, examples)) else "."


def _refuse_thousands(path: Path, fields: list[str], sep: str) -> None:
    """Refuse counts or days in which a mark is only ever followed by three digits, as in "1,200"."""
    numbers = [field for field in set(fields) if _MARKED_NUMBER.fullmatch(field)]
    # Programs that group thousands with points separate their fields with semicolons.
    for mark in ",." if sep == ";" else ",":
        marked = sorted(number for number in numbers if mark in number)
        if marked and all(map(_MAYBE_THOUSANDS.fullmatch, marked)):
            raise _ambiguous_mark(path, marked[0])


def _ambiguous_mark(path: Path, example: str) -> InputError:
    return InputError(
        f"{path.name}: the mark in values such as {example!r} may be a decimal mark or a thousands separator. Save "
        "the file without thousands separators, or give the `decimal` mark."
    )
