"""`datasets.simulate`."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.spatial import KDTree

from hrchy_sc._input.build import PROPORTIONS, UNIT
from hrchy_sc._input.limits import MAX_STRUCTURES
from hrchy_sc._input.options import one_of, positive, seed_of, whole_number
from hrchy_sc._messages import InputError
from hrchy_sc._model.data.tissue import membership

Shape = Literal["patches", "layers", "rings", "follicles"]

_SPACING = 10.0  # µm between cells
_SHARED_TYPES = 4
_COUNTS = 200
_CHUNK = 20_000


def simulate(
    *,
    n_cells: int | Sequence[int] = 5000,
    n_samples: int = 1,
    n_cn: int = 6,
    n_tc: int = 2,
    sizes: Sequence[Any] | None = None,
    shape: Shape = "patches",
    n_follicles: int = 6,
    noise: float = 0.2,
    variation: float = 0.0,
    cells_per_spot: int | None = None,
    n_genes: int = 0,
    rng: int | np.random.Generator | None = 0,
) -> AnnData:
    """Make square sections with nested structures of unequal size, whose truth is known. Needs no download.

    Each structure, at each level, favours some cell types, so the CNs of a TC are alike and lie together.

    Parameters
    ----------
    n_cells
        Cells or spots in each sample, or a number for each.
    n_samples
        Samples, which share their structures and their coordinate frame.
    n_cn, n_tc
        The numbers of structures. Their sizes are drawn.
    sizes
        The sizes instead, as nested lists of any even depth: `[[60, 29, 1], [6, 4]]` is a 90/10 tissue with a 1% CN.
    shape
        Irregular patches, wavy layers, concentric rings, or round follicles of the last TC scattered in the others.
    n_follicles
        Follicles in each sample.
    noise
        The share of the cells whose type is replaced by a random one.
    variation
        The standard deviation of the logarithm of each structure's size between samples.
    cells_per_spot
        Make spots on a lattice, each with the fractions of this many cells.
    n_genes
        Also draw counts of this many genes, about 200 for each cell, from a profile for each cell type.
    rng
        The seed.

    Returns
    -------
    An AnnData, with `X` only if there are genes. `obs` has `"sample"`, `"cell_type"` (for spots:
    `obsm["proportions"]`), `"truth_CN"`, `"truth_TC"` and, for levels between them, `"truth_level2"` and so on.
    `obsm["spatial"]` is in µm.

    Examples
    --------
    >>> hs.datasets.simulate(n_cells=2000, n_samples=3, shape="layers").n_obs
    6000
    """
    one_of(shape, get_args(Shape), "shape")
    each = list(n_cells) if isinstance(n_cells, Sequence) else [n_cells] * whole_number(n_samples, "n_samples")
    each = [whole_number(n, "n_cells") for n in each]
    whole_number(n_follicles, "n_follicles")
    if not 0 <= noise <= 1 or not variation >= 0:
        raise InputError("`noise` must be between 0 and 1, and `variation` at least 0.")
    generator = np.random.default_rng(seed_of(rng))
    paths, shares = _leaves(_draw_sizes(n_cn, n_tc, generator) if sizes is None else sizes)
    frequencies = _frequencies(paths, generator)
    frequencies = (1 - noise) * frequencies + noise / frequencies.shape[1]

    places, leaves = [], []
    for n in each:
        xy = _lattice(n) if cells_per_spot else generator.random((n, 2)) * np.sqrt(n)
        varied = shares * np.exp(variation * generator.normal(size=paths.max() + 1)[paths].sum(axis=1))
        places.append(xy * _SPACING * np.sqrt(cells_per_spot or 1))
        leaves.append(_plant(xy, paths, varied, shape, n_follicles, generator))
    leaf = np.concatenate(leaves)

    names = [f"sample{i + 1}" for i in range(len(each))]
    obs = {"sample": pd.Categorical.from_codes(np.repeat(np.arange(len(each)), each), names)}
    levels = ["TC", *(f"level{i}" for i in range(paths.shape[1] - 1, 1, -1)), "CN"]
    for level, nodes in zip(levels, paths.T, strict=True):
        codes = np.unique(nodes, return_inverse=True)[1]
        categories = [f"true {level} {i + 1}" for i in range(codes.max() + 1)]
        obs[f"truth_{level}"] = pd.Categorical.from_codes(codes[leaf], categories).remove_unused_categories()
    adata = AnnData(obs=pd.DataFrame(obs, index=np.arange(len(leaf)).astype(str)))
    adata.obsm["spatial"] = np.concatenate(places)
    adata.uns[UNIT] = "µm"
    types = [f"type {i + 1}" for i in range(frequencies.shape[1])]
    if cells_per_spot is None:
        # Each CN's cumulative frequencies fill one unit of a line, so one search draws the types of all cells.
        line = (np.arange(len(paths))[:, None] + frequencies.cumsum(axis=1)).ravel()
        drawn = np.searchsorted(line, leaf + generator.random(len(leaf))) % len(types)
        adata.obs["cell_type"] = pd.Categorical.from_codes(drawn, types)
        cells = membership(drawn).T
    else:
        cells = generator.multinomial(whole_number(cells_per_spot, "cells_per_spot"), frequencies[leaf])
        adata.obsm[PROPORTIONS] = pd.DataFrame(cells / cells_per_spot, index=adata.obs_names, columns=types)
    if whole_number(n_genes, "n_genes", least=0):
        var = pd.DataFrame(index=[f"gene {i + 1}" for i in range(n_genes)])
        counts = _draw_counts(sparse.csr_array(cells), n_genes, generator)
        return AnnData(counts, adata.obs, var, obsm=dict(adata.obsm), uns=adata.uns)
    return adata


def _draw_counts(cells: sparse.csr_array, n_genes: int, rng: np.random.Generator) -> sparse.csr_matrix:
    """Draw counts for rows × types of cells. Each type has some genes far above their usual rate."""
    shape = cells.shape[1], n_genes
    rates = rng.lognormal(0, 1, n_genes) * np.where(rng.random(shape) < 0.15, 8, 1)
    rates *= _COUNTS / rates.sum(axis=1, keepdims=True)
    parts = []
    for first in range(0, cells.shape[0], _CHUNK):
        expected = cells[first : first + _CHUNK] @ rates
        depth = rng.lognormal(0, 0.3, (len(expected), 1))
        parts.append(sparse.csr_matrix(rng.poisson(expected * depth).astype(np.float32)))
    return sparse.vstack(parts, format="csr")


def _draw_sizes(n_cn: int, n_tc: int, rng: np.random.Generator) -> list[list[float]]:
    whole_number(n_cn, "n_cn", least=whole_number(n_tc, "n_tc"), most=MAX_STRUCTURES)
    groups = np.array_split(rng.uniform(1, 3, n_cn), n_tc)
    return [sorted(group * scale, reverse=True) for group, scale in zip(groups, np.linspace(2, 1, n_tc), strict=True)]


def _leaves(sizes: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return each CN's nodes from the top down, numbered across all levels, and its size."""

    def walk(node: Any, path: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], float]]:
        if isinstance(node, Sequence | np.ndarray) and not isinstance(node, str):
            for i, child in enumerate(node):
                yield from walk(child, (*path, i))
        else:
            yield path, positive(node, "sizes")

    leaves = dict(walk(sizes, ()))
    if len(depths := {len(path) for path in leaves}) != 1 or (depth := depths.pop()) < 2:
        raise InputError("`sizes` must be lists of lists, all equally deep, such as [[60, 30], [6, 4]].")
    number: dict[tuple[int, ...], int] = {}
    paths = [[number.setdefault(path[: i + 1], len(number)) for i in range(depth)] for path in leaves]
    return np.array(paths), np.array(list(leaves.values()))


