"""Whether structures fall into groups more clearly than chance would have them."""

from collections.abc import Iterable
from itertools import chain, product

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from .scores import crosstab

_SHUFFLES = 999
_MOST_GROUPINGS = 20_000
_CONTACT_WEIGHT = 0.5
# In planted hierarchies touching structures differ about as much as any. In planted gradients it is a third.
_ALIKE = 0.6
# A gradient has 0.5 and a sharp border 1. Three quarters of the fits must be above this for a sharp one.
_STEP = 0.7


def jaccard(reference: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Return, for each of the reference's structures, its best overlap with a structure of the other labels."""
    overlap = crosstab(reference, labels, (count, int(labels.max()) + 1))
    union = overlap.sum(axis=1, keepdims=True) + overlap.sum(axis=0) - overlap
    return (overlap / np.maximum(union, 1)).max(axis=1)


def stays_with_parent(structure: np.ndarray, parent_of: np.ndarray, other_parents: np.ndarray) -> np.ndarray:
    """Say for each structure whether most of its cells lie in the counterpart of its parent in another fit."""
    overlap = crosstab(structure, other_parents, (len(parent_of), int(other_parents.max()) + 1))
    by_parent = np.eye(parent_of.max() + 1)[parent_of].T @ overlap
    counterpart = np.full(len(by_parent), -1)
    ours, theirs = linear_sum_assignment(-by_parent)
    counterpart[ours] = theirs
    return overlap.argmax(axis=1) == counterpart[parent_of]


def grouping_p(features: np.ndarray, contact: np.ndarray, groups: np.ndarray, independent: bool) -> float:
    """Test whether structures fall into groups that are alike and touch, more clearly than unrelated ones would.

    `features` is structures × columns. Unrelated structures are made by shuffling each column by itself or, where the
    columns are not `independent` measures, only the structures' places. Each shuffle gets its own best grouping, since
    the observed one was chosen too.
    """
    n, count = len(groups), int(groups.max()) + 1
    rng = np.random.default_rng(0)
    features = features - features.mean(axis=0)
    features /= max(np.linalg.norm(features), 1e-30)
    ties = np.sqrt(contact * (1 - np.eye(n)))
    ties /= max(ties.sum(), 1e-30)
    modularity = ties - np.outer(ties.sum(axis=1), ties.sum(axis=1))

    shuffles = (rng.permuted(features, axis=0) if independent else rng.permutation(features) for _ in range(_SHUFFLES))
    affinities = np.array([values @ values.T for values in chain([features], shuffles)])
    clarity = _best_association(affinities + _CONTACT_WEIGHT * modularity * n / count, count)
    return float(np.mean(clarity >= clarity[0] - 1e-9))


def is_gradient(features: np.ndarray, contact: np.ndarray, groups: np.ndarray, steps: Iterable[float]) -> bool:
    """Say whether the groups blend into each other.

    They do if their structures that touch are much more alike than the others, and even that difference builds up
    across them: `steps` has, for each fit, the share of it that lies between their nearer halves.
    """
    distances = cdist(features, features, "sqeuclidean")
    across = groups[:, None] != groups
    if not contact[across].any():
        return False
    touching = np.average(distances[across], weights=contact[across])
    return bool(touching < _ALIKE * distances[across].mean() and np.quantile(list(steps), 0.25) < _STEP)


def _best_association(affinities: np.ndarray, count: int) -> np.ndarray:
    """Return, for each matrix, the most that a grouping holds of it; or the spectral bound, if there are too many."""
    n = affinities.shape[1]
    if count ** (n - 1) > _MOST_GROUPINGS:
        return np.linalg.eigvalsh(affinities)[:, n - count + 1 :].sum(axis=1)
    member = np.eye(count)[np.array([(0, *rest) for rest in product(range(count), repeat=n - 1)])]
    member = member[member.any(axis=1).all(axis=1)]
    together = member / member.sum(axis=1, keepdims=True) @ member.transpose(0, 2, 1)
    return (affinities.reshape(-1, n * n) @ together.reshape(-1, n * n).T).max(axis=1)
