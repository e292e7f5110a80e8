"""One structure's share, compared between conditions."""

import numpy as np
import pandas as pd
from scipy import stats

from .design import design
from .permutation import permutation_test

_COLUMNS = ["effect", "ci_low", "ci_high", "p_value"]


def compare_shares(share: np.ndarray, variables: pd.DataFrame, pairs: np.ndarray | None = None) -> pd.DataFrame:
    """Test each category of the first variable against its first, adjusting for the others and for pairs.

    The model is of arcsin √share, which evens out the variance and, unlike a logit, needs no pseudocount whose
    effect would depend on how many cells a patient has. Each test sees only the patients of its two conditions.
    """
    condition = variables.iloc[:, 0].array
    covariates, _ = design(variables.iloc[:, 1:])
    rows = np.column_stack([np.arcsin(np.sqrt(share)), condition.codes > 0, covariates])
    table = np.full((len(condition.categories) - 1, len(_COLUMNS)), np.nan)
    for code in range(1, len(condition.categories)):
        reference, other = np.flatnonzero(condition.codes == 0), np.flatnonzero(condition.codes == code)
        if pairs is None:
            compared = rows[np.concatenate([reference, other])]
            smaller = min(len(reference), len(other))
        else:
            _, first, second = np.intersect1d(pairs[reference], pairs[other], return_indices=True)
            compared = rows[other[second]] - rows[reference[first]]
            smaller = len(compared)
        if smaller > 1:
            test = permutation_test(compared[:, 0], compared[:, 1], compared[:, 2:], paired=pairs is not None)
            margin = stats.t.isf(0.025, test.freedom) * test.error
            table[code - 1] = test.effect, test.effect - margin, test.effect + margin, test.p_value
    return pd.DataFrame(table, index=condition.categories[1:], columns=_COLUMNS)
