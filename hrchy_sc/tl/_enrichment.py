"""`tl.enrichment`."""

from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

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
    types = result.cell_types()
    labels = result.labels(level)
    parents = result.parents(level)
    samples = result.samples() if per_sample else read_samples(result.adata, None)

    # A structure is compared with the cells of its background: its sample, or its parent in that sample.
    background = samples.codes.astype(int)
    if against == "parent":
        parent_codes, parent_names = pd.factorize(parents)
        background = background * len(parent_names) + parent_codes[labels.codes]
    typed = np.flatnonzero(types.known)
    matrix = types.in_order(types.shown)
    parts = []
    for of_background in rows_by_group(background[typed]):
        if not len(of_background):
            continue
        rows = typed[of_background]
        part = _test_background(matrix[rows], labels.codes[rows], types.fractions)
        part["sample"] = np.full(len(part["structure"]), samples.codes[rows[0]])
        parts.append(part)
    tests = {}
    for name in parts[0]:
        tests[name] = np.concatenate([part[name] for part in parts])

    counts = tests["count"]
    expected_counts = tests["background_fraction"] * tests["size"]
    table = pd.DataFrame(
        {
            "sample": pd.Categorical.from_codes(tests["sample"], samples.categories),
            "structure": pd.Categorical.from_codes(tests["structure"], labels.categories),
            "parent": parents.to_numpy()[tests["structure"]],
            "cell_type": pd.Categorical.from_codes(tests["cell_type"], types.shown),
            "n_cells": counts if types.fractions else counts.astype(int),
            "fraction": counts / tests["size"],
            "background_fraction": tests["background_fraction"],
            "log2_fold_change": np.log2((counts + 0.5) / (expected_counts + 0.5)),
            "score": np.abs(tests["log_p"]) / np.log(10),
            "p_value": np.exp(tests["log_p"]),
        }
    )
    table = table.sort_values(["sample", "structure", "cell_type"], ignore_index=True)
    table["fdr"] = table.groupby("sample", observed=True)["p_value"].transform(benjamini_hochberg)
    table["suggested_name"] = _names(table)
    keep_table(result, key_added or f"{level}_enrichment", table, copy)
    return table


def _test_background(values: sparse.csr_array, codes: np.ndarray, fractions: bool) -> dict[str, np.ndarray]:
    """Test the structures among these cells. Return columns with an entry for each structure and type."""
    present, structure = np.unique(codes, return_inverse=True)
    counts = totals(values, structure)
    n_structures, n_types = counts.shape
    return {
        "structure": np.repeat(present, n_types),
        "cell_type": np.tile(np.arange(n_types), n_structures),
        "size": np.repeat(np.bincount(structure), n_types),
        "count": counts.ravel(),
        "background_fraction": np.tile(counts.sum(axis=0) / len(codes), n_structures),
        "log_p": log_p_values(values, structure, fractions).ravel(),
    }


def _names(table: pd.DataFrame) -> np.ndarray:
    """Name each structure by its main type and, if one stands out, by the other that is most enriched."""
    types = table["cell_type"].cat.categories
    n_types = len(types)
    fractions = table["fraction"].to_numpy().reshape(-1, n_types)
    # What each type adds to the structure's divergence from the background.
    divergence = table["fraction"] * table["log2_fold_change"]
    weights = divergence.where(table["fdr"] < 0.05, 0).to_numpy().reshape(-1, n_types)
    names = []
    for fraction, weight in zip(fractions, weights, strict=True):
        main = int(fraction.argmax())
        weight_of_others = weight.copy()
        weight_of_others[main] = -np.inf
        second = int(weight_of_others.argmax())
        stands_out = weight_of_others[second] > max(0.35 * weight[main], 0.02)
        names.append(f"{types[main]} + {types[second]}" if stands_out else types[main])

    structures = table.iloc[::n_types][["sample", "structure"]].assign(name=names)
    # Equal names would merge structures in `rename`.
    repeated = structures.duplicated(["sample", "name"], keep=False)
    with_structure = structures["name"] + " (" + structures["structure"].astype(str) + ")"
    unique_names = structures["name"].mask(repeated, with_structure)
    return unique_names.to_numpy().repeat(n_types)
