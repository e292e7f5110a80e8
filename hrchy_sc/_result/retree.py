"""Giving a result another tree over the same finest structures."""

import pandas as pd
from anndata import AnnData

from hrchy_sc._input.container import target
from hrchy_sc._messages import listing, logger

from .per_sample import LOCAL
from .result import Result
from .tree import labels_of_clusters
from .write import drop_derived, write_labels


def replace_tree(result: Result, tree: pd.DataFrame, colors: pd.DataFrame, only_names: bool, copy: bool) -> AnnData:
    """Write the labels, the soft assignments and the colours of the new tree. Return the AnnData written to."""
    finest = result.levels[0]
    present, soft = result.soft_of_labels()
    # Only the soft assignments of structures are stored, so each structure with cells is treated as one cluster.
    by_old_name = tree.set_axis(result.record["tree"][finest].astype(object))
    one_row_each = by_old_name[~by_old_name.index.duplicated()]
    labels = labels_of_clusters(result.labels(finest).codes, soft, one_row_each.loc[present])

    table = target(result.adata, copy)
    lasting = [slot for slot in result.record.get("derived", []) if _lasts(slot, only_names)]
    dropped = drop_derived(table, result.key, keep=lasting)
    if dropped:
        logger.info(f"Removed what was derived from the old structures: {listing(dropped)}.")
    table.uns[result.key] = {**table.uns[result.key], "tree": tree, "colors": colors}
    write_labels(table, result.key, labels)
    return table


def _lasts(slot: str, only_names: bool) -> bool:
    """Say whether a derived slot stays true. Novelty and the samples' own labels do not depend on the tree."""
    if slot.endswith(("_novel", "_novelty", LOCAL, f"{LOCAL}_soft")):
        return True
    return only_names and slot.startswith("obs/")
