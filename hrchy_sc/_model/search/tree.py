"""The tree above the finest level, searched one level at a time."""

from collections.abc import Sequence

import numpy as np

from .. import constants
from ..content.composition import Composition, noise_level
from ..content.profiles import Profiles, average_of, normalised
from ..data.neighborhoods import walk
from ..data.products import CPU, SparseMatrix, one_hot
from ..data.tissue import Tissue
from .grouping import best_grouping, chain
from .merging import Pooled

_MOST_GROUPS = 6
# The price of two structures of different families in one group: more than any grouping can gain.
_FORBIDDEN = 1000


class Kinship:
    """How well structures belong together: whether they are enriched in the same types, and touch while alike.

    Abundant types count no more than others. So a striking structure of two abundant types, such as the T zone of the
    spleen, is not cut off from the ones around it.
    """

    def __init__(self, pooled: Pooled, family: np.ndarray | None = None) -> None:
        self._strangers = None if family is None else 1.0 * (family[:, None] != family)
        average = average_of(pooled.counts.observed)
        profiles = Profiles.of(pooled.counts, average)
        self._shares = normalised(pooled.sizes)
        # Votes by size would halve the largest compartment, and equal votes would let specks decide.
        self.votes = normalised(pooled.sizes**constants.SIZE_POWER)

        padded = profiles.enrichment * average + constants.RARE_TYPE * average.mean()
        features = (padded / (self.votes @ padded)) ** constants.ENRICHMENT_POWER
        features = features - self.votes @ features
        # A type weighs by its spread and not by its variance, so that many mild differences outweigh one stark one.
        self.features = features / np.sqrt(np.sqrt(self.votes @ features**2) + 1e-9)
        weighted = self.votes[:, None] * self.features
        self._alike = weighted @ weighted.T / max(np.sum(weighted * self.features), 1e-18)

        self.overlap = profiles.overlap()
        self.ties = pooled.contact**constants.SIZE_POWER * self.overlap**constants.TIE_OVERLAP
        np.fill_diagonal(self.ties, 0)

    def __call__(self, member: np.ndarray) -> np.ndarray:
        """Score candidates × structures × groups, one-hot. Higher is better."""
        explained = _association(member, self._alike, self.votes)
        kept_ties = _association(member, self.ties, self.ties.sum(axis=1))
        # A speck is no compartment, however odd it is. It is one only where there is no other way to group.
        specks = (self._shares @ member < constants.SPECK / member.shape[2]).sum(axis=1)
        score = explained + constants.TIE_WEIGHT * kept_ties - specks
        if self._strangers is not None:
            score -= _FORBIDDEN * ((self._strangers @ member) * member).sum(axis=(1, 2))
        return score

    def clearest_count(self, least: int) -> int:
        """Return the number of groups whose best grouping has the highest silhouette plus modularity."""
        n = len(self.votes)

        def clarity(count: int) -> float:
            groups = best_grouping(self, n, count)
            silhouette = self.votes @ _silhouettes(self.features, groups)
            margin = constants.MARGIN if count > least else 0
            return float(silhouette + constants.TIE_WEIGHT * self._modularity(groups) - margin)

        return max(range(least, min(n, least + _MOST_GROUPS - 1)), key=clarity, default=min(least, n))

    def _modularity(self, groups: np.ndarray) -> float:
        ties = self.ties / max(self.ties.sum(), 1e-12)
        by_chance = np.outer(ties.sum(axis=1), ties.sum(axis=1))
        return float((ties - by_chance)[groups[:, None] == groups].sum())


def find_tree(pooled: Pooled, counts: Sequence[int | None], family: np.ndarray | None = None) -> np.ndarray:
    """Group the structures into upper levels of these sizes, where None is chosen. Return structures × levels.

    In a guided fit, `family` is each structure's place at the top level.
    """
    n, parents = len(pooled), []
    for level, count in enumerate(counts):
        if family is not None and level == len(counts) - 1:
            parents.append(family)
            break
        kinship = Kinship(pooled, family)
        if count is None:
            count = kinship.clearest_count(least=max([2, *filter(None, counts[level:])]))
        parent = best_grouping(kinship, len(pooled), count)
        if family is not None:
            # Should the search have ended in a mixed group, it is split.
            pairs, parent = np.unique(np.column_stack([parent, family]), axis=0, return_inverse=True)
            parent, family = parent.ravel(), pairs[:, 1]
        parents.append(parent)
        pooled = pooled.grouped(parent)
    return chain(n, parents)


def regrouped(tissue: Tissue, structure: np.ndarray, count: int, adapts: bool) -> np.ndarray:
    """Return the group of each of a labelled tissue's structures."""
    batch = tissue.batch if adapts else np.zeros_like(tissue.batch)
    cells = Composition(tissue.types, np.ones(len(tissue)), batch, noise_level(tissue.types), CPU)
    member = one_hot(structure.astype(int))
    pooled = Pooled.of(cells, member, SparseMatrix(walk(tissue.graph), CPU) @ member)
    return best_grouping(Kinship(pooled), len(pooled), count)


def _silhouettes(features: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return each structure's silhouette by the cosine distance. It is 0 for one that is alone in its group."""
    directions = features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-30)
    member = np.eye(groups.max() + 1, dtype=bool)[groups]
    sizes = member.sum(axis=0)
    distances = (1 - directions @ directions.T) * (1 - np.eye(len(groups)))
    mean_distance = distances @ member / np.maximum(sizes - member, 1)
    inside = mean_distance[member]
    outside = np.where(member, np.inf, mean_distance).min(axis=1)
    return (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-30) * (sizes[groups] > 1)


def _association(member: np.ndarray, affinity: np.ndarray, volume: np.ndarray) -> np.ndarray:
    """Return the sum over groups of the affinity inside a group, over its volume."""
    inside = ((affinity @ member) * member).sum(axis=1)
    return (inside / np.maximum(volume @ member, 1e-30)).sum(axis=1)
