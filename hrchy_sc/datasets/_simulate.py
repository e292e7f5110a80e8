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
_COUNTS_PER_CELL = 200
_CHUNK_ROWS = 20_000
_N_WAVES = 8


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
    if not isinstance(n_cells, Sequence):
        n_cells = [n_cells] * whole_number(n_samples, "n_samples")
    sample_sizes = [whole_number(n, "n_cells") for n in n_cells]
    whole_number(n_follicles, "n_follicles")
    if not 0 <= noise <= 1 or not variation >= 0:
        raise InputError("`noise` must be between 0 and 1, and `variation` at least 0.")

    # The order of the draws decides what a seed gives, and tests and documented figures rely on that.
    generator = np.random.default_rng(seed_of(rng))
    if sizes is None:
        sizes = _draw_sizes(n_cn, n_tc, generator)
    paths, cn_sizes = _flatten_tree(sizes)
    frequencies = _draw_frequencies(paths, generator)
    n_types = frequencies.shape[1]
    frequencies = (1 - noise) * frequencies + noise / n_types

    xy_by_sample = []
    cn_by_sample = []
    for n in sample_sizes:
        xy = _hexagonal_lattice(n) if cells_per_spot else generator.random((n, 2)) * np.sqrt(n)
        node_effects = generator.normal(size=paths.max() + 1)
        varied_sizes = cn_sizes * np.exp(variation * node_effects[paths].sum(axis=1))
        xy_by_sample.append(xy * _SPACING * np.sqrt(cells_per_spot or 1))
        cn_by_sample.append(_assign_cns(xy, paths, varied_sizes, shape, n_follicles, generator))
    cn = np.concatenate(cn_by_sample)

    adata = AnnData(obs=_samples_and_truth(sample_sizes, paths, cn))
    adata.obsm["spatial"] = np.concatenate(xy_by_sample)
    adata.uns[UNIT] = "µm"
    type_names = [f"type {i + 1}" for i in range(n_types)]
    if cells_per_spot is None:
        type_codes = _draw_types(frequencies, cn, generator)
        adata.obs["cell_type"] = pd.Categorical.from_codes(type_codes, type_names)
        type_counts = membership(type_codes).T
    else:
        type_counts = generator.multinomial(whole_number(cells_per_spot, "cells_per_spot"), frequencies[cn])
        adata.obsm[PROPORTIONS] = pd.DataFrame(type_counts / cells_per_spot, index=adata.obs_names, columns=type_names)

    if whole_number(n_genes, "n_genes", least=0) == 0:
        return adata
    var = pd.DataFrame(index=[f"gene {i + 1}" for i in range(n_genes)])
    counts = _draw_counts(sparse.csr_array(type_counts), n_genes, generator)
    return AnnData(counts, adata.obs, var, obsm=dict(adata.obsm), uns=adata.uns)


def _samples_and_truth(sample_sizes: list[int], paths: np.ndarray, cn: np.ndarray) -> pd.DataFrame:
    """Return `obs`, with each cell's sample and its true structure at each level."""
    n_samples = len(sample_sizes)
    sample_codes = np.repeat(np.arange(n_samples), sample_sizes)
    sample_names = [f"sample{i + 1}" for i in range(n_samples)]
    obs = {"sample": pd.Categorical.from_codes(sample_codes, sample_names)}

    n_levels = paths.shape[1]
    middle_levels = [f"level{i}" for i in range(n_levels - 1, 1, -1)]
    for level, nodes in zip(["TC", *middle_levels, "CN"], paths.T, strict=True):
        structures, structure_of_cn = np.unique(nodes, return_inverse=True)
        categories = [f"true {level} {i + 1}" for i in range(len(structures))]
        truth = pd.Categorical.from_codes(structure_of_cn[cn], categories)
        obs[f"truth_{level}"] = truth.remove_unused_categories()
    return pd.DataFrame(obs, index=np.arange(len(cn)).astype(str))


