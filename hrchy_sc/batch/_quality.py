"""Checks that name the odd samples of a cohort."""

import numpy as np
import pandas as pd

from hrchy_sc._geometry.neighbors import spacing
from hrchy_sc._result.result import Result

# An outlier lies this many robust standard deviations from the median.
_OUTLIER_Z_SCORE = 3.5
_MIN_SAMPLES_FOR_OUTLIERS = 5
# The standard deviation of a normal distribution over its median absolute deviation.
_SD_PER_MAD = 1.48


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
    sizes = samples["n_cells"]
    relative_spacing = samples["spacing"] / samples["spacing"].median()
    has_odd_spacing = (relative_spacing > 2.5) | (relative_spacing < 0.4)
    checks = {
        "few cells": sizes < max(sizes.median() / 10, 50),
        "many cells without a type": samples["untyped"] > 0.2,
        "many cells that fit no known structure": samples["novel"] > 0.1,
        "cells much nearer or farther apart than in the others (another unit?)": has_odd_spacing,
        "uncertain labels": _is_high_outlier(-samples["confidence"].to_numpy(), min_deviation=0.02),
        "almost all in one structure": (shares.max(axis=1) > 0.9) & (shares.shape[1] > 2),
    }
    if types is not None:
        # The Hellinger distance, up to a factor, from the median sample.
        type_shares = types / np.maximum(types.sum(axis=1, keepdims=True), 1e-12)
        roots = np.sqrt(type_shares)
        distance = np.linalg.norm(roots - np.median(roots, axis=0), axis=1)
        checks["an unusual mix of cell types"] = _is_high_outlier(distance, min_deviation=0.05)
    flags = pd.DataFrame({remark: np.asarray(applies) for remark, applies in checks.items()})
    remarks = ["; ".join(flags.columns[row]) for row in flags.to_numpy()]
    return samples.assign(remarks=remarks)


def _is_high_outlier(values: np.ndarray, min_deviation: float) -> np.ndarray:
    """Say which values lie far above the median. `min_deviation` keeps near-identical samples from being flagged."""
    excess = values - np.median(values)
    robust_deviation = _SD_PER_MAD * float(np.median(np.abs(excess)))
    threshold = _OUTLIER_Z_SCORE * max(robust_deviation, min_deviation)
    return (excess > threshold) & (len(values) >= _MIN_SAMPLES_FOR_OUTLIERS)
