"""One measure of each case."""

from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True, eq=False)
class Feature:
    """Its values, which are NaN where a case cannot have it, and what it is about."""

    name: str
    values: np.ndarray
    kind: str
    scale: Literal["share", "amount", "size", "plain"]
    """Which transformation evens out its variance."""
    level: str = ""
    structure: str = ""
    parent: str = ""
    relative_to: str = ""
    other: str = ""
    """The second structure of a contact."""
    cell_type: str = ""

    def stabilised(self) -> np.ndarray:
        """Return the values on the scale on which they are tested.

        Unlike a logit, arcsin √share needs no pseudocount, whose effect would depend on how many cells a patient has.
        """
        if self.scale == "share":
            return np.arcsin(np.sqrt(self.values.clip(0, 1)))
        if self.scale == "amount":
            return np.sqrt(self.values)
        if self.scale == "size":
            return np.log(self.values)
        return self.values
