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
    excluded = pd.Series(False, index=table.frame.index)
    in_tissue_column = find(table.frame, ["intissue"])
    if in_tissue_column:
        excluded |= table.text(in_tissue_column).str.lower().isin(["0", "false"])
    object_type_column = find(table.frame, ["objecttype"])
    if object_type_column:
        excluded |= table.text(object_type_column).str.fullmatch(_QUPATH_REGIONS, case=False, na=False)
    name_column = find(table.frame, ["name"])
    if name_column:
        excluded |= table.text(name_column).isin(["PathAnnotationObject", "TMACoreObject"])
    if excluded.all():
        raise InputError(f"{table.path.name} has only annotations or spots beside the tissue. Export the cells.")
    if excluded.any():
        logger.info(f"{excluded.sum():,} rows of {table.path.name} are annotations or lie beside the tissue: left out.")
    return Table(table.path, table.frame[~excluded])


def is_qupath(header: Sequence[str]) -> bool:
    """Say whether QuPath wrote the table. Its column "ROI" is the kind of shape, and no sample."""
    return bool({"centroidxum", "centroidxpx", "atlasx"} & set(map(simplified, header)))


def marker_phenotypes(table: Table) -> pd.Series | None:
    """Join inForm's columns of one phenotype for each marker into types such as "CD8+ PD1+", if there are any."""
    names = [name for name in table.frame if re.match(r"phenotype[-_ .]", name, re.IGNORECASE)]
    calls = {name: table.text(name) for name in names if not pd.api.types.is_numeric_dtype(table.frame[name])}
    positives = {}
    for name, call in calls.items():
        is_negative = call.str.fullmatch(_NEGATIVE, case=False, na=True)
        positives[name] = call.mask(is_negative)
    # A column with more than one positive value holds types, and which of them to use is the user's choice.
    if not calls or any(positive.nunique() > 1 for positive in positives.values()):
        return None

    types = pd.Series("", index=table.frame.index, dtype=object)
    for name, positive in positives.items():
        marker = name[len("phenotype-") :]
        lacks_marker_name = positive.str.fullmatch(_POSITIVE, case=False, na=False)
        label = positive.mask(lacks_marker_name, f"{marker}+")
        types += (" " + label).fillna("")
    types = types.str.strip().replace("", "negative")
    has_any_call = pd.DataFrame(calls).notna().any(axis=1)
    return types.where(has_any_call)


def without_rejects(table: Table, types: pd.Series) -> pd.Series:
    """Take the type from the spots that RCTD has rejected."""
    spot_class = find(table.frame, ["spotclass"])
    return types if spot_class is None else types.mask(table.text(spot_class) == "reject")
