"""The cell types whose abundance alone might explain what a feature says."""

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from hrchy_sc._stats.enrichment import totals

from ..cohort import Cohort
from ..result import Result
from .feature import Feature

_MOST_TYPES = 3
# A type marks a structure if it adds this share of what the first one adds to the structure's divergence.
_MARKS = 0.2


class OwnTypes:
    """The types that mark each structure, and each case's frequency of them in the whole tissue."""

    def __init__(self, result: Result, cohort: Cohort) -> None:
        types = result.cell_types()
        matrix = types.in_order(types.shown)
        frequencies = _frequencies(totals(matrix, cohort.case))
        self._abundance = pd.DataFrame(np.arcsin(np.sqrt(frequencies)), cohort.values.index, types.shown)
        average = _frequencies(matrix.sum(axis=0)[None])
        self._marking = {}
        for level in result.levels:
            labels = result.labels(level)
            in_structures = _frequencies(totals(matrix, labels.codes))
            divergence = rel_entr(in_structures, average)
            for name, by_type in zip(labels.categories, divergence, strict=True):
                largest = pd.Series(by_type, types.shown).nlargest(_MOST_TYPES)
                marks = largest >= _MARKS * largest.iloc[0]
                self._marking[level, name] = list(largest.index[marks])

    def of(self, feature: Feature) -> pd.DataFrame:
        """Return cases × the feature's own types: the one that it is about, or those that mark its structures."""
        if feature.cell_type:
            return self._abundance[[feature.cell_type]]
        of_structure = self._marking.get((feature.level, feature.structure), [])
        of_other = self._marking.get((feature.level, feature.other), [])
        names = list(dict.fromkeys(of_structure + of_other))
        return self._abundance[names]


def adjusted_for(variables: pd.DataFrame, abundance: pd.DataFrame) -> pd.DataFrame:
    """Add the types as covariates, under names that no column can have."""
    added = abundance.set_axis(range(1, abundance.shape[1] + 1), axis=1)
    # By position, because a patient in several conditions repeats in the index.
    joined = pd.concat([variables.reset_index(drop=True), added.reset_index(drop=True)], axis=1)
    return joined.set_axis(variables.index)


def _frequencies(counts: np.ndarray) -> np.ndarray:
    return (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)).clip(0, 1)
