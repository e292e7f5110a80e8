"""Tables that are safe to open in a spreadsheet."""

import codecs
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

from hrchy_sc._input.names import as_text

FORMULA = r"\s*[-=+@]"
"""The start of any text that a spreadsheet would run as a formula."""


def write_csv(table: pd.DataFrame, path: Path, marked: bool = True) -> None:
    """Write a table, with an apostrophe before text that would run as a formula.

    If `marked`, the file starts with a byte order mark, which tells spreadsheets that it is UTF-8.
    """
    columns = pa.table({str(name): _to_arrow(values) for name, values in table.items()})
    # pyarrow quotes all text or none, and always the header. So pandas writes the header.
    quoting_style = "needed" if _needs_quotes(columns) else "none"
    with path.open("wb") as file:
        if marked:
            file.write(codecs.BOM_UTF8)
        header = table.head(0).to_csv(index=False, lineterminator="\n")
        file.write(header.encode())
        csv.write_csv(columns, file, csv.WriteOptions(include_header=False, quoting_style=quoting_style))


def _to_arrow(values: pd.Series) -> pa.Array:
    """Convert a column. Numbers stay numbers, and everything else becomes escaped text."""
    if pd.api.types.is_bool_dtype(values):
        values = values.astype("category")  # for "True" and "False", which pyarrow would write in lower case
    elif pd.api.types.is_numeric_dtype(values):
        return pa.array(values, from_pandas=True)
    if isinstance(values.dtype, pd.CategoricalDtype):
        categories = pa.array([as_text(name) for name in values.cat.categories], pa.string())
        codes = values.cat.codes.to_numpy()
        positions = pa.array(codes.astype(np.int64), mask=codes < 0)
        return _escape_formulas(categories).take(positions)
    text = pa.array(values.astype("string"), pa.string(), from_pandas=True)
    return _escape_formulas(text)


def _escape_formulas(text: pa.Array) -> pa.Array:
    return compute.replace_substring_regex(text, f"^({FORMULA})", r"'\1")


def _needs_quotes(columns: pa.Table) -> bool:
    """Say whether any text has a quote, a comma or a line break."""
    for column in columns.columns:
        if pa.types.is_string(column.type):
            has_special_character = compute.match_substring_regex(column, '[",\r\n]')
            if compute.any(has_special_character).as_py():
                return True
    return False
