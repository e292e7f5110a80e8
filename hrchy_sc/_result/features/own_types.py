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
            divergence = rel_entr(_frequencies(totals(matrix, labels.codes)), average)
            for name, by_type in zip(labels.categories, divergence, strict=True):
                first = pd.Series(by_type, types.shown).nlargest(_MOST_TYPES)
                self._marking[level, name] = list(first.index[first >= _MARKS * first.iloc[0]])

    def of(self, feature: Feature) -> pd.DataFrame:
        """Return cases × the feature's own types: the one that it is about, or those that mark its structures."""
        if feature.cell_type:
            return self._abundance[[feature.cell_type]]
        first, second = (self._marking.get((feature.level, name), []) for name in (feature.structure, feature.other))
        names = first + second
        return self._abundance[list(dict.fromkeys(names))]


def adjusted_for(variables: pd.DataFrame, abundance: pd.DataFrame) -> pd.DataFrame:
    """Add the types as covariates, under names that no column can have."""
    added = abundance.set_axis(range(1, abundance.shape[1] + 1), axis=1)
    return pd.concat([variables.reset_index(drop=True), added.reset_index(drop=True)], axis=1).set_axis(variables.index)


def _frequencies(counts: np.ndarray) -> np.ndarray:
    return (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)).clip(0, 1)
