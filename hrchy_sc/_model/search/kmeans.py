"""Deterministic k-means, started by bisection along principal axes."""

from typing import NamedTuple

import numpy as np

_ITERATIONS = 10
_POWER_ITERATIONS = 6


class _Cluster(NamedTuple):
    rows: np.ndarray
    centre: np.ndarray
    inertia: float
    """The weighted sum of the squared distances from the centre."""


def kmeans(points: np.ndarray, weight: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return each point's label. There are fewer than `n_clusters` labels if too few points differ."""
    weight = (weight / weight.mean()).astype(points.dtype)
    centres = _initial_centres(points, weight, n_clusters)
    return _lloyd(points, weight, centres)


def _initial_centres(points: np.ndarray, weight: np.ndarray, n_clusters: int) -> np.ndarray:
    """Start from one cluster, and keep splitting the one with the highest inertia across its principal axis."""

    def cluster_of(rows: np.ndarray) -> _Cluster:
        members, member_weight = points[rows], weight[rows]
        centre = member_weight @ members / member_weight.sum()
        inertia = (member_weight @ np.square(members - centre)).sum()
        return _Cluster(rows, centre, float(inertia))

    clusters = [cluster_of(np.arange(len(points)))]
    while len(clusters) < n_clusters:
        clusters.sort(key=lambda cluster: cluster.inertia)
        rows, centre, inertia = clusters[-1]
        if inertia < 1e-6 * len(rows):
            break
        centred = points[rows] - centre
        positive = centred @ _principal_axis(centred, weight[rows]) > 0
        clusters.pop()
        clusters.append(cluster_of(rows[positive]))
        clusters.append(cluster_of(rows[~positive]))
    return np.array([cluster.centre for cluster in clusters], points.dtype)


def _principal_axis(centred: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Estimate the first principal axis by power iteration, whose cost is linear in the number of columns."""
    farthest = np.square(centred).sum(axis=1).argmax()
    axis = centred[farthest]
    for _ in range(_POWER_ITERATIONS):
        axis = (weight * (centred @ axis)) @ centred
        axis /= np.linalg.norm(axis)
    return axis


def _lloyd(points: np.ndarray, weight: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Run Lloyd's algorithm, moving `centres` in place. Importing scikit-learn's takes longer than this."""
    labels = _nearest_centre(points, centres)
    for _ in range(_ITERATIONS):
        sizes = np.bincount(labels, weight, len(centres))
        member = np.zeros((len(points), len(centres)), points.dtype)
        member[np.arange(len(points)), labels] = weight
        sums = member.T @ points
        nonempty = sizes > 0
        centres[nonempty] = sums[nonempty] / sizes[nonempty, None]

        previous_labels = labels
        labels = _nearest_centre(points, centres)
        if np.array_equal(previous_labels, labels):
            break
    return labels


def _nearest_centre(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    # The centre c with the least |x − c|² is the one with the greatest x·c − |c|²/2.
    closeness = points @ centres.T
    closeness -= np.square(centres).sum(axis=1) / 2
    return closeness.argmax(axis=1)
