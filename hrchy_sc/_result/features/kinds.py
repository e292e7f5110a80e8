"""The features of each kind, at one level."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse

from ..contacts import Contacts
from ..result import Result
from ..shares import shares, wide
from .feature import Feature
from .geometry import Geometry

# The cells of a type from which their mean depth is given.
_LEAST_FOR_DEPTH = 3


def share_features(result: Result, level: str, cases: pd.Categorical) -> Iterator[Feature]:
    """Yield each structure's share of the tissue, and then of its parent."""
    table = shares(result, level, cases)
    parents = result.parents(level)
    feature = partial(Feature, kind="shares", scale="share", level=level)
    for name, values in wide(table, "fraction").items():
        yield feature(f"{name} share", values.to_numpy(), structure=name, parent=parents[name], relative_to="tissue")
    if result.parent_level(level):
        for name, values in wide(table, "fraction_of_parent").items():
            title = f"{name} share of {parents[name]}"
            yield feature(title, values.to_numpy(), structure=name, parent=parents[name], relative_to="parent")


def type_features(result: Result, level: str, geometry: Geometry) -> Iterator[Feature]:
    """Yield each cell type's frequency and density within each structure."""
    names, types = _types(result)
    labels = result.labels(level)
    counts = _sums(geometry.case, labels, types)
    n_typed = counts.sum(axis=2, keepdims=True)
    # The fractions of spots add up to whole numbers only within rounding error.
    enough = n_typed >= geometry.min_cells - 1e-3
    frequency = counts / np.where(enough, n_typed, np.nan)

    area = _sums(geometry.case, labels, sparse.csr_array(geometry.area[:, None]))
    placed_counts = _sums(geometry.case, labels, types * geometry.placed[:, None])
    density = placed_counts / np.where(area > 0, area, np.nan)
    density[np.isnan(frequency)] = np.nan

    for k, (structure, parent) in enumerate(result.parents(level).items()):
        for t, name in enumerate(names):
            feature = partial(Feature, kind="types", level=level, structure=structure, parent=parent, cell_type=name)
            yield feature(f"{name} frequency in {structure}", frequency[:, k, t], scale="share")
            yield feature(f"{name} density in {structure}", density[:, k, t], scale="amount")


def contact_features(result: Result, level: str, geometry: Geometry) -> Iterator[Feature]:
    """Yield the log ratio of each pair's border to the one that their sizes would give."""
    parents = result.parents(level)
    # Two structures alone have all of the border, whatever their layout.
    if len(parents) <= 2:
        return
    ratio = Contacts.of(result, level, geometry).log2_ratio
    feature = partial(Feature, kind="contacts", scale="plain", level=level)
    for i, j in combinations(range(len(parents)), 2):
        first = parents.index[i]
        second = parents.index[j]
        name = f"{first} contact with {second}"
        yield feature(name, ratio[:, i, j], structure=first, parent=parents[first], other=second)


def shape_features(result: Result, level: str, geometry: Geometry) -> Iterator[Feature]:
    """Yield the number, the mean area and the mean roundness of each structure's instances."""
    instances = geometry.instances[geometry.instances["level"] == level]
    for k, (name, parent) in enumerate(result.parents(level).items()):
        by_case = instances[instances["structure"] == k].groupby("case")[["area", "circularity"]]
        cases = range(len(geometry.n_images))
        means = by_case.mean().reindex(cases).astype(float)
        number = by_case.size().reindex(cases, fill_value=0).to_numpy() / geometry.n_images
        feature = partial(Feature, kind="shapes", level=level, structure=name, parent=parent)
        yield feature(f"{name} instances", number, scale="amount")
        yield feature(f"{name} instance area", means["area"].to_numpy(), scale="size")
        yield feature(f"{name} roundness", means["circularity"].to_numpy(), scale="plain")
    if level == result.levels[-1] and result.types_key:
        yield from _depth_features(result, level, geometry)


def _depth_features(result: Result, level: str, geometry: Geometry) -> Iterator[Feature]:
    names, types = _types(result)
    labels = result.labels(level)
    counts = _sums(geometry.case, labels, types * np.isfinite(geometry.depth)[:, None])
    total = _sums(geometry.case, labels, types * np.nan_to_num(geometry.depth)[:, None])
    depth = total / np.where(counts >= _LEAST_FOR_DEPTH, counts, np.nan)
    feature = partial(Feature, kind="shapes", scale="size", level=level)
    for k, structure in enumerate(labels.categories):
        for t, name in enumerate(names):
            yield feature(f"{name} depth in {structure}", depth[:, k, t], structure=structure, cell_type=name)


def _types(result: Result) -> tuple[list[str], sparse.csr_array]:
    types = result.cell_types()
    return types.shown, types.in_order(types.shown)


def _sums(case: np.ndarray, labels: pd.Categorical, values: sparse.sparray) -> np.ndarray:
    """Return cases × structures × columns."""
    n_cells = len(case)
    n_cases = int(case.max()) + 1
    n_structures = len(labels.categories)
    group = case.astype(np.int64) * n_structures + labels.codes
    membership = sparse.csc_array((np.ones(n_cells), group, np.arange(n_cells + 1)), (n_cases * n_structures, n_cells))
    sums = (membership.tocsr() @ values).toarray()
    return sums.reshape(n_cases, n_structures, -1)
