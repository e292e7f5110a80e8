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

    def qualified(parts: Mapping[str, pd.Categorical]) -> pd.Categorical:
        return union_categoricals(
            [part.rename_categories([f"{sample}:{name}" for name in part.categories]) for sample, part in parts.items()]
        )

    back = np.argsort(np.concatenate(list(rows.values())))
    tree, combined = {}, {}
    for level in next(iter(trees.values())):
        tree[level] = qualified({sample: part[level].array for sample, part in trees.items()})
        hard = qualified({sample: part[level][0] for sample, part in labels.items()})
        soft = pd.concat([part[level][1] for part in labels.values()], ignore_index=True).fillna(0).astype(np.float32)
        combined[level] = hard[back], soft.iloc[back]
    index = np.arange(sum(map(len, trees.values()))).astype(str)
    colors = pd.concat([nested_colors(part) for part in trees.values()]).set_axis(index)
    return pd.DataFrame(tree, index=index), colors, combined


def soft_in_cohort(soft: pd.DataFrame, labels: pd.Categorical, group: np.ndarray) -> np.ndarray:
    """Add up the soft assignments to samples' own structures, by the group that each of those has joined."""
    sample, _, name = pd.Series(labels.categories).str.rpartition(":").to_numpy().T
    sample_code, column = pd.factorize(sample)[0], soft.columns.get_indexer(name)
    values, summed = soft.to_numpy(), np.zeros((len(soft), group.max() + 1), np.float32)
    for code, rows in enumerate(rows_by_group(sample_code[labels.codes])):
        own = sample_code == code
        summed[rows] = values[rows][:, column[own]] @ np.eye(summed.shape[1], dtype=np.float32)[group[own]]
    return summed
