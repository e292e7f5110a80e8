"""The tree that names the network's outputs, and the labels that follow from it.

A tree is a table of units × levels (finest first) of categoricals. A unit that won no cell has no names.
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


def name_units(groups: np.ndarray, cells: np.ndarray, levels: Mapping[str, str]) -> pd.DataFrame:
    """Name each level's structures by parent, then by falling size. `levels` maps keys to the stems of names."""
    used = cells > 0
    rank = np.zeros(used.sum(), int)
    columns = {}
    for depth, (key, stem) in reversed(list(enumerate(levels.items()))):
        group = groups[used, depth]
        size = np.bincount(group, cells[used])[group]
        rank = np.unique(np.column_stack([rank, -size, group]), axis=0, return_inverse=True)[1].ravel()
        codes = np.full(len(used), -1)
        codes[used] = rank
        columns[key] = pd.Categorical.from_codes(codes, [f"{stem}{i + 1}" for i in range(rank.max() + 1)])
    return pd.DataFrame(columns, index=np.arange(len(used)).astype(str))[list(levels)]


def tree_of(model: "Model", cells: np.ndarray, levels: Mapping[str, str], regions: Sequence[str]) -> pd.DataFrame:
    """Name a model's structures. The top ones of a guided fit take the names of the guide's regions."""
    tree = name_units(model.groups, cells, levels)
    if model.guide:
        top = tree.columns[-1]
        names = (
            pd.Series(np.array(regions, object)[model.groups[:, -1]]).groupby(tree[top].array, observed=True).first()
        )
        tree[top] = tree[top].cat.rename_categories(list(names))
    return tree


def ancestors_in(tree: pd.DataFrame) -> pd.DataFrame:
    """Return a row of names for each finest structure, in their order."""
    return tree.dropna().drop_duplicates().sort_values(tree.columns[0]).astype(object).reset_index(drop=True)


def labels_from(soft: np.ndarray, tree: pd.DataFrame) -> Labels:
    """Turn cells × units into each level's labels. Structures without cells are left out."""
    named = tree.iloc[:, 0].notna().to_numpy()
    return labels_of_units((soft if named.all() else soft * named + named * 1e-30).argmax(axis=1), soft, tree)


def labels_of_units(unit: np.ndarray, soft: np.ndarray, tree: pd.DataFrame) -> Labels:
    """Do the same where each cell's unit is known."""
    finest = tree.iloc[:, 0].cat.codes.to_numpy()
    present = np.isin(finest, finest[np.bincount(unit, minlength=len(tree)) > 0])
    labels = {}
    for key in tree:
        names = tree[key].where(present).cat.remove_unused_categories().cat
        codes = names.codes.to_numpy()
        member = (codes[:, None] == np.arange(len(names.categories))).astype(np.float32)
        if key == tree.columns[0]:
            of_finest = summed = soft @ member
            _keep_winner(summed, codes[unit])
            summed /= summed.sum(axis=1, keepdims=True)
            one_unit_each = member.argmax(axis=0)
        else:
            summed = of_finest @ member[one_unit_each]
        frame = pd.DataFrame(summed, columns=[as_column(name) for name in names.categories], copy=False)
        labels[key] = pd.Categorical.from_codes(codes[unit], names.categories), frame
    return labels


def _keep_winner(soft: np.ndarray, winner: np.ndarray) -> None:
    """Keep each cell's label at its row's strict maximum, also where merged rivals add up to more."""
    own = np.take_along_axis(soft, winner[:, None], axis=1)
    (rows,) = np.nonzero((soft >= own * (1 - 1e-5)).sum(axis=1) > 1)
    soft[rows, winner[rows]] = soft[rows].max(axis=1, initial=1e-20) * (1 + 1e-4)
