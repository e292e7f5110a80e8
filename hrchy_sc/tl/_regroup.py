"""`tl.regroup`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
from anndata import AnnData

from hrchy_sc._input.container import Data, require_writable
from hrchy_sc._input.groups import group_of_each
from hrchy_sc._input.options import whole_number
from hrchy_sc._messages import InputError
from hrchy_sc._result.colors import nested_colors
from hrchy_sc._result.origin import mark_regrouped
from hrchy_sc._result.reference import inputs_of
from hrchy_sc._result.result import Result
from hrchy_sc._result.retree import replace_tree
from hrchy_sc._result.saved_model import unpack_vocabulary


def regroup(
    adata: Data,
    groups: Mapping[str, Sequence[str]] | None = None,
    *,
    n: int | None = None,
    level: str | None = None,
    key: str | None = None,
    table_key: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Give the CNs other parents, by hand or by number, without a new fit.

    Every cell keeps its CN. The TCs, their soft assignments, all colours and the stored tree change together, so
    :func:`~hrchy_sc.tl.predict` gives the new TCs.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy` or :func:`~hrchy_sc.tl.align`.
    groups
        The new TCs, each with its CNs, as in `{"tumour": ["CN1", "CN4"], "stroma": ["CN2", "CN3"]}`. Every CN must be
        named once.
    n
        Instead of `groups`: the number of TCs, which are then searched as in a fit.
    level
        The level to replace, by default the one above the finest. Where there is one above it, each new structure
        goes where most of its cells were.
    key
        The result in `uns`, if there are several.
    table_key
        The table of a SpatialData.
    copy
        Return a copy, and leave `adata` as it is.

    Returns
    -------
    Nothing, or the copy. Rewrites the slots of :func:`~hrchy_sc.tl.hierarchy`, and removes what tools have derived
    from the old tree.

    Examples
    --------
    >>> adata = hs.datasets.simulate()
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> hs.tl.regroup(adata, {"core": ["CN1", "CN6"], "rest": ["CN2", "CN3", "CN4", "CN5"]})
    >>> list(adata.obs["CN"].cat.categories[:2])
    ['CN1', 'CN6']
    >>> hs.tl.regroup(adata, n=3)
    """
    result = Result.find(adata, table_key, key=key, level=level)
    result.require_shared()
    require_writable(result.adata, copy)
    if (groups is None) == (n is None):
        raise InputError("Pass either the new groups or their number `n`.")
    if level == result.levels[0] or len(result.levels) == 1:
        raise InputError(f"{result.levels[0]!r} is the finest level. `regroup` replaces one above it.")
    level = level or result.levels[1]
    below = result.levels[result.levels.index(level) - 1]
    if groups is None:
        parent_of = _searched(result, adata, below, level, n)
    else:
        known = result.record["tree"][below].cat.categories
        parent_of = group_of_each(groups, known, result.labels(below).categories, "groups")

    tree = _with_parents(result, below, level, parent_of)
    table = replace_tree(result, tree, nested_colors(tree), only_names=False, copy=copy)
    mark_regrouped(table, result.key)
    return table if copy else None


def _searched(result: Result, adata: Data, below: str, level: str, n: int | None) -> pd.Series:
    """Return each structure's new parent. They are numbered by falling size."""
    from hrchy_sc._model.search.tree import regrouped  # torch takes a second to import

    labels = result.labels(below)
    count = whole_number(n, "n", most=len(labels.categories))
    inputs = inputs_of(result, adata)
    vocabulary = replace(unpack_vocabulary(result.record), cell_types=inputs.type_names)
    adaptation = result.record.get("model", {}).get("adaptation", "always")
    group = regrouped(inputs.tissue(vocabulary), labels.codes, count, adaptation == "always")

    sizes = np.bincount(group[labels.codes])
    largest_first = np.argsort(-sizes, kind="stable")
    rank = np.argsort(largest_first)
    stem = result.param("levels")[result.levels.index(level)]
    names = [f"{stem}{i + 1}" for i in range(count)]
    return pd.Series(pd.Categorical.from_codes(rank[group], names), labels.categories)


def _with_parents(result: Result, below: str, level: str, parent_of: pd.Series) -> pd.DataFrame:
    """Return the new tree, with the categories of each level in the order of their parents."""
    old = result.record["tree"]
    named = old.dropna().astype(object)
    finest = named.iloc[:, 0]
    sizes = pd.Series(result.labels(result.levels[0])).value_counts()
    # A merged structure has a row for each of its clusters, and its cells must count once.
    n_cells = finest.map(sizes).fillna(0).astype(float).mask(finest.duplicated(), 0)

    new = named.copy()
    new[level] = named[below].map(parent_of.astype(object))
    # A structure that has no cells in this subset goes where its former siblings went, or else to any parent.
    parent_of_siblings = _majority(new[level], within=named[level], weights=n_cells)
    new[level] = new[level].fillna(parent_of_siblings).fillna(parent_of.iloc[0])
    upward = result.levels[result.levels.index(level) :]
    for child, parent in pairwise(upward):
        new[parent] = _majority(named[parent], within=new[child], weights=n_cells)

    categories = {name: old[name].cat.categories for name in old}
    categories[level] = parent_of.cat.categories
    ranks = [categories[name].get_indexer(new[name]) for name in new]
    # `lexsort` sorts by its last key first, which is the top level.
    top_down = new.iloc[np.lexsort(ranks)]
    dtypes = {name: pd.CategoricalDtype(top_down[name].unique()) for name in new}
    return new.reindex(old.index).astype(dtypes)


def _majority(values: pd.Series, within: pd.Series, weights: pd.Series) -> pd.Series:
    """Return, for each row, the value with the most weight among the rows of its group in `within`."""
    rows = pd.DataFrame({"group": within, "value": values, "weight": weights})
    totals = rows.groupby(["group", "value"], as_index=False)["weight"].sum()
    heaviest_first = totals.sort_values("weight", ascending=False, kind="stable")
    value_of_group = heaviest_first.groupby("group")["value"].first()
    return within.map(value_of_group)
