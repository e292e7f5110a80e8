"""Reading a stored result."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from hrchy_sc._input.cell_types import CellTypes
from hrchy_sc._input.container import Data, table_of
from hrchy_sc._input.graph import Graph
from hrchy_sc._input.keys import CELL_TYPE
from hrchy_sc._input.layout import ORIGIN, Layout, read_samples
from hrchy_sc._input.names import as_column, as_text, complete_labels
from hrchy_sc._input.options import one_of
from hrchy_sc._messages import InputError, listing
from hrchy_sc._stats.scores import crosstab

from .origin import joined_parts, samples_apart

FORMAT = 3
KEY = "hierarchy"
ROW_SIZES = "hierarchy_row_size"
"""The column with the cells that each row stands for, in the summary of a run."""


def records(uns: Mapping[str, Any]) -> dict[str, Any]:
    """Return the results among the entries of `uns`."""
    found = {}
    for key, value in uns.items():
        is_record = isinstance(value, Mapping) and "format" in value and "tree" in value
        if not is_record:
            continue
        if value["format"] > FORMAT:
            raise InputError(f"`uns[{key!r}]` has format {value['format']}, from a later hrchy_sc. Please upgrade.")
        found[key] = value
    return found


def record_of(uns: Mapping[str, Any], key: str | None = None, level: str | None = None) -> tuple[str, Any]:
    """Return the key and the record of the result with this key, or with this level, or else of the main one."""
    found = records(uns)
    if not found:
        raise InputError(
            "There is no hierarchy in `uns`. Run `hs.tl.hierarchy(adata)` first. After `concat`, which drops `uns`, "
            "run it again or, if one fit labelled all parts, pass `uns_merge='first'` to keep its model."
        )
    if level is not None:
        owners: dict[str, str] = {}
        for owner, record in found.items():
            owners |= dict.fromkeys(record["tree"].columns, owner)
        one_of(level, owners, "level")
        key = owners[level]
    elif key is None:
        key = next(iter(found)) if len(found) == 1 else KEY
    one_of(key, found, "key")
    return key, found[key]


@dataclass(frozen=True)
class Result:
    """One result in an AnnData, which may have been subset since. Structures are looked up by name."""

    adata: AnnData
    key: str
    record: Mapping[str, Any]
    parts: pd.Categorical | None = None
    """Where results were joined, the one that each cell came from."""

    @classmethod
    def find(cls, data: Data, table_key: str | None, *, key: str | None = None, level: str | None = None) -> Self:
        """Find the result with this key, or with this level."""
        adata = table_of(data, table_key)
        if not adata.n_obs:
            raise InputError("The AnnData has no cells.")
        key, record = record_of(adata.uns, key, level)
        return cls(adata, key, record, joined_parts(adata, key, record))

    @classmethod
    def owning(cls, data: Data, table_key: str | None, slot: str, tool: str) -> Self:
        """Find the result from which a tool derived a slot, such as "obs/border_distance"."""
        for key, record in records(table_of(data, table_key).uns).items():
            if slot in record.get("derived", []):
                return cls.find(data, table_key, key=key)
        raise InputError(f"There is no {slot}. Run `hs.tl.{tool}` on this AnnData first.")

    @property
    def levels(self) -> list[str]:
        """Return the levels' columns in `obs`, finest first."""
        return list(self.record["tree"].columns)

    def param(self, name: str) -> Any:
        """Return a parameter of the fit, or None where it was not set."""
        value = self.record["params"].get(name)
        if name == "library_key" and self.parts is not None and value not in self.adata.obs:
            return self.key + ORIGIN
        return value

    def labels(self, level: str) -> pd.Categorical:
        """Return the cells' structures."""
        return complete_labels(self.adata, level, "level")

    def soft(self, level: str) -> pd.DataFrame:
        """Return the soft assignments, with the columns that they were stored with."""
        if f"{level}_soft" not in self.adata.obsm:
            raise InputError(f"`obsm['{level}_soft']` is gone. Run `hs.tl.hierarchy` or `hs.tl.predict` again.")
        return self.adata.obsm[f"{level}_soft"]

    def confidence(self, level: str) -> np.ndarray:
        """Return each cell's largest soft assignment."""
        return self.soft(level).to_numpy().max(axis=1)

    def count(self, groups: np.ndarray, level: str) -> np.ndarray:
        """Return groups × structures of cells, from each row's group."""
        labels = self.labels(level)
        shape = int(groups.max()) + 1, len(labels.categories)
        return crosstab(groups, labels.codes, shape, self.adata.obs.get(ROW_SIZES)).astype(int)

    def parent_level(self, level: str) -> str | None:
        """Return the next coarser level."""
        parent_levels = dict(pairwise(self.levels))
        return parent_levels.get(level)

    def parents(self, level: str) -> pd.Series:
        """Return the parent of each structure that has cells, or "" at the top."""
        labels = self.labels(level)
        above = self.parent_level(level)
        if above is None:
            return pd.Series("", index=labels.categories, dtype=object)
        coarse = self.labels(above)
        parent_code = np.empty(len(labels.categories), int)
        parent_code[labels.codes] = coarse.codes
        in_other_parent = parent_code[labels.codes] != coarse.codes
        if in_other_parent.any():
            raise InputError(
                f"{listing(labels[in_other_parent].unique())} of `obs[{level!r}]` lie in more than one structure of "
                f"`obs[{above!r}]`. Change labels with `hs.tl.rename`, which keeps them nested."
            )
        return pd.Series(coarse.categories[parent_code], index=labels.categories, dtype=object)

    def ancestors(self) -> pd.DataFrame:
        """Return a row for each finest structure that has cells, with its structure at each level."""
        names = pd.Series(self.labels(self.levels[0]).categories)
        columns = {}
        for level in self.levels:
            columns[level] = names
            names = names.map(self.parents(level))
        return pd.DataFrame(columns)

    @property
    def of_spots(self) -> bool:
        """Say whether a row holds several cells: it has fractions, or comes from Visium."""
        return bool(self.param("proportions_key")) or "in_tissue" in self.adata.obs

    def level_of(self, structure: str, level: str | None) -> str:
        """Return the level that has this structure."""
        known: list[str] = []
        levels = []
        for candidate in [level] if level else self.levels:
            names = self.labels(candidate).categories
            known.extend(names)
            if structure in names:
                levels.append(candidate)
        one_of(structure, known, "structure")
        if len(levels) > 1:
            raise InputError(f"{structure!r} is a structure at the levels {listing(levels)}. Pass `level=`.")
        return levels[0]

    def colors(self, level: str) -> pd.Series:
        """Return each structure's colour: that of scanpy's slot, which the user may have changed, or else the fit's."""
        chosen = slot_colors(self.adata, level)
        colors = stored_colors(self.record, level) if chosen is None else chosen
        return colors.reindex(self.labels(level).categories, fill_value="#999999")

    def samples(self) -> pd.Categorical:
        """Return each cell's sample."""
        library_key = self.param("library_key")
        if self.parts is None:
            return read_samples(self.adata, library_key)
        if library_key == self.key + ORIGIN:
            return self.parts
        return samples_apart(read_samples(self.adata, library_key), self.parts)

    def layout(self) -> Layout:
        """Return the coordinates and the samples."""
        layout = Layout.read(self.adata, self.adata, self.param("spatial_key"), None)
        return replace(layout, samples=self.samples(), library_key=self.param("library_key"))

    def graph(self, data: Data) -> Graph:
        """Return the stored graph, or a new one where it is gone or stale."""
        if self.parts is None:
            return Graph.obtain(data, self.adata, self.param("spatial_key"), self.param("library_key") or False)
        obs = pd.DataFrame({"sample": self.samples()}, np.arange(self.adata.n_obs).astype(str))
        apart = AnnData(obs=obs, obsm={"spatial": self.layout().xy})
        return Graph.obtain(apart, apart, "spatial", "sample")

    @property
    def types_key(self) -> str | None:
        """Return the slot of the fit's cell types or fractions. After a fit on expression, the usual column serves."""
        usual = CELL_TYPE if CELL_TYPE in self.adata.obs else None
        return self.param("proportions_key") or self.param("cell_type_key") or usual

    def cell_types(self) -> CellTypes:
        """Return those types."""
        if self.types_key is None:
            raise InputError(
                f"This needs cell types, and the fit had none. Put them in `obs[{CELL_TYPE!r}]`, or describe the "
                "structures by their genes with `hs.tl.markers`."
            )
        return CellTypes.read(self.adata, self.types_key, self.param("proportions_key"))

    def split(self, parts: Sequence[np.ndarray]) -> Iterator[Self]:
        """Yield the labels, the coordinates and the colours of each part's rows, without touching anything larger."""
        xy = self.layout().xy
        colors = {f"{level}_colors": self.colors(level).to_numpy() for level in self.levels}
        obs = pd.DataFrame({level: self.labels(level) for level in self.levels})
        library_key = self.record["params"].get("library_key")
        if library_key:
            obs[library_key] = self.samples()
        if "in_tissue" in self.adata.obs:
            obs["in_tissue"] = 1
        for rows in parts:
            part = AnnData(
                obs=obs.iloc[rows].set_axis(rows.astype(str)),
                obsm={self.param("spatial_key"): xy[rows]},
                uns={self.key: self.record, **colors},
            )
            yield type(self)(part, self.key, self.record)

    def require_shared(self) -> None:
        """Refuse to compare samples whose structures are their own."""
        if self.param("per_sample") and not self.param("aligned"):
            raise InputError("Each sample was fitted alone, so its structures are its own. Run `hs.tl.align` first.")

    def soft_of_labels(self) -> tuple[list[str], np.ndarray]:
        """Return the finest structures that have cells, and their columns of the soft assignments."""
        names = list(self.labels(self.levels[0]).categories)
        soft = self.soft(self.levels[0])
        unknown = [name for name in names if as_column(name) not in soft]
        if unknown:
            raise InputError(
                f"{listing(unknown)} were named outside `hs.tl.rename`. Run `hs.tl.predict(adata, adata)`."
            )
        return names, soft[[as_column(name) for name in names]].to_numpy()


def stored_colors(record: Mapping[str, Any], level: str) -> pd.Series:
    """Return the colour that the record gives each structure."""
    of_clusters = record["colors"][level].astype(str)
    of_structures = of_clusters.groupby(record["tree"][level], observed=True).first()
    return of_structures.rename(index=str)


def slot_colors(adata: AnnData, key: str) -> pd.Series | None:
    """Return the colours that scanpy's convention gives the categories of a column, if it has them."""
    column = adata.obs[key]
    slot = adata.uns.get(f"{key}_colors", [])
    if isinstance(column.dtype, pd.CategoricalDtype) and len(slot) == len(column.cat.categories):
        return pd.Series(list(slot), index=[as_text(name) for name in column.cat.categories])
    return None