def _draw_types(frequencies: np.ndarray, cn: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw each cell's type from its CN's frequencies, by inverse transform sampling."""
    n_cn, n_types = frequencies.shape
    # The cumulative frequencies of CN i are shifted to run from i to i + 1, so that one search serves all cells.
    cumulative = np.arange(n_cn)[:, None] + frequencies.cumsum(axis=1)
    draws = cn + rng.random(len(cn))
    return np.searchsorted(cumulative.ravel(), draws) % n_types


def _draw_counts(type_counts: sparse.csr_array, n_genes: int, rng: np.random.Generator) -> sparse.csr_matrix:
    """Draw Poisson counts, given the cells of each type in each row. Each type has some marker genes."""
    n_rows, n_types = type_counts.shape
    base_rates = rng.lognormal(0, 1, n_genes)
    is_marker = rng.random((n_types, n_genes)) < 0.15
    rates = base_rates * np.where(is_marker, 8, 1)
    rates *= _COUNTS_PER_CELL / rates.sum(axis=1, keepdims=True)
    chunks = []
    for first in range(0, n_rows, _CHUNK_ROWS):
        expected = type_counts[first : first + _CHUNK_ROWS] @ rates
        depth = rng.lognormal(0, 0.3, (len(expected), 1))
        counts = rng.poisson(expected * depth)
        chunks.append(sparse.csr_matrix(counts.astype(np.float32)))
    return sparse.vstack(chunks, format="csr")


def _draw_sizes(n_cn: int, n_tc: int, rng: np.random.Generator) -> list[list[float]]:
    """Return the sizes of each TC's CNs. Those of the first TC are about twice those of the last."""
    least_cn = whole_number(n_tc, "n_tc")
    whole_number(n_cn, "n_cn", least=least_cn, most=MAX_STRUCTURES)
    sizes_by_tc = np.array_split(rng.uniform(1, 3, n_cn), n_tc)
    scales = np.linspace(2, 1, n_tc)
    return [sorted(sizes * scale, reverse=True) for sizes, scale in zip(sizes_by_tc, scales, strict=True)]


def _flatten_tree(sizes: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return the paths and each CN's size.

    The paths are CNs × levels: the nodes from a CN's TC down to the CN itself. Nodes are numbered across all levels.
    """

    def walk(node: Any, position: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], float]]:
        if isinstance(node, Sequence | np.ndarray) and not isinstance(node, str):
            for i, child in enumerate(node):
                yield from walk(child, (*position, i))
        else:
            yield position, positive(node, "sizes")

    size_at = dict(walk(sizes, ()))
    depths = {len(position) for position in size_at}
    if len(depths) != 1 or min(depths) < 2:
        raise InputError("`sizes` must be lists of lists, all equally deep, such as [[60, 30], [6, 4]].")

    node_numbers: dict[tuple[int, ...], int] = {}
    paths = []
    for position in size_at:
        path = []
        for depth in range(len(position)):
            node = position[: depth + 1]
            if node not in node_numbers:
                node_numbers[node] = len(node_numbers)
            path.append(node_numbers[node])
        paths.append(path)
    return np.array(paths), np.array(list(size_at.values()))


def _draw_frequencies(paths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return CNs × types: a common background, mixed with a composition for each node on a CN's path."""
    n_nodes = paths.max() + 1
    n_types = n_nodes + _SHARED_TYPES
    own_type = np.eye(n_nodes, n_types)
    random_types = rng.dirichlet(np.full(n_types, 0.2), n_nodes)
    node_compositions = 0.6 * own_type + 0.4 * random_types
    background = rng.dirichlet(np.full(n_types, 2.0))
    return 0.2 * background + 0.8 * node_compositions[paths].mean(axis=1)


def _hexagonal_lattice(n: int) -> np.ndarray:
    n_columns = int(np.ceil(np.sqrt(n * 0.866)))  # rows are √3/2 apart, so this gives a square
    row, column = np.divmod(np.arange(n), n_columns)
    x = column + (row % 2) / 2
    y = row * np.sqrt(3) / 2
    return np.column_stack([x, y])


def _assign_cns(
    xy: np.ndarray, paths: np.ndarray, cn_sizes: np.ndarray, shape: Shape, n_follicles: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each cell's CN. Structures are bands of a smooth field, cut at quantiles for exact sizes."""
    side = np.sqrt(len(xy))
    all_rows = np.arange(len(xy))
    if shape == "patches":
        rows_by_cn = _patches(xy, paths, cn_sizes, rng)
    elif shape == "layers":
        height = xy[:, 1] + 0.015 * side * _random_field(xy, side, rng)
        rows_by_cn = _split_at_quantiles(all_rows, height, cn_sizes)
    else:
        n_centres = 1 if shape == "rings" else n_follicles
        centres = _draw_centres(n_centres, side, rng)
        distance, _ = KDTree(centres).query(xy)
        rows_by_cn = _split_at_quantiles(all_rows, -distance, cn_sizes)
    cn = np.empty(len(xy), int)
    for i, rows in enumerate(rows_by_cn):
        cn[rows] = i
    return cn


def _patches(xy: np.ndarray, paths: np.ndarray, cn_sizes: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the rows of each CN. From the top down, each node is split off its parent along a new random field."""
    wavelength = min(np.sqrt(len(xy)) * 1.2, 100)

    def divide(rows: np.ndarray, cns: np.ndarray, depth: int) -> Iterator[np.ndarray]:
        if depth == paths.shape[1]:
            yield rows
            return
        for node in np.unique(paths[cns, depth]):
            in_node = paths[cns, depth] == node
            node_cns = cns[in_node]
            cns = cns[~in_node]
            sizes = np.array([cn_sizes[node_cns].sum(), cn_sizes[cns].sum()])
            field = _random_field(xy[rows], wavelength, rng)
            node_rows, rows = _split_at_quantiles(rows, field, sizes)
            yield from divide(node_rows, node_cns, depth + 1)

    return list(divide(np.arange(len(xy)), np.arange(len(paths)), 0))


def _random_field(xy: np.ndarray, wavelength: float, rng: np.random.Generator) -> np.ndarray:
    """Return a sum of plane waves, with random directions and phases, at these points."""
    angles = rng.uniform(0, 2 * np.pi, _N_WAVES)
    wave_numbers = 2 * np.pi / wavelength * rng.uniform(0.5, 1.2, _N_WAVES)
    phases = rng.uniform(0, 2 * np.pi, _N_WAVES)
    wave_vectors = wave_numbers * np.array([np.cos(angles), np.sin(angles)])
    waves = xy @ wave_vectors
    waves += phases
    return np.cos(waves, out=waves).sum(axis=1)


def _split_at_quantiles(rows: np.ndarray, values: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """Sort the rows by their values, and split them into groups of these relative sizes."""
    quantiles = sizes.cumsum()[:-1] / sizes.sum()
    boundaries = np.round(quantiles * len(rows)).astype(int)
    return np.split(rows[np.argsort(values)], boundaries)


def _draw_centres(count: int, side: float, rng: np.random.Generator) -> np.ndarray:
    """Return points near the middles of some squares of a grid over the section."""
    n_across = int(np.ceil(np.sqrt(count)))
    squares = rng.choice(n_across**2, count, replace=False)
    corners = np.column_stack(np.divmod(squares, n_across))
    jitter = rng.uniform(-0.08, 0.08, (count, 2))
    return (corners + 0.5 + jitter) * side / n_across
