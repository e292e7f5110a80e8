"""The table of `tl.support`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hrchy_sc._stats import nesting

from .result import Result

if TYPE_CHECKING:
    from hrchy_sc._model.resampling import Refit, Resampler

_SIGNIFICANT = 0.05


def support_table(
    ancestors: pd.DataFrame, finest: np.ndarray, resampler: "Resampler", refits: Sequence["Refit"], continuous: bool
) -> pd.DataFrame:
    """Return a row for each structure, from the top down.

    `ancestors` has each finest structure's name at each level, and `finest` the row there of each training cell.
    """
    tables: list[pd.DataFrame] = []
    for depth, level in reversed(list(enumerate(ancestors))):
        of_finest, names = pd.factorize(ancestors[level])
        _, first = np.unique(of_finest, return_index=True)
        codes = of_finest[finest]
        overlaps = [nesting.jaccard(codes, refit.labels[:, depth], len(names)) for refit in refits]
        table = pd.DataFrame({"level": level, "structure": names, "parent": "", "support": np.mean(overlaps, axis=0)})
        table = table.assign(parent_support=np.nan, nesting_p=np.nan, gradient=None, nested=None)
        if depth + 1 < ancestors.shape[1]:
            parents = ancestors.iloc[first, depth + 1]
            parent_of, _ = pd.factorize(parents)
            stays = [nesting.stays_with_parent(codes, parent_of, refit.labels[:, depth + 1]) for refit in refits]
            table = table.assign(parent=parents.to_numpy(), parent_support=np.mean(stays, axis=0))
            tables[-1] = tables[-1].assign(**_judge_nesting(codes, parent_of, resampler, refits, continuous))
        table.loc[np.bincount(codes, minlength=len(table)) == 0, ["support", "parent_support"]] = np.nan
        tables.append(table)
    flags = {"gradient": "boolean", "nested": "boolean"}
    return pd.concat([table.astype(flags) for table in tables], ignore_index=True)


def verdicts(table: pd.DataFrame) -> dict[str, str]:
    """Put into words how each level groups the one below."""
    words = {}
    for row in table.dropna(subset="nested").drop_duplicates("level").fillna({"gradient": False}).itertuples():
        verdict = "nested" if row.nested else "a gradient" if row.gradient else "nesting not shown"
        words[row.level] = verdict if np.isnan(row.nesting_p) else f"{verdict}, p = {row.nesting_p:.2g}"
    return words


def stored_support(result: Result) -> pd.DataFrame | None:
    """Return the table that `tl.support` has stored under its usual key."""
    return result.adata.uns.get("support") if "uns/support" in result.record.get("derived", []) else None


def with_support(nodes: pd.DataFrame, table: pd.DataFrame | None) -> pd.DataFrame:
    """Add the columns `support` and `parent_support` to the table of `get.tree`."""
    if table is None:
        return nodes.assign(support=np.nan, parent_support=np.nan)
    columns = table[["level", "structure", "support", "parent_support"]]
    return nodes.merge(columns.astype({"level": object, "structure": object}), how="left")


def _judge_nesting(
    codes: np.ndarray, parent_of: np.ndarray, resampler: "Resampler", refits: Sequence["Refit"], continuous: bool
) -> dict[str, float | bool]:
    present, structure = np.unique(codes, return_inverse=True)
    _, groups = np.unique(parent_of[present], return_inverse=True)
    if not 1 < groups.max() + 1 < len(groups):
        return {"nested": False}
    frequencies, contact = resampler.describe(structure)
    p_value = nesting.grouping_p(np.log(frequencies), contact, groups, independent=not continuous)
    steps = (resampler.step(refit, groups[structure]) for refit in refits)
    gradient = nesting.is_gradient(np.sqrt(frequencies), contact, groups, steps)
    return {"nesting_p": p_value, "gradient": gradient, "nested": p_value <= _SIGNIFICANT and not gradient}
