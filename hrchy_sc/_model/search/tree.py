"""The tree above the finest level, searched one level at a time."""

from collections.abc import Sequence

import numpy as np

from .. import constants
from ..content.composition import Composition, noise_level
from ..content.profiles import Profiles, average_of, normalised
from ..data.neighborhoods import walk
from ..data.products import CPU, SparseMatrix, one_hot
from ..data.tissue import Tissue
from .grouping import ancestor_table, best_grouping
from .merging import Pooled

_MOST_GROUPS = 6
# The price of two structures from different regions of a guide in one group: more than any grouping can gain.
_FORBIDDEN = 1000


class Kinship:
    """The score of a grouping: high where a group's structures are enriched in the same types, and have strong ties.

    The *tie* of two structures grows with their contact and with their overlap in types.

    Abundant types count no more than others. So a striking structure of two abundant types, such as the T zone of the
    spleen, is not cut off from the ones around it.
    """

    def __init__(self, pooled: Pooled, region: np.ndarray | None = None) -> None:
        self._in_other_region = None if region is None else (region[:, None] != region).astype(float)
        average = average_of(pooled.counts.observed)
        profiles = Profiles.of(pooled.counts, average)
        self._size_shares = normalised(pooled.sizes)
        # Weighting by size would halve the largest compartment, and equal weights would let tiny structures decide.
        self.weights = normalised(pooled.sizes**constants.SIZE_POWER)

        frequencies = profiles.enrichment * average + constants.RARE_TYPE * average.mean()
        enrichment = (frequencies / (self.weights @ frequencies)) ** constants.ENRICHMENT_POWER
        centred = enrichment - self.weights @ enrichment
        # A type weighs by its standard deviation and not its variance, so many mild differences outweigh a stark one.
        standard_deviation = np.sqrt(self.weights @ centred**2)
        self.features = centred / np.sqrt(standard_deviation + 1e-9)
        weighted = self.weights[:, None] * self.features
        total_variance = max(np.sum(weighted * self.features), 1e-18)
        self._similarity = weighted @ weighted.T / total_variance

        self.overlap = profiles.overlap()
        self.ties = pooled.contact**constants.SIZE_POWER * self.overlap**constants.TIE_OVERLAP
        np.fill_diagonal(self.ties, 0)

    def __call__(self, member: np.ndarray) -> np.ndarray:
        """Score candidates × structures × groups, one-hot. Higher is better."""
        explained = _association(member, self._similarity, self.weights)
        kept_ties = _association(member, self.ties, self.ties.sum(axis=1))
        # A tiny group costs 1, so it is chosen only where there is no other way to group.
        n_groups = member.shape[2]
        group_shares = self._size_shares @ member
        n_tiny = (group_shares < constants.SPECK / n_groups).sum(axis=1)
        score = explained + constants.TIE_WEIGHT * kept_ties - n_tiny
        if self._in_other_region is not None:
            n_mixed_pairs = ((self._in_other_region @ member) * member).sum(axis=(1, 2))
            score -= _FORBIDDEN * n_mixed_pairs
        return score

    def choose_n_groups(self, least: int) -> int:
        """Return the number of groups whose best grouping has the highest silhouette plus modularity."""
        n_structures = len(self.weights)

        def quality(n_groups: int) -> float:
            groups = best_grouping(self, n_structures, n_groups)
            silhouette = self.weights @ _silhouettes(self.features, groups)
            margin = constants.MARGIN if n_groups > least else 0
            return float(silhouette + constants.TIE_WEIGHT * self._modularity(groups) - margin)

        candidates = range(least, min(n_structures, least + _MOST_GROUPS - 1))
        return max(candidates, key=quality, default=min(least, n_structures))

    def _modularity(self, groups: np.ndarray) -> float:
        ties = self.ties / max(self.ties.sum(), 1e-12)
        degree = ties.sum(axis=1)
        excess = ties - np.outer(degree, degree)
        same_group = groups[:, None] == groups
        return float(excess[same_group].sum())


def find_tree(pooled: Pooled, counts: Sequence[int | None], region: np.ndarray | None = None) -> np.ndarray:
    """Group the structures into upper levels of these sizes, where None is chosen. Return structures × levels.

    In a guided fit, `region` is each structure's place at the top level.
    """
    n_finest = len(pooled)
    parents = []
    for level, n_groups in enumerate(counts):
        if region is not None and level == len(counts) - 1:
            parents.append(region)
            break
        kinship = Kinship(pooled, region)
        if n_groups is None:
            given_above = [size for size in counts[level:] if size]
            n_groups = kinship.choose_n_groups(least=max([2, *given_above]))
        parent = best_grouping(kinship, len(pooled), n_groups)
        if region is not None:
            # Should the search have ended in a mixed group, it is split.
            pairs, parent = np.unique(np.column_stack([parent, region]), axis=0, return_inverse=True)
            parent = parent.ravel()
            region = pairs[:, 1]
        parents.append(parent)
        pooled = pooled.grouped(parent)
    return ancestor_table(n_finest, parents)


def regrouped(tissue: Tissue, structure: np.ndarray, n_groups: int, adapts: bool) -> np.ndarray:
    """Return the group of each of a labelled tissue's structures."""
    batch = tissue.batch if adapts else np.zeros_like(tissue.batch)
    cells = Composition(tissue.types, np.ones(len(tissue)), batch, noise_level(tissue.types), CPU)
    member = one_hot(structure.astype(int))
    neighbor_mean = SparseMatrix(walk(tissue.graph), CPU)
    pooled = Pooled.of(cells, member, neighbor_mean @ member)
    return best_grouping(Kinship(pooled), len(pooled), n_groups)


def _silhouettes(features: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return each structure's silhouette by the cosine distance. It is 0 for one that is alone in its group."""
    directions = features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-30)
    member = np.eye(groups.max() + 1, dtype=bool)[groups]
    sizes = member.sum(axis=0)
    distances = (1 - directions @ directions.T) * (1 - np.eye(len(groups)))
    mean_distance = distances @ member / np.maximum(sizes - member, 1)
    inside = mean_distance[member]
    outside = np.where(member, np.inf, mean_distance).min(axis=1)
    larger = np.maximum(np.maximum(inside, outside), 1e-30)
    not_alone = sizes[groups] > 1
    return (outside - inside) / larger * not_alone


def _association(member: np.ndarray, affinity: np.ndarray, volume: np.ndarray) -> np.ndarray:
    """Return the normalised association: the sum over groups of the affinity inside a group, over its volume."""
    inside = ((affinity @ member) * member).sum(axis=1)
    return (inside / np.maximum(volume @ member, 1e-30)).sum(axis=1)