def _frequencies(paths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Mix a common background with a part for each of a CN's nodes, which has one marker and a few chance types."""
    nodes = paths.max() + 1
    types = nodes + _SHARED_TYPES
    parts = 0.6 * np.eye(nodes, types) + 0.4 * rng.dirichlet(np.full(types, 0.2), nodes)
    return 0.2 * rng.dirichlet(np.full(types, 2.0)) + 0.8 * parts[paths].mean(axis=1)


def _lattice(n: int) -> np.ndarray:
    row, column = np.divmod(np.arange(n), int(np.ceil(np.sqrt(n * 0.866))))
    return np.column_stack([column + row % 2 / 2, row * np.sqrt(3) / 2])


def _plant(
    xy: np.ndarray, paths: np.ndarray, shares: np.ndarray, shape: Shape, n_follicles: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each cell's CN. Structures are bands of a smooth function, cut at quantiles for exact sizes."""
    side = np.sqrt(len(xy))

    def waves(rows: np.ndarray, length: float) -> np.ndarray:
        angle = rng.uniform(0, 2 * np.pi, 8)
        vectors = 2 * np.pi / length * rng.uniform(0.5, 1.2, 8) * np.array([np.cos(angle), np.sin(angle)])
        return np.cos(xy[rows] @ vectors + rng.uniform(0, 2 * np.pi, 8)).sum(axis=1)

    def cut(rows: np.ndarray, height: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        return np.split(
            rows[np.argsort(height)], np.round(weights.cumsum()[:-1] / weights.sum() * len(rows)).astype(int)
        )

    def divide(rows: np.ndarray, members: np.ndarray, depth: int) -> Iterator[np.ndarray]:
        if depth == paths.shape[1]:
            yield rows
            return
        for node in np.unique(paths[members, depth]):
            mine = paths[members, depth] == node
            weights = np.array([shares[members[mine]].sum(), shares[members[~mine]].sum()])
            taken, rows = cut(rows, waves(rows, min(side * 1.2, 100)), weights)
            yield from divide(taken, members[mine], depth + 1)
            members = members[~mine]

    everyone = np.arange(len(xy))
    if shape == "patches":
        parts = list(divide(everyone, np.arange(len(paths)), 0))
    elif shape == "layers":
        parts = cut(everyone, xy[:, 1] + 0.015 * side * waves(everyone, side), shares)
    else:
        across = int(np.ceil(np.sqrt(count := 1 if shape == "rings" else n_follicles)))
        sites = np.column_stack(np.divmod(rng.choice(across**2, count, replace=False), across))
        centres = (sites + 0.5 + rng.uniform(-0.08, 0.08, (count, 2))) * side / across
        parts = cut(everyone, -KDTree(centres).query(xy)[0], shares)
    leaf = np.empty(len(xy), int)
    for i, rows in enumerate(parts):
        leaf[rows] = i
    return leaf
