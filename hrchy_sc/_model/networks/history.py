"""The record of a training."""

from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor

Terms = dict[tuple[int, str], Tensor]
"""The value of each (level, term) of the loss in one step."""

History = dict[tuple[int, str], np.ndarray]
"""The same at each step."""


def history_of(steps: Sequence[Mapping[tuple[int, str], float]]) -> History:
    """Turn the values of each step into an array for each term."""
    if not steps:
        return {}
    return {key: np.array([step[key] for step in steps], np.float32) for key in steps[0]}
