"""Tables that are safe to open in a spreadsheet."""

import codecs
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

from hrchy_sc._input.names import as_text

FORMULA = r"\s*[-=+@]"
"""What starts a formula."""


def write_csv(table: pd.DataFrame, path: Path, marked: bool = True) -> None:
    """Put an apostrophe before text that would run as a formula. The mark tells spreadsheets that it is UTF-8."""
    columns = pa.table({str(name): _column(values) for name, values in table.items()})
    # pyarrow quotes all text or none.
    plain = not any(compute.any(compute.match_substring_regex(text, '[",\r\n]')).as_py() for text in _texts(columns))
    with path.open("wb") as file:
        file.write(codecs.BOM_UTF8 * marked)
        file.write(table.head(0).to_csv(index=False, lineterminator="\n").encode())
        csv.write_csv(
            columns, file, csv.WriteOptions(include_header=False, quoting_style="none" if plain else "needed")
        )


def _column(values: pd.Series) -> pa.Array:
    if pd.api.types.is_bool_dtype(values):
        values = values.astype("category")
    elif pd.api.types.is_numeric_dtype(values):
        return pa.array(values, from_pandas=True)
    if isinstance(values.dtype, pd.CategoricalDtype):
        names = _inert(pa.array([as_text(name) for name in values.cat.categories], pa.string()))
        codes = values.cat.codes.to_numpy()
        return names.take(pa.array(codes.astype(np.int64), mask=codes < 0))
    return _inert(pa.array(values.astype("string"), pa.string(), from_pandas=True))


def _inert(text: pa.Array) -> pa.Array:
    return compute.replace_substring_regex(text, f"^({FORMULA})", r"'\1")


def _texts(columns: pa.Table) -> list[pa.ChunkedArray]:
    return [column for column in columns.columns if pa.types.is_string(column.type)]
