"""Whether structures fall into groups more clearly than chance would have them."""

from collections.abc import Iterable
from itertools import product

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
    membership = np.eye(parent_of.max() + 1)[parent_of]
    parent_overlap = membership.T @ overlap
    parents, matches = linear_sum_assignment(-parent_overlap)
    counterpart = np.full(len(parent_overlap), -1)
    counterpart[parents] = matches
    return overlap.argmax(axis=1) == counterpart[parent_of]


def grouping_p(features: np.ndarray, contact: np.ndarray, groups: np.ndarray, independent: bool) -> float:
    """Test whether structures fall into groups that are alike and touch, more clearly than unrelated ones would.

    `features` is structures × columns. Unrelated structures are made by shuffling each column by itself or, where the
    columns are not `independent` measures, only the structures' places. Each shuffle gets its own best grouping, since
    the observed one was chosen too.
    """
    n_structures = len(groups)
    n_groups = int(groups.max()) + 1
    features = features - features.mean(axis=0)
    features /= max(np.linalg.norm(features), 1e-30)

    rng = np.random.default_rng(0)
    similarities = [features @ features.T]
    for _ in range(_SHUFFLES):
        shuffled = rng.permuted(features, axis=0) if independent else rng.permutation(features)
        similarities.append(shuffled @ shuffled.T)
    contact_term = _CONTACT_WEIGHT * _modularity_matrix(contact) * n_structures / n_groups
    statistics = _best_association(np.array(similarities) + contact_term, n_groups)
    observed = statistics[0]
    return float(np.mean(statistics >= observed - 1e-9))


def _modularity_matrix(contact: np.ndarray) -> np.ndarray:
    """Return Newman's modularity matrix of the graph whose weights are the roots of the contacts between structures."""
    weights = np.sqrt(contact * (1 - np.eye(len(contact))))
    weights /= max(weights.sum(), 1e-30)
    degree = weights.sum(axis=1)
    return weights - np.outer(degree, degree)


def is_gradient(features: np.ndarray, contact: np.ndarray, groups: np.ndarray, steps: Iterable[float]) -> bool:
    """Say whether the groups blend into each other.

    They do if their structures that touch are much more alike than the others, and even that difference builds up
    across them: `steps` has, for each fit, the share of it that lies between their nearer halves.
    """
    distances = cdist(features, features, "sqeuclidean")
    across = groups[:, None] != groups
    if not contact[across].any():
        return False
    distance_of_touching = np.average(distances[across], weights=contact[across])
    touching_are_alike = distance_of_touching < _ALIKE * distances[across].mean()
    if not touching_are_alike:
        return False
    return bool(np.quantile(list(steps), 0.25) < _STEP)


def _best_association(affinities: np.ndarray, n_groups: int) -> np.ndarray:
    """Return each matrix's largest ratio association: the sum over the groups of their affinities over their size.

    Where there are too many groupings to try, return the spectral bound.
    """
    n = affinities.shape[1]
    if n_groups ** (n - 1) > _MOST_GROUPINGS:
        eigenvalues = np.linalg.eigvalsh(affinities)
        largest = eigenvalues[:, n - n_groups + 1 :]
        return largest.sum(axis=1)
    # The groups' numbers do not matter, so the first structure is always in group 0.
    groupings = np.array([(0, *rest) for rest in product(range(n_groups), repeat=n - 1)])
    membership = np.eye(n_groups)[groupings]  # groupings × structures × groups
    uses_every_group = membership.any(axis=1).all(axis=1)
    membership = membership[uses_every_group]
    group_sizes = membership.sum(axis=1, keepdims=True)
    pair_weights = (membership / group_sizes) @ membership.transpose(0, 2, 1)
    associations = affinities.reshape(-1, n * n) @ pair_weights.reshape(-1, n * n).T
    return associations.max(axis=1)
