"""The cells and the structures of the interactive map, as the plain values that its script reads."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from hrchy_sc._geometry.neighbors import spacing
from hrchy_sc._geometry.outlines import Piece, rings_of
from hrchy_sc._result.colors import hex_color
from hrchy_sc._result.result import Result
from hrchy_sc._stats.enrichment import totals

from .._types import main_type

MOST_CELLS = 1_200_000
"""The most cells that one page holds. Each takes about 12 bytes."""
_GRID_STEPS = np.iinfo(np.uint16).max
"""Coordinates are rounded to this many steps along a sample's longer side, so that they fit in two bytes."""


@dataclass(frozen=True)
class MapSample:
    """One sample. Its cells are in random order, so that any first few are spread evenly."""

    name: str
    n_cells: int
    """Before any thinning."""
    spacing: float
    xy: np.ndarray
    structure: pd.Categorical
    """Each cell's structure at the finest level."""
    cell_type: pd.Categorical | None
    confidence: np.ndarray
    """Levels × cells, in percent."""
    outlines: list[np.ndarray]

    def thinned(self, share: float) -> Self:
        """Keep this share of the sample's cells."""
        kept = slice(int(np.ceil(share * self.n_cells)))
        cell_type = None if self.cell_type is None else self.cell_type[kept]
        return replace(
            self,
            xy=self.xy[kept],
            structure=self.structure[kept],
            cell_type=cell_type,
            confidence=self.confidence[:, kept],
        )

    def encode(self, structures: pd.Index, types: pd.Index) -> dict[str, Any]:
        """Return the sample as JSON values. Its labels become positions in `structures` and `types`."""
        # The outlines' points follow the cells' in one array, and "rings" says how many belong to each ring.
        points = np.concatenate([self.xy, *self.outlines])
        origin = points.min(axis=0)
        extent = points.max(axis=0) - origin
        step = float(extent.max() / _GRID_STEPS) or 1.0
        grid_points = np.rint((points - origin) / step)

        structure_codes = self.structure.set_categories(structures).codes
        encoded_types = None
        if self.cell_type is not None:
            type_codes = self.cell_type.set_categories(types).codes + 1  # 0 is a cell without a type
            encoded_types = _encode_integers(type_codes, len(types))
        return {
            "name": self.name,
            "cells": self.n_cells,
            "spacing": self.spacing,
            "origin": origin.tolist(),
            "step": step,
            "size": (extent + self.spacing).tolist(),
            "points": _encode_integers(grid_points, _GRID_STEPS),
            "rings": [len(ring) for ring in self.outlines],
            "structure": _encode_integers(structure_codes, len(structures)),
            "type": encoded_types,
            "confidence": [_encode_integers(values, 100) for values in self.confidence],
        }


def map_samples(result: Result, outlines: Mapping[str, Sequence[Piece]], share: float = 1.0) -> list[MapSample]:
    """Return each sample, with this share of its cells and the outlines of these pieces."""
    layout = result.layout()
    structure = result.labels(result.levels[0])
    cell_type = main_type(result.cell_types()) if result.types_key else None
    confidence = np.rint([100 * result.confidence(level) for level in result.levels]).astype(np.uint8)
    samples = []
    for name, rows in layout.rows().items():
        cell_spacing = spacing(layout.xy[rows, :2])
        n_kept = int(np.ceil(share * len(rows)))
        kept = np.random.default_rng(0).permutation(rows)[:n_kept]
        sample = MapSample(
            name=name,
            n_cells=len(rows),
            spacing=cell_spacing,
            xy=layout.xy[kept, :2],
            structure=structure[kept],
            cell_type=None if cell_type is None else cell_type[kept],
            confidence=confidence[:, kept],
            outlines=rings_of(outlines[name], cell_spacing / 4),
        )
        samples.append(sample)
    return samples


def type_counts(result: Result) -> pd.DataFrame:
    """Return the numbers of cells, as finest structures × cell types. There are no columns without types."""
    labels = result.labels(result.levels[0])
    if not result.types_key:
        return pd.DataFrame(index=labels.categories)
    types = result.cell_types()
    counts = totals(types.in_order(types.shown), labels.codes)
    return pd.DataFrame(counts, index=labels.categories, columns=types.shown)


def with_markers(nodes: pd.DataFrame, markers: Mapping[tuple[str, str], list[str]]) -> pd.DataFrame:
    """Add a column "markers" to the table of `get.tree`, from the names for each level and structure."""
    structures = zip(nodes["level"], nodes["structure"], strict=True)
    return nodes.assign(markers=[markers.get(structure, []) for structure in structures])


def map_data(
    samples: Sequence[MapSample],
    nodes: pd.DataFrame,
    ancestors: pd.DataFrame,
    counts: pd.DataFrame,
    type_colors: pd.Series,
    unit: str,
) -> dict[str, Any]:
    """Return all that the script reads.

    `nodes` is the table of `get.tree`, and may have `support` and `markers`. `ancestors` has each finest structure's
    name at each level, and `counts` its cell types.
    """
    share = min(MOST_CELLS / sum(sample.n_cells for sample in samples), 1)
    finest = pd.Index(ancestors.iloc[:, 0])
    return {
        "levels": list(ancestors),
        "unit": unit,
        "types": [{"name": name, "color": hex_color(type_colors[name])} for name in counts],
        "counts": counts.reindex(finest, fill_value=0).round(1).to_numpy().tolist(),
        "nodes": [_node(node, ancestors) for node in nodes.to_dict("records")],
        "samples": [sample.thinned(share).encode(finest, counts.columns) for sample in samples],
    }


def _node(node: Mapping[str, Any], ancestors: pd.DataFrame) -> dict[str, Any]:
    """Describe one structure. Its "members" are the positions of the finest structures inside it."""
    support = node.get("support", np.nan)
    markers = node.get("markers")
    return {
        "name": node["structure"],
        "level": list(ancestors).index(node["level"]),
        "color": hex_color(node["color"]),
        "cells": int(node["n_cells"]),
        "share": float(node["fraction"]),
        "patients": int(node["n_patients"]),
        "support": None if np.isnan(support) else float(support),
        "markers": markers if isinstance(markers, list) else [],
        "members": np.flatnonzero(ancestors[node["level"]] == node["structure"]).tolist(),
    }


def _encode_integers(values: np.ndarray, largest: int) -> dict[str, Any]:
    """Encode whole numbers as base64, in one byte each or, if `largest` needs it, two."""
    wide = largest > np.iinfo(np.uint8).max
    packed = values.astype("<u2" if wide else "u1").tobytes()
    return {"wide": wide, "text": base64.b64encode(packed).decode()}
