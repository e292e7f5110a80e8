"""Users' labels as text, and in the few places where they have to be column names."""

import re
import unicodedata

import numpy as np
import pandas as pd
from anndata import AnnData
from natsort import natsorted

from hrchy_sc._messages import InputError, listing

_DIVISION_SLASH = "\u2215"


def as_column(label: str) -> str:
    """Swap "/", which h5ad and zarr read as a path, for a look-alike."""
    return label.replace("/", _DIVISION_SLASH)


def from_column(column: object) -> str:
    """Undo `as_column`."""
    return str(column).replace(_DIVISION_SLASH, "/")


def simplified(name: object) -> str:
    """Reduce a column's name to lower-case letters and digits."""
    text = unicodedata.normalize("NFKC", str(name))
    text = text.lower().replace("μ", "u")
    return re.sub(r"[\W_]", "", text)


def is_called(name: object, stems: str) -> bool:
    """Say whether a column's name is one of these words, in any spelling such as "Patient ID" or "patient.no"."""
    return bool(re.fullmatch(f"({stems})(id|name|key|number|nb|no|nr|location)?", simplified(name)))


def as_text(value: object) -> str:
    """Name a value. Whole numbers read the same whether or not a missing value has made their column float."""
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def as_labels(values: pd.Series) -> pd.Categorical:
    """Return text categories without unused ones, in the column's own order or else in natural order. "" is missing."""
    codes, uniques = pd.factorize(values)
    names = [as_text(value) for value in uniques]
    if isinstance(values.dtype, pd.CategoricalDtype):
        positions = values.cat.categories.get_indexer(list(uniques))
        ordered = [names[i] for i in np.argsort(positions)]
    elif len(names) <= 10_000:
        ordered = natsorted(names)
    else:  # so many are IDs, which nobody reads in order
        ordered = names
    categories = pd.Index([name for name in dict.fromkeys(ordered) if name], dtype=object)
    # A missing value has the code -1, which picks the appended -1.
    new_codes = np.append(categories.get_indexer(names), -1)
    return pd.Categorical.from_codes(new_codes[codes], categories)


def column(adata: AnnData, key: str, option: str) -> pd.Series:
    """Return a column of `obs`, or say which option named one that is not there."""
    if key not in adata.obs:
        raise InputError(f"`{option}={key!r}` is not a column of `obs`. Columns: {listing(adata.obs, 20)}.")
    return adata.obs[key]


def complete_labels(adata: AnnData, key: str, option: str) -> pd.Categorical:
    """Return a column that must label every cell."""
    labels = as_labels(column(adata, key, option))
    n_missing = int(labels.isna().sum())
    if n_missing:
        raise InputError(f"{n_missing:,} cells have no value in `obs[{key!r}]`. Give them one, or drop them.")
    return labels


def check_key(key: object, option: str) -> None:
    """Refuse a name for a slot that could not be saved."""
    if not isinstance(key, str) or not key or "/" in key:
        raise InputError(f"`{option}` needs a name without '/', not {key!r}.")
