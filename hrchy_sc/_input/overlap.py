"""Finding a column that marks images which lie on top of each other, whatever it is called.

Cell states and clusters are mixed in space too. What sets images apart is that they know nothing of each other.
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
    first = np.unique(layout.codes, return_index=True)[1][layout.codes]
    types_key = _types_key(adata)
    columns = {key: codes for key, codes in grouping_columns(adata, types_key) if (codes != codes[first]).any()}
    if not columns:
        return
    types = None if types_key is None else pd.factorize(adata.obs[types_key], use_na_sentinel=False)[0]

    def overlapping(samples: np.ndarray, keys: list[str]) -> list[str]:
        neighbors = _Neighbors(layout.xy, samples)
        return [key for key in keys if neighbors.are_images(columns[key], types, is_sample_column(adata, key))]

    found = overlapping(layout.codes, list(columns))
    if not found:
        return
    # A column works if it also keeps the present samples apart, and leaves no other's groups on top of each other.
    for key in sorted(found, key=lambda key: (not is_sample_column(adata, key), -columns[key].max())):
        nested = (pd.Series(layout.codes).groupby(columns[key]).nunique() == 1).all()
        usable = adata.obs[key].notna().all() and not str(key).endswith(ORIGIN)
        if nested and usable and not overlapping(columns[key], found):
            raise _error(key, layout, f"Pass `library_key={key!r}` to keep them apart.")
    parts = [*filter(None, [layout.library_key]), *found]
    combine = f"`adata.obs['image'] = adata.obs.groupby({parts!r}, observed=True, dropna=False).ngroup()`"
    raise _error(found[0], layout, f"Name each image by {listing(parts)}, as in {combine}, and pass that column.")


def _error(key: str, layout: Layout, fix: str) -> InputError:
    if layout.library_key is None:
        where, override = "", "If they are one tissue, pass `library_key=False`."
    else:
        where, override = f" within {layout.library_key!r}", f"If {key!r} marks no images, drop that column."
    return InputError(
        f"The groups in `obs[{key!r}]` overlap in space{where}, so they look like separate images. {fix} {override}"
    )


def _types_key(adata: AnnData) -> str | None:
    likely = [key for key in adata.obs if TYPE_COLUMN.search(str(key)) and 1 < adata.obs[key].nunique() < 2000]
    return "cell_type" if "cell_type" in adata.obs else next(iter(likely), None)


class _Neighbors:
    """The nearest cells, within its sample, of each of some probes."""

    def __init__(self, xy: np.ndarray, samples: np.ndarray) -> None:
        self._samples = samples
        self.probes = probe_rows(len(xy), _PROBES)
        apart = np.column_stack([xy, samples * 2 * np.ptp(xy)])
        distance, index = KDTree(apart, balanced_tree=False).query(apart[self.probes], min(_NEIGHBORS + 1, len(xy)))
        # Among cells on one point, a probe need not be its own first neighbour.
        others = np.argsort(index == self.probes[:, None], axis=1, kind="stable")[:, :-1]
        self.index = np.take_along_axis(index, others, axis=1)
        self.least_distance = np.take_along_axis(distance, others, axis=1)[:, 0]

    def are_images(self, groups: np.ndarray, types: np.ndarray | None, named: bool) -> bool:
        """Say whether these groups are images that overlap. `named` is whether their column is called like that."""
        stranger = groups[self.index] != groups[self.probes, None]
        stranger &= self._samples[self.index] == self._samples[self.probes, None]
        if named:
            # Between stitched fields of view, only cells on a seam have a stranger as their nearest neighbour.
            by_group = pd.Series(stranger[:, 0]).groupby(groups[self.probes]).agg(["mean", "size"])
            return bool(stranger[:, 0].mean() > 0.15 or ((by_group["mean"] > 0.3) & (by_group["size"] >= 50)).any())
        if stranger[:, 0].mean() <= self._stranger_by_chance(groups) / 2:
            return False
        if self._cells_collide(stranger):
            return True
        sharing = 1.0 if types is None else _shared_types(groups, types)
        in_runs = np.count_nonzero(np.diff(groups) | np.diff(self._samples)) < len(groups) / 50
        return (in_runs and sharing > 0.15) or (sharing > 0.3 and self._unrelated(groups, types, stranger))

    def _stranger_by_chance(self, groups: np.ndarray) -> float:
        cells = pd.DataFrame({"sample": self._samples[self.probes], "group": groups[self.probes]})
        shares = cells.groupby("sample")["group"].value_counts(normalize=True)
        return 1 - float((shares * cells.value_counts(normalize=True)).sum())

    def _cells_collide(self, stranger: np.ndarray) -> bool:
        """Say whether the very closest pairs are all strangers. Cells of one tissue cannot lie on each other."""
        closest = self.least_distance <= np.quantile(self.least_distance, 0.05)
        expected = np.count_nonzero(closest) * (1 - stranger[:, -1].mean())
        return bool(expected > 20 and np.count_nonzero(~stranger[closest, 0]) < expected / 4)

    def _unrelated(self, groups: np.ndarray, types: np.ndarray | None, stranger: np.ndarray) -> bool:
        """Say whether neighbours are alike in type within a group, and not across groups."""
        if types is None or stranger.all() or not stranger.any():
            return False
        counts = crosstab(groups, types, (groups.max() + 1, types.max() + 1))
        usual = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        own_group, own_type = groups[self.probes, None], types[self.probes, None]
        # The product of two cells' deviations from what is usual in their groups.
        likeness = (own_type == types[self.index]) + (usual @ usual.T)[own_group, groups[self.index]]
        likeness -= usual[own_group, types[self.index]] + usual[groups[self.index], own_type]
        within, across = likeness[~stranger], likeness[stranger]
        error = np.sqrt(2 * (within.var() / len(within) + across.var() / len(across)))
        return bool(within.mean() - across.mean() > 4 * error and abs(across.mean()) < within.mean() / 3)


def _shared_types(groups: np.ndarray, types: np.ndarray) -> float:
    """Return the chance that cells of two groups have the same type, over that for cells of one group."""
    counts = crosstab(groups, types, (groups.max() + 1, types.max() + 1)).astype(float)
    sizes = counts.sum(axis=1)
    within = np.square(counts).sum() / np.square(sizes).sum()
    pairs_across = sizes.sum() ** 2 - np.square(sizes).sum()
    return float((np.square(counts.sum(axis=0)).sum() - np.square(counts).sum()) / pairs_across / within)
