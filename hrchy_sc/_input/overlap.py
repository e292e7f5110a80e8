"""Finding a column that marks images which lie on top of each other, whatever it is called.

The groups of such a column are mixed in space, but so are cell states. Images differ from states in that they are
independent: their cells may coincide, their rows come in runs, and their patterns of cell types are unrelated.
"""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.spatial import KDTree

from hrchy_sc._geometry.neighbors import probe_rows
from hrchy_sc._messages import InputError, listing
from hrchy_sc._stats.scores import crosstab

from .cell_types import TYPE_COLUMN
from .layout import ORIGIN, Layout, grouping_columns, is_sample_column

_PROBES = 20_000
_NEIGHBORS = 10


def refuse_overlap(adata: AnnData, layout: Layout) -> None:
    """Refuse to treat as one tissue what a column marks as samples that lie on top of each other."""
    # Only a column that varies within a sample can mark images in it.
    _, first_rows = np.unique(layout.codes, return_index=True)
    first_row_of_own_sample = first_rows[layout.codes]
    types_key = _types_key(adata)
    columns = {}
    for key, codes in grouping_columns(adata, types_key):
        if (codes != codes[first_row_of_own_sample]).any():
            columns[key] = codes
    if not columns:
        return
    types = None if types_key is None else pd.factorize(adata.obs[types_key], use_na_sentinel=False)[0]

    def overlapping(samples: np.ndarray, keys: list[str]) -> list[str]:
        """Return those of the columns whose groups are overlapping images within these samples."""
        neighbors = _Neighbors(layout.xy, samples)
        return [key for key in keys if neighbors.are_images(columns[key], types, is_sample_column(adata, key))]

    image_keys = overlapping(layout.codes, list(columns))
    if not image_keys:
        return

    # Suggest one column as `library_key`: preferably one that is named like samples, and then the finest.
    # It must also keep the present samples apart, and leave no other column's groups on top of each other.
    for key in sorted(image_keys, key=lambda key: (not is_sample_column(adata, key), -columns[key].max())):
        samples_per_group = pd.Series(layout.codes).groupby(columns[key]).nunique()
        keeps_samples_apart = (samples_per_group == 1).all()
        usable = adata.obs[key].notna().all() and not str(key).endswith(ORIGIN)
        if keeps_samples_apart and usable and not overlapping(columns[key], image_keys):
            raise _error(key, layout, f"Pass `library_key={key!r}` to keep them apart.")

    # No single column does, so suggest their combination.
    keys = [layout.library_key, *image_keys] if layout.library_key else image_keys
    combine = f"`adata.obs['image'] = adata.obs.groupby({keys!r}, observed=True, dropna=False).ngroup()`"
    raise _error(image_keys[0], layout, f"Name each image by {listing(keys)}, as in {combine}, and pass that column.")


def _error(key: str, layout: Layout, fix: str) -> InputError:
    if layout.library_key is None:
        where = ""
        override = "If they are one tissue, pass `library_key=False`."
    else:
        where = f" within {layout.library_key!r}"
        override = f"If {key!r} marks no images, drop that column."
    return InputError(
        f"The groups in `obs[{key!r}]` overlap in space{where}, so they look like separate images. {fix} {override}"
    )


def _types_key(adata: AnnData) -> str | None:
    """Guess the column of cell types."""
    if "cell_type" in adata.obs:
        return "cell_type"
    for key in adata.obs:
        if TYPE_COLUMN.search(str(key)) and 1 < adata.obs[key].nunique() < 2000:
            return key
    return None


