"""Results in which each sample has its own structures, named "<sample>:CN1".

The soft assignments have one column for "CN1" of whichever sample a row is in: a column for every sample's every
structure would be almost all zeros, and would grow with the square of the cohort.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from hrchy_sc._geometry.neighbors import rows_by_group

from .colors import nested_colors
from .tree import Labels

LOCAL = "_local"
"""What `align` appends to the columns in which it keeps the samples' own structures."""


def combine(
    trees: Mapping[str, pd.DataFrame], labels: Mapping[str, Labels], rows: Mapping[str, np.ndarray]
) -> tuple[pd.DataFrame, pd.DataFrame, Labels]:
    """Put the samples' results together. Return the tree, its colours and the labels."""
    original_order = np.argsort(np.concatenate(list(rows.values())))
    levels = next(iter(trees.values())).columns
    tree = {}
    combined = {}
    for level in levels:
        tree[level] = _with_sample_names({sample: part[level].array for sample, part in trees.items()})
        hard_parts = {}
        soft_parts = {}
        for sample, part in labels.items():
            hard_parts[sample], soft_parts[sample] = part[level]
        hard = _with_sample_names(hard_parts)
        soft = pd.concat(soft_parts.values(), ignore_index=True).fillna(0).astype(np.float32)
        combined[level] = hard[original_order], soft.iloc[original_order]
    colors = pd.concat([nested_colors(part) for part in trees.values()])
    index = np.arange(len(colors)).astype(str)
    return pd.DataFrame(tree, index=index), colors.set_axis(index), combined


def _with_sample_names(parts: Mapping[str, pd.Categorical]) -> pd.Categorical:
    """Join the samples' structures, with the sample in front of each name."""
    renamed = []
    for sample, part in parts.items():
        renamed.append(part.rename_categories([f"{sample}:{name}" for name in part.categories]))
    return union_categoricals(renamed)


def soft_in_cohort(soft: pd.DataFrame, labels: pd.Categorical, group: np.ndarray) -> np.ndarray:
    """Add up the soft assignments to samples' own structures, by the group that each of those has joined."""
    samples, _, names = pd.Series(labels.categories).str.rpartition(":").to_numpy().T
    sample_of_structure, _ = pd.factorize(samples)
    column_of_structure = soft.columns.get_indexer(names)
    n_groups = group.max() + 1
    membership = np.eye(n_groups, dtype=np.float32)[group]

    values = soft.to_numpy()
    summed = np.zeros((len(soft), n_groups), np.float32)
    for sample, rows in enumerate(rows_by_group(sample_of_structure[labels.codes])):
        own = sample_of_structure == sample
        summed[rows] = values[rows][:, column_of_structure[own]] @ membership[own]
    return summed
