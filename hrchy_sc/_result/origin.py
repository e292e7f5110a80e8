"""Where each cell's labels came from. `anndata.concat` keeps one record in `uns` at most, but it keeps this column."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from hrchy_sc._input.layout import ORIGIN
from hrchy_sc._input.names import as_labels
from hrchy_sc._messages import InputError


def digest(*arrays: np.ndarray) -> str:
    """Return a short name that depends only on these values."""
    content = b"".join(np.ascontiguousarray(array).tobytes() for array in arrays)
    return hashlib.sha256(content).hexdigest()[:8]


def write_origin(adata: AnnData, key: str, xy: np.ndarray, part: str | None) -> None:
    """Mark the cells with their fit, and with the part that was labelled in one go: by default a name of its own."""
    finest = adata.uns[key]["tree"].columns[0]
    part = part or digest(xy, adata.obsm[f"{finest}_soft"].iloc[:, 0].to_numpy())
    name = f"{adata.uns[key].get('fit', '')}:{part}"
    adata.obs[key + ORIGIN] = pd.Categorical.from_codes(np.zeros(adata.n_obs, np.int8), [name])


def mark_regrouped(adata: AnnData, key: str) -> None:
    """Note a new tree. It counts as another fit, since its TC1 is not the old one."""
    record = adata.uns[key]
    description = f"{record.get('fit')} {record['tree'].to_csv()}"
    fit = digest(np.frombuffer(description.encode(), np.uint8))
    adata.uns[key] = {**record, "fit": fit, "params": {**record["params"], "regrouped": True}}
    if key + ORIGIN in adata.obs:
        origins = as_labels(adata.obs[key + ORIGIN])
        adata.obs[key + ORIGIN] = origins.rename_categories(lambda name: f"{fit}:{name.partition(':')[2]}")


def joined_parts(adata: AnnData, key: str, record: Mapping[str, Any]) -> pd.Categorical | None:
    """Return each cell's part, if several were joined. Refuse labels that are not all from the record's fit."""
    if key + ORIGIN not in adata.obs:
        return None
    origins = as_labels(adata.obs[key + ORIGIN])
    fits = {name.partition(":")[0] for name in origins.categories}
    if origins.isna().any() or fits != {record.get("fit", "")}:
        raise InputError(
            "The cells were labelled by different fits, so the same name does not mean the same structure. Fit them "
            "together with `hs.tl.hierarchy(adata, library_key=...)`, or label them all with one `hs.tl.predict`."
        )
    if len(origins.categories) == 1:
        return None
    return origins.rename_categories([name.partition(":")[2] for name in origins.categories])


def samples_apart(samples: pd.Categorical, parts: pd.Categorical) -> pd.Categorical:
    """Put the part in front of the samples' names, if any name occurs in several parts."""
    part_and_sample = parts.codes.astype(np.int64) * len(samples.categories) + samples.codes
    pairs, codes = np.unique(part_and_sample, return_inverse=True)
    if len(pairs) == len(samples.categories):
        return samples
    part, sample = np.divmod(pairs, len(samples.categories))
    return pd.Categorical.from_codes(codes, parts.categories[part] + ": " + samples.categories[sample])
