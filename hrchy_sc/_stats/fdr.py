"""The false discovery rate, where some tests could not be made."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import false_discovery_control


def benjamini_hochberg(p_values: ArrayLike) -> np.ndarray:
    """Adjust the p-values that are not NaN."""
    adjusted = np.array(p_values, float)
    tested = ~np.isnan(adjusted)
    if tested.any():
        adjusted[tested] = false_discovery_control(adjusted[tested])
    return adjusted
