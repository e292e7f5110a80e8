"""`tl.rename`."""

from collections.abc import Mapping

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
    if bad := [new for new in names.values() if not isinstance(new, str) or not new.strip()]:
        raise InputError(f"New names must be text that is not empty, unlike {listing(bad)}.")
    changes: dict[str, dict[str, str]] = {name: {} for name in result.levels}
    for old, new in names.items():
        changes[result.level_of(old, level)][old] = new

    old_tree = result.record["tree"]
    tree = old_tree.apply(lambda column: _renamed(column, changes[str(column.name)]))
    for fine, coarse in zip(result.levels, result.levels[1:], strict=False):
        if len(split := tree.groupby(fine, observed=True)[coarse].nunique().loc[lambda count: count > 1]):
            raise InputError(
                f"{listing(split.index)} would lie in more than one structure of {coarse!r}. Merge only structures "
                "with the same parent, or merge their parents in the same call."
            )
    colors = result.record["colors"].astype(object)
    for name in result.levels:
        # A merged structure takes the colour of its first part.
        shown = old_tree[name].astype(object).map(result.colors(name)).fillna(colors[name])
        first = shown[old_tree[name].sort_values().index].groupby(tree[name], observed=True).first()
        colors[name] = tree[name].astype(object).map(first).fillna("")

    merged = bool((tree.nunique() < old_tree.nunique()).any())
    table = replace_tree(result, tree, colors, only_names=not merged, copy=copy)
    return table if copy else None


def _renamed(column: pd.Series, changes: Mapping[str, str]) -> pd.Series:
    codes, categories = pd.factorize(np.array([changes.get(name, name) for name in column.cat.categories], object))
    return pd.Series(pd.Categorical.from_codes(np.append(codes, -1)[column.cat.codes], categories), index=column.index)
