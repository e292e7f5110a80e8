"""The option `guide`: a column with a partial annotation, or lineages of cell types."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from hrchy_sc._messages import InputError, listing
from hrchy_sc._model.settings import Options

from .groups import group_of_each
from .limits import MAX_STRUCTURES
from .names import as_labels, column
from .vocabulary import Vocabulary

Guide = str | Mapping[str, Sequence[str]] | None


def guide_key(guide: Guide) -> str | None:
    """Return the column, if the guide is one."""
    if guide is not None and not isinstance(guide, str | Mapping):
        raise InputError("`guide` must be a column of `obs`, or a dictionary from lineages to their cell types.")
    return guide if isinstance(guide, str) else None


def read_annotation(adata: AnnData, key: str) -> pd.Categorical:
    """Return each cell's drawn region, which is missing where none was drawn."""
    values = column(adata, key, "guide")
    if values.nunique() > MAX_STRUCTURES:
        raise InputError(f"`obs[{key!r}]` has {values.nunique():,} values, and a guide takes {MAX_STRUCTURES}.")
    return as_labels(values)


def with_lineages(vocabulary: Vocabulary, guide: Guide) -> Vocabulary:
    """Name the regions after the lineages, if the guide has any."""
    return replace(vocabulary, regions=list(guide)) if isinstance(guide, Mapping) else vocabulary


def guided(options: Options, vocabulary: Vocabulary, guide: Guide) -> Options:
    """Check that the guide and the numbers fit together, and return the options that follow it."""
    if guide is None:
        return options
    lineages = _lineage_columns(vocabulary, guide) if isinstance(guide, Mapping) else None
    count = len(vocabulary.regions)
    if count < 2:
        raise InputError(
            f"A guide needs at least two names, and this one has {listing(vocabulary.regions)}. If only one kind of "
            "region was drawn, give the other cells of those samples a name too."
        )
    *lower, top = options.counts
    if not lower:
        raise InputError("A guide steers the top level, so it needs a level below that.")
    if top not in {None, count} or any(number and number < count for number in lower):
        raise InputError(
            f"The guide has {count} names, so the top level has {count} structures and each level below at least as "
            "many. Leave `n_tc` out."
        )
    return replace(options, counts=(*lower, count), guided=True, lineages=lineages)


def guide_params(guide: Guide) -> dict[str, Any]:
    """Return the record of lineages. A column is recorded with the other inputs."""
    if not isinstance(guide, Mapping):
        return {}
    members = {name: [types] if isinstance(types, str) else map(str, types) for name, types in guide.items()}
    return {"lineages": [f"{name}: {', '.join(types)}" for name, types in members.items()]}


def _lineage_columns(vocabulary: Vocabulary, guide: Mapping[str, Sequence[str]]) -> np.ndarray:
    """Return the model's columns × lineages."""
    if not len(vocabulary.cell_types):
        raise InputError("Lineages need cell types. Pass `cell_type_key=` too.")
    lineage = group_of_each(guide, vocabulary.cell_types, vocabulary.cell_types, "guide")
    of_types = np.eye(len(guide), dtype=np.float32)[lineage[list(vocabulary.cell_types)].cat.codes]
    n_programs = vocabulary.programs.count if vocabulary.programs else 0
    return np.pad(of_types, ((2 * n_programs, 0), (0, 0)))
