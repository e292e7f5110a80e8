"""Grouping structures into those of the next level. They are few, so groupings can be searched."""

from itertools import product

import numpy as np
from scipy.special import entr

from .field import Pooled

_EXHAUSTIVE = 20_000
# The weights of the terms, against 1 for enrichment.
_TIES, _EVENNESS = 0.3, 0.175
# Types that are rarer than this share of the average type count for less, or a speck of one would be a compartment.
_RARE = 0.6
# Enrichment is mostly against a structure's own samples, or patients' private types would decide the compartments.
# The cohort's part gives a direction to a structure that fills its samples.
_OWN_SAMPLES = 0.7
_MOST_GROUPS = 6


class Kinship:
    """How well structures belong together: whether they are enriched in the same types, and touch while sharing types.

    Abundant types count no more than others, and no term looks at how well a structure holds together. So a striking
    structure of two abundant types, such as the T zone of the spleen, is not cut off from the ones around it.
    `in_samples` has the counts that each structure would have with the type frequencies of its cells' samples.
    """

    def __init__(self, pooled: Pooled, in_samples: np.ndarray) -> None:
        size = np.maximum(pooled.counts.sum(axis=1), 1e-12)
        self._share = size / size.sum()
        # Votes by size would halve the largest compartment, and equal votes would let specks decide.
        self._vote = vote = size**0.75 / (size**0.75).sum()

        prior = _RARE * size[:, None] / pooled.counts.shape[1]
        expected = _OWN_SAMPLES * in_samples + (1 - _OWN_SAMPLES) * np.outer(self._share, pooled.counts.sum(axis=0))
        enrichment = (pooled.counts + prior) / (expected + prior)
        enrichment = enrichment / (vote @ enrichment) - 1
        # A type weighs by its spread and not by its variance, so that many mild differences outweigh one stark one.
        enrichment /= np.maximum(vote @ np.square(enrichment), 1e-18) ** 0.25
        length = np.maximum(np.linalg.norm(enrichment, axis=1), 1e-9)
        self._cosine = enrichment @ enrichment.T / np.outer(length, length)
        self._alike = np.outer(vote * length, vote * length) * self._cosine / (vote @ np.square(length))

        roots = np.sqrt(pooled.counts / size[:, None])
        self._overlap = roots @ roots.T
        self._ties = np.sqrt(pooled.contact) * self._overlap**4
        np.fill_diagonal(self._ties, 0)

    def __call__(self, member: np.ndarray) -> np.ndarray:
        """Score candidates × structures × groups, one-hot. Higher is better."""

        def association(affinity: np.ndarray, volume: np.ndarray) -> np.ndarray:
            return (((affinity @ member) * member).sum(axis=1) / np.maximum(volume @ member, 1e-30)).sum(axis=1)

        ties, evenness = association(self._ties, self._ties.sum(axis=1)), entr(self._share @ member).sum(axis=1)
        return association(self._alike, self._vote) + _TIES * ties + _EVENNESS * evenness

    def clearest_count(self, least: int) -> int:
        """Return the number of groups whose best grouping most clearly sets kin apart from strangers."""
        n = len(self._vote)
        pairs, ties = np.triu_indices(n, 1), self._ties / max(self._ties.sum(), 1e-12)

        def clarity(count: int) -> float:
            groups = best_grouping(self, n, count)
            together = groups[:, None] == groups
            modularity = (ties - np.outer(ties.sum(axis=1), ties.sum(axis=1)))[together].sum()
            with np.errstate(invalid="ignore", divide="ignore"):
                correlation = np.corrcoef([together[pairs], self._overlap[pairs], self._cosine[pairs]])[0, 1:]
            return float(np.nan_to_num(correlation).sum() + modularity)

        least = max(least, 2)
        return max(range(least, min(n, least + _MOST_GROUPS - 1)), key=clarity, default=min(least, n))


def best_grouping(score: Kinship, n: int, count: int) -> np.ndarray:
    """Return the group of each of n structures, using exactly `count` groups, or n if that is fewer."""
    if count >= n:
        return np.arange(n)

    def best(candidates: np.ndarray) -> tuple[float, np.ndarray]:
        member = np.eye(count)[candidates]
        scores = np.where(member.any(axis=1).all(axis=1), np.nan_to_num(score(member), nan=-1e9), -np.inf)
        return float(scores.max()), candidates[scores.argmax()]

    if count ** (n - 1) <= _EXHAUSTIVE:
        return best(np.array([(0, *rest) for rest in product(range(count), repeat=n - 1)]))[1]

    def climb(groups: np.ndarray) -> tuple[float, np.ndarray]:
        reached = -np.inf
        while True:
            moved = np.tile(groups, (n * count, 1))
            moved[np.arange(n * count), np.repeat(np.arange(n), count)] = np.tile(np.arange(count), n)
            value, groups = best(moved)
            if value <= reached + 1e-9:
                return value, groups
            reached = value

    rng = np.random.default_rng(0)
    starts = int(np.clip(2e8 / (n**4 * count**2), 2, 40))
    return max((climb(rng.permutation(n) % count) for _ in range(starts)), key=lambda found: found[0])[1]
