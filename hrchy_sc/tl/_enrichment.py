"""`tl.enrichment`."""

from typing import Literal

import numpy as np
import pandas as pd

from hrchy_sc._geometry.neighbors import rows_by_group
from hrchy_sc._input.container import Data
from hrchy_sc._input.layout import read_samples
from hrchy_sc._input.options import one_of
from hrchy_sc._messages import InputError
from hrchy_sc._result.result import Result
from hrchy_sc._result.write import keep_table
from hrchy_sc._stats.enrichment import log_p_values, totals
from hrchy_sc._stats.fdr import benjamini_hochberg


def enrichment(
    adata: Data,
    *,
    level: str = "CN",
    against: Literal["sample", "parent"] = "sample",
    per_sample: bool = False,
    table_key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> pd.DataFrame:
    """Say what each structure is made of, and suggest a name for it.

    Cells get the hypergeometric upper tail. Spots get a one-sided rank-sum test of their fractions against the other
    spots. Both count cells as independent, so they describe a structure and are no evidence about patients.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy`.
    level
        The level's column in `obs`.
    against
        Compare with all cells, or with those of the structure's parent, which shows what sets a CN apart in its TC.
    per_sample
        Test within each sample, as the paper does, and not in the pooled cohort.
    table_key
        The table of a SpatialData.
    key_added
        The key in `uns` for the table, by default `"<level>_enrichment"`.
    copy
        Only return the table.

    Returns
    -------
    A row for each `sample` (`"all"` for the cohort), `structure` and `cell_type`, with `parent`, `n_cells`,
    `fraction`, `background_fraction`, `log2_fold_change` (with half a cell added to both sides), the paper's `score`
    (−log₁₀ p, finite where `p_value` is 0), `p_value`, `fdr` (within the sample) and `suggested_name`. Also sets
    `uns[key_added]`.

    Examples
    --------
    >>> adata = hs.datasets.simulate()
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> table = hs.tl.enrichment(adata)
    >>> hs.tl.rename(adata, dict(zip(table["structure"], table["suggested_name"])))
    """
    result = Result.find(adata, table_key, level=level)
    one_of(against, ("sample", "parent"), "against")
    if against == "parent" and result.parent_level(level) is None:
        raise InputError(f"{level!r} is the top level, so it has no parent to compare with.")
    types, labels, parents = result.cell_types(), result.labels(level), result.parents(level)
    samples = result.samples() if per_sample else read_samples(result.adata, None)
    family = pd.factorize(parents)[0] * (against == "parent")
    (typed,) = np.nonzero(types.known)
    background = samples.codes[typed].astype(int) * (family.max() + 1) + family[labels.codes[typed]]
    matrix = types.in_order(types.shown)

    parts = []
    for rows in filter(len, (typed[part] for part in rows_by_group(background))):
        present, structure = np.unique(labels.codes[rows], return_inverse=True)
        counts = totals(values := matrix[rows], structure)
        log_p = log_p_values(values, structure, types.fractions)
        size = np.bincount(structure)[:, None]
        columns = samples.codes[rows[0]], present[:, None], np.arange(len(types.shown)), size, counts
        parts.append(np.reshape(np.broadcast_arrays(*columns, counts.sum(axis=0) / len(rows), log_p), (7, -1)))
    sample, structure, cell_type, size, counts, expected, log_p = np.hstack(parts)

    table = pd.DataFrame(
        {
            "sample": pd.Categorical.from_codes(sample.astype(int), samples.categories),
            "structure": pd.Categorical.from_codes(structure.astype(int), labels.categories),
            "parent": parents.to_numpy()[structure.astype(int)],
            "cell_type": pd.Categorical.from_codes(cell_type.astype(int), types.shown),
            "n_cells": counts if types.fractions else counts.astype(int),
            "fraction": counts / size,
            "background_fraction": expected,
            "log2_fold_change": np.log2((counts + 0.5) / (expected * size + 0.5)),
            "score": np.abs(log_p) / np.log(10),
            "p_value": np.exp(log_p),
        }
    ).sort_values(["sample", "structure", "cell_type"], ignore_index=True)
    table["fdr"] = table.groupby("sample", observed=True)["p_value"].transform(benjamini_hochberg)
    table["suggested_name"] = _names(table)
    keep_table(result, key_added or f"{level}_enrichment", table, copy)
    return table


def _names(table: pd.DataFrame) -> np.ndarray:
    """Name each structure by its main type and, if one stands out, by the other that is most enriched."""
    types = table["cell_type"].cat.categories
    n_types = len(types)
    fractions = table["fraction"].to_numpy().reshape(-1, n_types)
    # What each type adds to the structure's divergence from the background.
    weights = (table["fraction"] * table["log2_fold_change"]).where(table["fdr"] < 0.05, 0).to_numpy()
    names = []
    for fraction, weight in zip(fractions, weights.reshape(-1, n_types), strict=True):
        main = int(fraction.argmax())
        second = int(np.where(np.arange(n_types) == main, -np.inf, weight).argmax())
        stands_out = second != main and weight[second] > max(0.35 * weight[main], 0.02)
        names.append(f"{types[main]} + {types[second]}" if stands_out else types[main])
    named = table.iloc[::n_types][["sample", "structure"]].assign(name=names)
    # Equal names would merge structures in `rename`.
    repeated = named.duplicated(["sample", "name"], keep=False)
    return (
        named["name"]
        .mask(repeated, named["name"] + " (" + named["structure"].astype(str) + ")")
        .to_numpy()
        .repeat(n_types)
    )
