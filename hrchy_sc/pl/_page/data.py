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
"""In one page, at about 12 bytes each."""
_GRID = np.iinfo(np.uint16).max


@dataclass(frozen=True)
class MapSample:
    """One sample. Its cells are in random order, so that any first few are spread evenly."""

    name: str
    n_cells: int
    """Before any thinning."""
    spacing: float
    xy: np.ndarray
    structure: pd.Categorical
    """The finest."""
    cell_type: pd.Categorical | None
    confidence: np.ndarray
    """Levels × cells, in percent."""
    outlines: list[np.ndarray]

    def thinned(self, share: float) -> Self:
        """Keep this share of the sample's cells."""
        kept = slice(int(np.ceil(share * self.n_cells)))
        cell_type = None if self.cell_type is None else self.cell_type[kept]
        cells = {"xy": self.xy[kept], "structure": self.structure[kept], "confidence": self.confidence[:, kept]}
        return replace(self, cell_type=cell_type, **cells)

    def encode(self, structures: pd.Index, types: pd.Index) -> dict[str, Any]:
        """Return the arrays as text. Coordinates become steps on a fine grid."""
        points = np.concatenate([self.xy, *self.outlines])
        origin = points.min(axis=0)
        step = float((points.max(axis=0) - origin).max() / _GRID) or 1.0
        on_grid = np.rint((points - origin) / step)
        cell_type = None if self.cell_type is None else self.cell_type.set_categories(types).codes + 1
        return {
            "name": self.name,
            "cells": self.n_cells,
            "spacing": self.spacing,
            "origin": origin.tolist(),
            "step": step,
            "size": (points.max(axis=0) - origin + self.spacing).tolist(),
            "points": _text(on_grid, _GRID),
            "rings": [len(ring) for ring in self.outlines],
            "structure": _text(self.structure.set_categories(structures).codes, len(structures)),
            "type": None if cell_type is None else _text(cell_type, len(types)),
            "confidence": [_text(values, 100) for values in self.confidence],
        }


def map_samples(result: Result, outlines: Mapping[str, Sequence[Piece]], share: float = 1.0) -> list[MapSample]:
    """Return each sample, with this share of its cells and the outlines of these pieces."""
    layout = result.layout()
    structure = result.labels(result.levels[0])
    cell_type = main_type(result.cell_types()) if result.types_key else None
    confidence = np.rint([100 * result.confidence(level) for level in result.levels]).astype(np.uint8)
    samples = []
    for name, rows in layout.rows().items():
        step = spacing(layout.xy[rows, :2])
        kept = np.random.default_rng(0).permutation(rows)[: int(np.ceil(share * len(rows)))]
        rings = rings_of(outlines[name], step / 4)
        cells = layout.xy[kept, :2], structure[kept], None if cell_type is None else cell_type[kept]
        samples.append(MapSample(name, len(rows), step, *cells, confidence[:, kept], rings))
    return samples


def type_counts(result: Result) -> pd.DataFrame:
    """Return the finest structures × cell types. There are no columns without types."""
    labels = result.labels(result.levels[0])
    if not result.types_key:
        return pd.DataFrame(index=labels.categories)
    types = result.cell_types()
    return pd.DataFrame(totals(types.in_order(types.shown), labels.codes), labels.categories, types.shown)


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


def _text(values: np.ndarray, largest: int) -> dict[str, Any]:
    """Encode whole numbers in one byte each or, if they need it, two."""
    wide = largest > np.iinfo(np.uint8).max
    return {"wide": wide, "text": base64.b64encode(values.astype("<u2" if wide else "u1").tobytes()).decode()}
