"""Reading the small tables that come with a run: clinical data and lineages."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hrchy_sc._messages import InputError
from hrchy_sc.io._table import Roles, Table, read_table

_UTF8 = "utf-8-sig"


def read_side_table(path: Path, roles: Roles, read_options: Mapping[str, Any], decimal: str | None = None) -> Table:
    """Read a table, with the run's `encoding` and `decimal` only if it cannot be read without them.

    Those options describe the tables of cells, and this one often comes from another program.
    """
    try:
        return read_table(path, roles, _UTF8, decimal)
    except InputError as error:
        encoding = _UTF8
        if isinstance(error.__cause__, UnicodeError):
            encoding = read_options.get("encoding", _UTF8)
    return read_table(path, roles, encoding, decimal or read_options.get("decimal"))
