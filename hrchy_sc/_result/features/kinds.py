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
    table, parents = shares(result, level, cases), result.parents(level)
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
    sums = partial(_sums, geometry.case, result.labels(level))
    counts = sums(types)
    typed = counts.sum(axis=2, keepdims=True)
    frequency = counts / np.where(typed >= geometry.min_cells - 1e-3, typed, np.nan)
    area = sums(sparse.csr_array(geometry.area[:, None]))
    density = sums(types * geometry.placed[:, None]) / np.where(area > 0, area, np.nan)
    density[np.isnan(frequency)] = np.nan

    for k, (structure, parent) in enumerate(result.parents(level).items()):
        for t, name in enumerate(names):
            feature = partial(Feature, kind="types", level=level, structure=structure, parent=parent, cell_type=name)
            yield feature(f"{name} frequency in {structure}", frequency[:, k, t], scale="share")
            yield feature(f"{name} density in {structure}", density[:, k, t], scale="amount")


def contact_features(result: Result, level: str, geometry: Geometry) -> Iterator[Feature]:
    """Yield the log ratio of each pair's border to the one that their sizes would give."""
    ratio = Contacts.of(result, level, geometry).log2_ratio
    parents = result.parents(level)
    # Two structures alone have all of the border, whatever their layout.
    for (i, first), (j, second) in combinations(enumerate(parents.index), 2) if len(parents) > 2 else ():
        about = {"level": level, "structure": first, "parent": parents[first], "other": second}
        yield Feature(f"{first} contact with {second}", ratio[:, i, j], "contacts", "plain", **about)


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
    for k, structure in enumerate(labels.categories):
        for t, name in enumerate(names):
            about = {"level": level, "structure": structure, "cell_type": name}
            yield Feature(f"{name} depth in {structure}", depth[:, k, t], "shapes", "size", **about)


def _types(result: Result) -> tuple[list[str], sparse.csr_array]:
    types = result.cell_types()
    return types.shown, types.in_order(types.shown)


def _sums(case: np.ndarray, labels: pd.Categorical, values: sparse.sparray) -> np.ndarray:
    """Return cases × structures × columns."""
    shape = int(case.max()) + 1, len(labels.categories)
    group = case.astype(np.int64) * shape[1] + labels.codes
    member = sparse.csc_array((np.ones(len(case)), group, np.arange(len(case) + 1)), (shape[0] * shape[1], len(case)))
    return (member.tocsr() @ values).toarray().reshape(*shape, -1)
