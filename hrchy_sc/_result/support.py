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
    ancestors: pd.DataFrame, finest: np.ndarray, resampler: Resampler, refits: Sequence[Refit], continuous: bool
) -> pd.DataFrame:
    """Return a row for each structure, from the top down.

    `ancestors` has each finest structure's name at each level, and `finest` the row there of each training cell.
    """
    n_levels = ancestors.shape[1]
    tables: list[pd.DataFrame] = []
    for depth in reversed(range(n_levels)):
        level = ancestors.columns[depth]
        structure_of_finest, names = pd.factorize(ancestors[level])
        codes = structure_of_finest[finest]
        overlaps = [nesting.jaccard(codes, refit.labels[:, depth], len(names)) for refit in refits]
        table = pd.DataFrame({"level": level, "structure": names, "parent": "", "support": np.mean(overlaps, axis=0)})
        table = table.assign(parent_support=np.nan, nesting_p=np.nan, gradient=None, nested=None)

        if depth + 1 < n_levels:
            _, first_rows = np.unique(structure_of_finest, return_index=True)
            parents = ancestors.iloc[first_rows, depth + 1]
            parent_of, _ = pd.factorize(parents)
            stays = [nesting.stays_with_parent(codes, parent_of, refit.labels[:, depth + 1]) for refit in refits]
            table = table.assign(parent=parents.to_numpy(), parent_support=np.mean(stays, axis=0))
            # The verdict on a grouping goes into the rows of the parents.
            verdict = _judge_nesting(codes, parent_of, resampler, refits, continuous)
            tables[-1] = tables[-1].assign(**verdict)

        without_cells = np.bincount(codes, minlength=len(table)) == 0
        table.loc[without_cells, ["support", "parent_support"]] = np.nan
        tables.append(table)
    flags = {"gradient": "boolean", "nested": "boolean"}
    return pd.concat([table.astype(flags) for table in tables], ignore_index=True)


def verdicts(table: pd.DataFrame) -> dict[str, str]:
    """Put into words how each level groups the one below."""
    judged_levels = table.dropna(subset="nested").drop_duplicates("level")
    words = {}
    for row in judged_levels.fillna({"gradient": False}).itertuples():
        if row.nested:
            verdict = "nested"
        elif row.gradient:
            verdict = "a gradient"
        else:
            verdict = "nesting not shown"
        if not np.isnan(row.nesting_p):
            verdict += f", p = {row.nesting_p:.2g}"
        words[row.level] = verdict
    return words


def stored_support(result: Result) -> pd.DataFrame | None:
    """Return the table that `tl.support` has stored under its usual key."""
    if "uns/support" not in result.record.get("derived", []):
        return None
    return result.adata.uns.get("support")


def with_support(nodes: pd.DataFrame, table: pd.DataFrame | None) -> pd.DataFrame:
    """Add the columns `support` and `parent_support` to the table of `get.tree`."""
    if table is None:
        return nodes.assign(support=np.nan, parent_support=np.nan)
    columns = table[["level", "structure", "support", "parent_support"]]
    return nodes.merge(columns.astype({"level": object, "structure": object}), how="left")


def _judge_nesting(
    codes: np.ndarray, parent_of: np.ndarray, resampler: Resampler, refits: Sequence[Refit], continuous: bool
) -> dict[str, float | bool]:
    present, structure = np.unique(codes, return_inverse=True)
    _, groups = np.unique(parent_of[present], return_inverse=True)
    n_groups = groups.max() + 1
    if n_groups == 1 or n_groups == len(present):
        return {"nested": False}
    frequencies, contact = resampler.describe(structure)
    p_value = nesting.grouping_p(np.log(frequencies), contact, groups, independent=not continuous)
    steps = (resampler.step(refit, groups[structure]) for refit in refits)
    gradient = nesting.is_gradient(np.sqrt(frequencies), contact, groups, steps)
    return {"nesting_p": p_value, "gradient": gradient, "nested": p_value <= _SIGNIFICANT and not gradient}
