"""Checks that name the odd samples of a cohort."""

import numpy as np
import pandas as pd

from hrchy_sc._geometry.neighbors import spacing
from hrchy_sc._result.result import Result

# An outlier lies this many robust standard deviations from the median of at least so many samples.
_OUTLIER = 3.5
_ENOUGH_SAMPLES = 5


def measure_samples(result: Result) -> pd.DataFrame:
    """Return a row of measures for each sample."""
    layout, finest = result.layout(), result.levels[0]
    cells = pd.DataFrame({"confidence": result.confidence(finest)})
    cells["untyped"] = ~result.cell_types().known if result.types_key else np.nan
    cells["novel"] = np.asarray(result.adata.obs.get(f"{finest}_novel", np.nan))
    by_sample = cells.groupby(layout.samples, observed=True)
    table = by_sample.mean().assign(n_cells=by_sample.size())
    table["spacing"] = [spacing(layout.xy[rows, :2]) for rows in layout.rows().values()]
    return table.rename_axis("sample").reset_index().astype({"sample": object})


def with_remarks(samples: pd.DataFrame, shares: np.ndarray, types: np.ndarray | None) -> pd.DataFrame:
    """Add what is odd about each sample. `shares` is samples × structures, and `types` samples × cell types."""
    sizes, spacings = samples["n_cells"], samples["spacing"] / samples["spacing"].median()
    checks = {
        "few cells": sizes < max(sizes.median() / 10, 50),
        "many cells without a type": samples["untyped"] > 0.2,
        "many cells that fit no known structure": samples["novel"] > 0.1,
        "cells much nearer or farther apart than in the others (another unit?)": (spacings > 2.5) | (spacings < 0.4),
        "uncertain labels": _high(-samples["confidence"].to_numpy(), least=0.02),
        "almost all in one structure": (shares.max(axis=1) > 0.9) & (shares.shape[1] > 2),
    }
    if types is not None:
        roots = np.sqrt(types / np.maximum(types.sum(axis=1, keepdims=True), 1e-12))
        distance = np.linalg.norm(roots - np.median(roots, axis=0), axis=1)
        checks["an unusual mix of cell types"] = _high(distance, least=0.05)
    odd = pd.DataFrame({name: np.asarray(flags) for name, flags in checks.items()})
    return samples.assign(remarks=["; ".join(odd.columns[flags]) for flags in odd.to_numpy()])


def _high(values: np.ndarray, least: float) -> np.ndarray:
    """Say which values are outliers above. The deviation is at least `least`, so that trifles do not count."""
    excess = values - np.median(values)
    deviation = max(1.48 * float(np.median(np.abs(excess))), least)
    return (excess > _OUTLIER * deviation) & (len(values) >= _ENOUGH_SAMPLES)
