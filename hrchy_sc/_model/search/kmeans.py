"""Deterministic k-means, started by bisection along principal axes."""

import numpy as np

_ITERATIONS = 10


def kmeans(points: np.ndarray, weight: np.ndarray, count: int) -> np.ndarray:
    """Run k-means from clusters that were made by halving the widest one along its main axis, again and again."""
    weight = (weight / weight.mean()).astype(points.dtype)

    def describe(rows: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        own, own_weight = points[rows], weight[rows]
        centre = own_weight @ own / own_weight.sum()
        return float((own_weight @ np.square(own - centre)).sum()), centre, rows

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
    return _lloyd(points, weight, centres.astype(points.dtype))


def _lloyd(points: np.ndarray, weight: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Give each point to the nearest centre and move the centres, in turn. scikit-learn takes longer to import."""

    def nearest() -> np.ndarray:
        closeness = points @ centres.T
        closeness -= np.square(centres).sum(axis=1) / 2
        return closeness.argmax(axis=1)

    labels = nearest()
    for _ in range(_ITERATIONS):
        sizes = np.bincount(labels, weight, len(centres))
        member = np.zeros((len(points), len(centres)), points.dtype)
        member[np.arange(len(points)), labels] = weight
        centres[sizes > 0] = (member.T @ points)[sizes > 0] / sizes[sizes > 0, None]
        previous, labels = labels, nearest()
        if np.array_equal(previous, labels):
            break
    return labels
