"""`tl.rename`."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd
from anndata import AnnData

from hrchy_sc._input.container import Data, require_writable
from hrchy_sc._messages import InputError, listing
from hrchy_sc._result.result import Result
from hrchy_sc._result.retree import replace_tree


def rename(
    adata: Data,
    names: Mapping[str, str],
    *,
    level: str | None = None,
    key: str | None = None,
    table_key: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Name structures, and merge those that get the same name.

    Labels, soft assignments, colours and the stored model change together, so :func:`~hrchy_sc.tl.predict` gives the
    new names. Only structures with the same parent can be merged.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy`.
    names
        Old names to new ones, from any levels.
    level
        The level, where an old name occurs at several.
    key
        The result in `uns`, if there are several.
    table_key
        The table of a SpatialData.
    copy
        Return a copy, and leave `adata` as it is.

    Returns
    -------
    Nothing, or the copy. Rewrites the slots of :func:`~hrchy_sc.tl.hierarchy`. Stored tables, which have the old
    names, are removed. A merge also removes the columns of `obs` that tools derived from the old structures.

    Examples
    --------
    >>> adata = hs.datasets.simulate()
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> hs.tl.rename(adata, {"TC1": "stroma", "CN1": "fibrous", "CN2": "fibrous"})
    >>> list(adata.obs["CN"].cat.categories)
    ['fibrous', 'CN3', 'CN4', 'CN5', 'CN6']
    """
    result = Result.find(adata, table_key, key=key, level=level)
    result.require_shared()
    require_writable(result.adata, copy)
    bad = [new for new in names.values() if not isinstance(new, str) or not new.strip()]
    if bad:
        raise InputError(f"New names must be text that is not empty, unlike {listing(bad)}.")
    changes: dict[str, dict[str, str]] = {name: {} for name in result.levels}
    for old, new in names.items():
        changes[result.level_of(old, level)][old] = new

    old_tree = result.record["tree"]
    tree = old_tree.apply(lambda column: _renamed(column, changes[str(column.name)]))
    _check_nested(tree)
    merged = bool((tree.nunique() < old_tree.nunique()).any())
    table = replace_tree(result, tree, _colors(result, tree), only_names=not merged, copy=copy)
    return table if copy else None


def _renamed(column: pd.Series, changes: Mapping[str, str]) -> pd.Series:
    """Rename the categories. Those that get the same name become one, in the place of the first."""
    new_names = np.array([changes.get(name, name) for name in column.cat.categories], object)
    new_code, categories = pd.factorize(new_names)
    old_codes = column.cat.codes.to_numpy()
    codes = np.where(old_codes >= 0, new_code[old_codes], -1)
    return pd.Series(pd.Categorical.from_codes(codes, categories), index=column.index)


def _check_nested(tree: pd.DataFrame) -> None:
    for fine, coarse in pairwise(tree.columns):
        n_parents = tree.groupby(fine, observed=True)[coarse].nunique()
        split = n_parents.index[n_parents > 1]
        if len(split):
            raise InputError(
                f"{listing(split)} would lie in more than one structure of {coarse!r}. Merge only structures "
                "with the same parent, or merge their parents in the same call."
            )


def _colors(result: Result, tree: pd.DataFrame) -> pd.DataFrame:
    """Return clusters × levels of colours for the new tree. A merged structure takes that of its first part."""
    colors = result.record["colors"].astype(object)
    for level in result.levels:
        old_names = result.record["tree"][level]
        shown = old_names.astype(object).map(result.colors(level)).fillna(colors[level])
        in_old_order = shown[old_names.sort_values().index]
        of_structures = in_old_order.groupby(tree[level], observed=True).first()
        colors[level] = tree[level].astype(object).map(of_structures).fillna("")
    return colors
