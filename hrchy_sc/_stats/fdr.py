"""The false discovery rate, where some tests could not be made."""

import numpy as np
from numpy.typing import ArrayLike


def benjamini_hochberg(p_values: ArrayLike) -> np.ndarray:
    """Adjust the p-values that are not NaN."""
    adjusted = np.array(p_values, float)
    tested = np.flatnonzero(~np.isnan(adjusted))
    largest_first = tested[np.argsort(-adjusted[tested])]
    ranks = np.arange(len(tested), 0, -1)
    adjusted[largest_first] = np.minimum.accumulate(adjusted[largest_first] * len(tested) / ranks)
    return adjusted
