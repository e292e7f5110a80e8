"""One feature, compared between conditions or related to a number."""

import numpy as np
import pandas as pd
import scipy  # loads `scipy.stats`, which is slow to import, when it is first used

from .design import design, is_continuous
from .permutation import Test, permutation_test

_COLUMNS = ["effect", "ci_low", "ci_high", "p_value"]


def compare(
    values: np.ndarray, variables: pd.DataFrame, pairs: np.ndarray | None = None, n_tests: int = 1
) -> pd.DataFrame:
    """Test the first variable, adjusting for the others and for pairs.

    A number gets one row. Otherwise each category is tested against the first, on the patients of those two.
    """
    covariates, _ = design(variables.iloc[:, 1:])
    if is_continuous(variables.iloc[:, 0]):
        test = permutation_test(values, variables.iloc[:, 0].to_numpy(float), covariates, n_tests=n_tests)
        return pd.DataFrame([_row(test)], index=variables.columns[:1], columns=_COLUMNS)

    condition = variables.iloc[:, 0].array
    rows = np.column_stack([values, condition.codes > 0, covariates])
    table = np.full((len(condition.categories) - 1, len(_COLUMNS)), np.nan)
    reference = np.flatnonzero(condition.codes == 0)
    for code in range(1, len(condition.categories)):
        other = np.flatnonzero(condition.codes == code)
        if pairs is None:
            compared = rows[np.concatenate([reference, other])]
            smaller_group = min(len(reference), len(other))
        else:
            _, in_reference, in_other = np.intersect1d(pairs[reference], pairs[other], return_indices=True)
            compared = rows[other[in_other]] - rows[reference[in_reference]]
            smaller_group = len(compared)
        if smaller_group < 2:
            continue
        test = permutation_test(
            values=compared[:, 0],
            term=compared[:, 1],
            covariates=compared[:, 2:],
            paired=pairs is not None,
            n_tests=n_tests,
        )
        table[code - 1] = _row(test)
    return pd.DataFrame(table, index=condition.categories[1:], columns=_COLUMNS)


def _row(test: Test) -> tuple[float, ...]:
    margin = scipy.stats.t.isf(0.025, test.freedom) * test.error
    return test.effect, test.effect - margin, test.effect + margin, test.p_value
