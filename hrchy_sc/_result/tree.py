"""The tree that names the network's outputs, and the labels that follow from it.

A *cluster* is one output column of the network: a CN before it is named. A tree is a table of clusters × levels
(finest first) of categoricals. A cluster without cells has no names, and merged clusters have the same ones.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hrchy_sc._input.names import as_column

if TYPE_CHECKING:
    from hrchy_sc._model.model import Model

Labels = dict[str, tuple[pd.Categorical, pd.DataFrame]]
"""For each level, the cells' structures and their soft assignments."""


def name_clusters(groups: np.ndarray, cells: np.ndarray, levels: Mapping[str, str]) -> pd.DataFrame:
    """Name each level's structures by parent, then by falling size. `levels` maps keys to the stems of names."""
    keys = list(levels)
    used = cells > 0
    parent_rank = np.zeros(used.sum(), int)
    columns = {}
    for depth in reversed(range(len(keys))):
        group = groups[used, depth]
        group_size = np.bincount(group, cells[used])[group]
        sort_keys = np.column_stack([parent_rank, -group_size, group])
        _, rank = np.unique(sort_keys, axis=0, return_inverse=True)
        rank = rank.ravel()

        codes = np.full(len(used), -1)
        codes[used] = rank
        key = keys[depth]
        names = [f"{levels[key]}{i + 1}" for i in range(rank.max() + 1)]
        columns[key] = pd.Categorical.from_codes(codes, names)
        parent_rank = rank
    return pd.DataFrame(columns, index=np.arange(len(used)).astype(str))[keys]


def tree_of(model: Model, cells: np.ndarray, levels: Mapping[str, str], regions: Sequence[str]) -> pd.DataFrame:
    """Name a model's structures. The top ones of a guided fit take the names of the guide's regions."""
    tree = name_clusters(model.groups, cells, levels)
    if model.guide:
        top = tree.columns[-1]
        region_of_cluster = pd.Series(np.array(regions, object)[model.groups[:, -1]])
        names = region_of_cluster.groupby(tree[top].array, observed=True).first()
        tree[top] = tree[top].cat.rename_categories(list(names))
    return tree


def ancestors_in(tree: pd.DataFrame) -> pd.DataFrame:
    """Return a row of names for each finest structure, in their order."""
    structures = tree.dropna().drop_duplicates()
    in_order = structures.sort_values(tree.columns[0])
    return in_order.astype(object).reset_index(drop=True)


def labels_from(soft: np.ndarray, tree: pd.DataFrame) -> Labels:
    """Turn cells × clusters into each level's labels. Structures without cells are left out."""
    named = tree.iloc[:, 0].notna().to_numpy()
    # A cluster without a name must lose even where all named ones have 0.
    scores = soft if named.all() else soft * named + named * 1e-30
    return labels_of_clusters(scores.argmax(axis=1), soft, tree)


def labels_of_clusters(cluster: np.ndarray, soft: np.ndarray, tree: pd.DataFrame) -> Labels:
    """Turn each cell's cluster, and cells × clusters, into each level's labels."""
    finest = tree.iloc[:, 0].cat.codes.to_numpy()
    has_cells = np.bincount(cluster, minlength=len(tree)) > 0
    structure_has_cells = np.isin(finest, finest[has_cells])
    labels = {}
    for key in tree:
        structures = tree[key].where(structure_has_cells).cat.remove_unused_categories()
        names = structures.cat.categories
        codes = structures.cat.codes.to_numpy()
        membership = (codes[:, None] == np.arange(len(names))).astype(np.float32)
        if key == tree.columns[0]:
            finest_soft = soft @ membership
            _keep_label_largest(finest_soft, codes[cluster])
            finest_soft /= finest_soft.sum(axis=1, keepdims=True)
            first_cluster_of_finest = membership.argmax(axis=0)
            level_soft = finest_soft
        else:
            level_soft = finest_soft @ membership[first_cluster_of_finest]
        hard = pd.Categorical.from_codes(codes[cluster], names)
        frame = pd.DataFrame(level_soft, columns=[as_column(name) for name in names], copy=False)
        labels[key] = hard, frame
    return labels


def _keep_label_largest(soft: np.ndarray, label: np.ndarray) -> None:
    """Keep each cell's label at its row's strict maximum, also where other clusters that were merged add up to more."""
    own = np.take_along_axis(soft, label[:, None], axis=1)
    n_as_large = (soft >= own * (1 - 1e-5)).sum(axis=1)
    rows = np.flatnonzero(n_as_large > 1)
    soft[rows, label[rows]] = soft[rows].max(axis=1, initial=1e-20) * (1 + 1e-4)
