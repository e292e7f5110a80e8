"""What particular instruments and their software put in a cell table, beyond other names for its columns."""

import re
from collections.abc import Sequence

import pandas as pd

from hrchy_sc._input.columns import find
from hrchy_sc._input.names import simplified
from hrchy_sc._messages import InputError, logger

from ._table import Table

_QUPATH_REGIONS = "annotation|tma ?core|root( object)?|image"
_NEGATIVE = r".*-|other|negative|neg|no|false"
_POSITIVE = r"\+|positive|pos|yes|true"


def only_cells(table: Table) -> Table:
    """Leave out Visium's spots beside the tissue and QuPath's drawn regions, with a count."""
    other = pd.Series(False, index=table.frame.index)
    if in_tissue := find(table.frame, ["intissue"]):
        other |= table.text(in_tissue).str.lower().isin(["0", "false"])
    if kind := find(table.frame, ["objecttype"]):
        other |= table.text(kind).str.fullmatch(_QUPATH_REGIONS, case=False, na=False)
    if name := find(table.frame, ["name"]):
        other |= table.text(name).isin(["PathAnnotationObject", "TMACoreObject"])
    if other.all():
        raise InputError(f"{table.path.name} has only annotations or spots beside the tissue. Export the cells.")
    if other.any():
        logger.info(f"{other.sum():,} rows of {table.path.name} are annotations or lie beside the tissue: left out.")
    return Table(table.path, table.frame[~other])


def is_qupath(header: Sequence[str]) -> bool:
    """Say whether QuPath wrote the table. Its column "ROI" is the kind of shape, and no sample."""
    return bool({"centroidxum", "centroidxpx", "atlasx"} & set(map(simplified, header)))


def marker_phenotypes(table: Table) -> pd.Series | None:
    """Join inForm's columns of one phenotype for each marker into types such as "CD8+ PD1+", if there are any."""
    names = [name for name in table.frame if re.match(r"phenotype[-_ .]", name, re.IGNORECASE)]
    calls = {name: table.text(name) for name in names if not pd.api.types.is_numeric_dtype(table.frame[name])}
    # A column with more than one positive value holds types, and which of them to use is the user's choice.
    positives = {name: call.mask(call.str.fullmatch(_NEGATIVE, case=False, na=True)) for name, call in calls.items()}
    if not calls or any(positive.nunique() > 1 for positive in positives.values()):
        return None
    types = pd.Series("", index=table.frame.index, dtype=object)
    for name, positive in positives.items():
        marker = positive.mask(positive.str.fullmatch(_POSITIVE, case=False, na=False), name[len("phenotype-") :] + "+")
        types += (" " + marker).fillna("")
    return types.str.strip().replace("", "negative").where(pd.DataFrame(calls).notna().any(axis=1))


def without_rejects(table: Table, types: pd.Series) -> pd.Series:
    """Take the type from the spots that RCTD has rejected."""
    spot_class = find(table.frame, ["spotclass"])
    return types if spot_class is None else types.mask(table.text(spot_class) == "reject")
