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
    n_regions = len(vocabulary.regions)
    if n_regions < 2:
        raise InputError(
            f"A guide needs at least two names, and this one has {listing(vocabulary.regions)}. If only one kind of "
            "region was drawn, give the other cells of those samples a name too."
        )
    *lower_counts, top_count = options.counts
    if not lower_counts:
        raise InputError("A guide steers the top level, so it needs a level below that.")
    top_differs = top_count not in {None, n_regions}
    too_few_below = any(count and count < n_regions for count in lower_counts)
    if top_differs or too_few_below:
        raise InputError(
            f"The guide has {n_regions} names, so the top level has {n_regions} structures and each level below at "
            "least as many. Leave `n_tc` out."
        )
    return replace(options, counts=(*lower_counts, n_regions), guided=True, lineages=lineages)


def guide_params(guide: Guide) -> dict[str, Any]:
    """Return the record of lineages. A column is recorded with the other inputs."""
    if not isinstance(guide, Mapping):
        return {}
    lineages = []
    for name, types in guide.items():
        members = types if isinstance(types, str) else ", ".join(map(str, types))
        lineages.append(f"{name}: {members}")
    return {"lineages": lineages}


def _lineage_columns(vocabulary: Vocabulary, guide: Mapping[str, Sequence[str]]) -> np.ndarray:
    """Return the model's columns × lineages: 1 where a cell type is in a lineage, and 0 for expression programs."""
    if not len(vocabulary.cell_types):
        raise InputError("Lineages need cell types. Pass `cell_type_key=` too.")
    lineage = group_of_each(guide, vocabulary.cell_types, vocabulary.cell_types, "guide")
    lineage_codes = lineage[list(vocabulary.cell_types)].cat.codes
    type_rows = np.eye(len(guide), dtype=np.float32)[lineage_codes]
    # The programs come first among the model's columns, with two columns each.
    n_programs = vocabulary.programs.count if vocabulary.programs else 0
    program_rows = np.zeros((2 * n_programs, len(guide)), np.float32)
    return np.vstack([program_rows, type_rows])
