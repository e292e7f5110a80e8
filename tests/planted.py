"""Tissues with a known truth, of kinds that `hs.datasets.simulate` does not make."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.spatial import KDTree

# Four niches, each rich in two of eight types.
NICHES = 0.04 + np.kron(np.eye(4), [0.45, 0.23])
# The same, and a fifth that is made of two further types.
WITH_FOLLICLE = np.block([[NICHES, np.full((4, 2), 0.01)], [np.full(8, 0.015), 0.55, 0.33]])


def regions(n, rng, size=500, kinds=4):
    """Random points 10 apart, in regions of about this many."""
    xy, centres = (rng.random((count, 2)) * 10 * n**0.5 for count in (n, max(n // size, 2 * kinds)))
    return xy, KDTree(centres).query(xy)[1] % kinds


def draw_types(mix, niche, rng):
    limits = (mix / mix.sum(axis=1, keepdims=True)).cumsum(axis=1)[niche, :-1]
    return (rng.random((len(niche), 1)) > limits).sum(axis=1)


def section(xy, niche, types, **obs):
    obs = pd.DataFrame({"cell_type": types, "truth_CN": niche, **obs}).astype(str).astype("category")
    return AnnData(obs=obs.set_axis(np.arange(len(xy)).astype(str)), obsm={"spatial": xy})


def cohort_of(samples):
    """Join (xy, niche, types) triples."""
    sample = np.repeat(np.arange(len(samples)), [len(xy) for xy, _, _ in samples])
    return section(*map(np.concatenate, zip(*samples, strict=True)), sample=sample)