class _Neighbors:
    """The nearest neighbours, within their samples, of a subsample of cells: the probes.

    In the methods, `groups` has each cell's code in the column under test. `in_other_group` is probes × neighbours,
    nearest first, and says whether a neighbour is in another group than its probe.
    """

    def __init__(self, xy: np.ndarray, samples: np.ndarray) -> None:
        self._samples = samples
        self.probes = probe_rows(len(xy), _PROBES)
        # An extra axis moves the samples far apart, so that one tree serves all.
        points = np.column_stack([xy, samples * 2 * np.ptp(xy)])
        tree = KDTree(points, balanced_tree=False)
        distance, index = tree.query(points[self.probes], min(_NEIGHBORS + 1, len(xy)))
        # Drop each probe from its own neighbours. Among cells on one point, it need not come first.
        is_probe = index == self.probes[:, None]
        others = np.argsort(is_probe, axis=1, kind="stable")[:, :-1]
        self.index = np.take_along_axis(index, others, axis=1)
        self.nearest_distance = np.take_along_axis(distance, others, axis=1)[:, 0]

    def are_images(self, groups: np.ndarray, types: np.ndarray | None, named_like_samples: bool) -> bool:
        """Say whether these groups are images that overlap. A column named like samples only needs to be mixed."""
        in_other_group = groups[self.index] != groups[self.probes, None]
        in_other_group &= self._samples[self.index] == self._samples[self.probes, None]
        nearest_in_other_group = in_other_group[:, 0]
        mixing = nearest_in_other_group.mean()
        if named_like_samples:
            # Stitched fields of view are mixed only along their seams, which stays below these thresholds.
            by_group = pd.Series(nearest_in_other_group).groupby(groups[self.probes]).agg(["mean", "size"])
            is_mixed_group = (by_group["mean"] > 0.3) & (by_group["size"] >= 50)
            return bool(mixing > 0.15 or is_mixed_group.any())

        if mixing <= self._mixing_by_chance(groups) / 2:
            return False
        if self._cells_collide(in_other_group):
            return True
        type_similarity = 1.0 if types is None else _type_similarity(groups, types)
        n_changes_between_rows = np.count_nonzero(np.diff(groups) | np.diff(self._samples))
        comes_in_runs = n_changes_between_rows < len(groups) / 50
        if comes_in_runs and type_similarity > 0.15:
            return True
        return type_similarity > 0.3 and self._patterns_are_unrelated(groups, types, in_other_group)

    def _mixing_by_chance(self, groups: np.ndarray) -> float:
        """Return the probability that two random cells of one sample are in different groups."""
        probes = pd.DataFrame({"sample": self._samples[self.probes], "group": groups[self.probes]})
        share_of_sample = probes.groupby("sample")["group"].value_counts(normalize=True)
        share_of_all = probes.value_counts(normalize=True)
        return 1 - float((share_of_sample * share_of_all).sum())

    def _cells_collide(self, in_other_group: np.ndarray) -> bool:
        """Say whether the closest pairs of cells are rarely in one group. Cells of one image cannot coincide."""
        is_closest = self.nearest_distance <= np.quantile(self.nearest_distance, 0.05)
        # The farthest neighbours show how often a pair is in one group where the cells' size plays no part.
        same_group_rate = 1 - in_other_group[:, -1].mean()
        expected_in_same_group = np.count_nonzero(is_closest) * same_group_rate
        observed_in_same_group = np.count_nonzero(~in_other_group[is_closest, 0])
        return bool(expected_in_same_group > 20 and observed_in_same_group < expected_in_same_group / 4)

    def _patterns_are_unrelated(self, groups: np.ndarray, types: np.ndarray | None, in_other_group: np.ndarray) -> bool:
        """Say whether neighbours' types are correlated within a group, and not across groups."""
        if types is None or in_other_group.all() or not in_other_group.any():
            return False
        counts = crosstab(groups, types, (groups.max() + 1, types.max() + 1))
        type_shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        probe_group, probe_type = groups[self.probes, None], types[self.probes, None]
        neighbor_group, neighbor_type = groups[self.index], types[self.index]
        # For each pair, the dot product of the two one-hot types, each centred on its group's type shares.
        covariance = (probe_type == neighbor_type) + (type_shares @ type_shares.T)[probe_group, neighbor_group]
        covariance -= type_shares[probe_group, neighbor_type] + type_shares[neighbor_group, probe_type]

        within, across = covariance[~in_other_group], covariance[in_other_group]
        standard_error = np.sqrt(2 * (within.var() / len(within) + across.var() / len(across)))
        is_higher_within = within.mean() - across.mean() > 4 * standard_error
        is_near_zero_across = abs(across.mean()) < within.mean() / 3
        return bool(is_higher_within and is_near_zero_across)


def _type_similarity(groups: np.ndarray, types: np.ndarray) -> float:
    """Return the chance that cells of two groups have the same type, over that for cells of one group."""
    counts = crosstab(groups, types, (groups.max() + 1, types.max() + 1)).astype(float)
    group_sizes = counts.sum(axis=1)
    type_sizes = counts.sum(axis=0)
    pairs_within = np.square(group_sizes).sum()
    pairs_across = group_sizes.sum() ** 2 - pairs_within
    same_type_within = np.square(counts).sum()
    same_type_across = np.square(type_sizes).sum() - same_type_within
    return float((same_type_across / pairs_across) / (same_type_within / pairs_within))
