"""Deterministic k-means, started by bisection along principal axes."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning


def kmeans(points: np.ndarray, weight: np.ndarray, count: int) -> np.ndarray:
    """Run k-means from clusters that were made by halving the widest one along its main axis, again and again."""
    weight = weight / weight.mean()

    def describe(rows: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        centre = np.average(points[rows], axis=0, weights=weight[rows])
        return float(weight[rows] @ np.square(points[rows] - centre).sum(axis=1)), centre, rows

    clusters = [describe(np.arange(len(points)))]
    while len(clusters) < count:
        clusters.sort(key=lambda cluster: cluster[0])
        spread, centre, rows = clusters[-1]
        if spread < 1e-6 * len(rows):
            break
        offsets = points[rows] - centre
        axis = offsets[np.square(offsets).sum(axis=1).argmax()]
        for _ in range(6):  # power iteration, whose cost is linear in the number of types
            axis = (weight[rows] * (offsets @ axis)) @ offsets
            axis /= np.linalg.norm(axis)
        side = offsets @ axis > 0
        clusters[-1:] = describe(rows[side]), describe(rows[~side])
    centres = np.array([centre for _, centre, _ in clusters])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return KMeans(len(centres), init=centres, n_init=1, max_iter=10).fit(points, sample_weight=weight).labels_
