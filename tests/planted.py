"""Tissues with a known truth, of kinds that `hs.datasets.simulate` does not make."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.spatial import KDTree

import hrchy_sc as hs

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


def _with_types(adata, frequencies, rng):
    drawn = (rng.random((adata.n_obs, 1)) > frequencies.cumsum(axis=1)[:, :-1]).sum(axis=1)
    adata.obs["cell_type"] = pd.Categorical(drawn.astype(str))
    return adata


def unrelated_niches(seed, n_cn=6, n_cells=5000):
    """Niches whose types and places are drawn each by itself: in patches, or for odd seeds in layers."""
    rng = np.random.default_rng(seed)
    adata = hs.datasets.simulate(n_cells=n_cells, n_cn=n_cn, n_tc=1, shape="layers", rng=seed)
    niche = adata.obs["truth_CN"].cat.codes.to_numpy()
    if seed % 2 == 0:
        xy = adata.obsm["spatial"]
        niche = KDTree(xy[: 2 * n_cn]).query(xy)[1] % n_cn
    frequencies = 0.9 * rng.dirichlet(np.full(12, [0.2, 0.5, 1][seed % 3]), n_cn) + 0.1 / 12
    return _with_types(adata, frequencies[niche], rng)


def gradient(seed, n_cells=5000):
    """One mix of types that blends into another, or for odd seeds through a row of them."""
    rng = np.random.default_rng(seed)
    adata = hs.datasets.simulate(n_cells=n_cells, rng=seed)
    stops = rng.dirichlet(np.full(10, 0.4), 2 + 2 * (seed % 2))
    place = adata.obsm["spatial"][:, 0] / adata.obsm["spatial"][:, 0].max()
    frequencies = np.column_stack([np.interp(place, np.linspace(0, 1, len(stops)), stop) for stop in stops.T])
    return _with_types(adata, frequencies, rng)
