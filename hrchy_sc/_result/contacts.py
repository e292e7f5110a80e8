"""How much structures touch, against what their sizes would give."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from .features.geometry import Geometry
from .result import Result


@dataclass(frozen=True)
class Contacts:
    """Cases × structures × structures, symmetric. A pair that a case does not have is NaN."""

    length: np.ndarray
    expected: np.ndarray
    """The case's whole border, shared out among the pairs by the product of their sizes."""
    log2_ratio: np.ndarray

    @classmethod
    def of(cls, result: Result, level: str, geometry: Geometry) -> Self:
        """Add up the borders of the finest structures."""
        labels = result.labels(level)
        count = len(labels.categories)
        structure_of_finest = labels.categories.get_indexer(result.ancestors()[level])
        membership = np.eye(count)[structure_of_finest]
        off_diagonal = 1 - np.eye(count)
        length = (membership.T @ geometry.border_lengths @ membership) * off_diagonal

        sizes = result.count(geometry.case, level).astype(float)
        size_products = sizes[:, :, None] * sizes[:, None] * off_diagonal
        total_length = length.sum(axis=(1, 2), keepdims=True)
        total_product = size_products.sum(axis=(1, 2), keepdims=True)
        expected = total_length * size_products / np.maximum(total_product, 1)
        # One cell's width is added to both, so that structures that never touch get a finite value.
        width = geometry.cell_width[:, None, None]
        log2_ratio = np.log2((length + width) / (expected + width))

        present = sizes >= geometry.min_cells
        has_pair = present[:, :, None] & present[:, None] & (off_diagonal > 0)
        return cls(
            length=np.where(has_pair, length, np.nan),
            expected=np.where(has_pair, expected, np.nan),
            log2_ratio=np.where(has_pair, log2_ratio, np.nan),
        )

    def table(self, parents: pd.Series, cases: pd.Index) -> pd.DataFrame:
        """Return a row for each case and ordered pair that it has."""
        index = np.nonzero(~np.isnan(self.length))
        case, first, second = index
        parent = parents.to_numpy()
        own_border = np.nansum(self.length, axis=2)[case, first]
        return pd.DataFrame(
            {
                "case": pd.Categorical.from_codes(case, cases),
                "structure": pd.Categorical.from_codes(first, parents.index),
                "other": pd.Categorical.from_codes(second, parents.index),
                "parent": parent[first],
                "other_parent": parent[second],
                "same_parent": parent[first] == parent[second],
                "length": self.length[index],
                "expected": self.expected[index],
                "log2_ratio": self.log2_ratio[index],
                "share_of_border": self.length[index] / np.where(own_border, own_border, np.nan),
            }
        )
