"""A linear model of one structure's share across patients."""

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS

from .design import design, estimable

_COLUMNS = ["effect", "ci_low", "ci_high", "p_value"]


def compare_shares(share: np.ndarray, variables: pd.DataFrame, pairs: np.ndarray | None = None) -> pd.DataFrame:
    """Test each category of the first variable against its first, adjusting for the others and for pairs.

    The model is of arcsin √share, which evens out the variance and, unlike a logit, needs no pseudocount whose
    effect would depend on how many cells a patient has.
    """
    condition = variables.iloc[:, 0]
    table = pd.DataFrame(np.nan, index=condition.cat.categories[1:], columns=_COLUMNS)
    patients = condition.value_counts(sort=False)
    matrix, terms = design(variables)
    data = pd.DataFrame(np.column_stack([np.arcsin(np.sqrt(share)), matrix]))
    # Removing each pair's mean gives the estimates of a model with an intercept for each pair.
    by_pair = data.groupby(np.zeros(len(data)) if pairs is None else pairs)
    centred = (data - by_pair.transform("mean")).round(12).to_numpy()
    spanning, distinct = estimable(centred[:, 1:])
    freedom = len(data) - by_pair.ngroups - spanning.sum()
    if patients.iloc[0] < 2 or freedom < 1 or not spanning.any() or not centred[:, 0].any():
        return table
    model = OLS(centred[:, 0], centred[:, 1:][:, spanning], hasconst=False)
    model.df_resid = freedom
    fitted = model.fit()
    with np.errstate(divide="ignore", invalid="ignore"):
        rows = np.column_stack([fitted.params, fitted.conf_int(), fitted.pvalues])
    for row, j in zip(rows, np.flatnonzero(spanning), strict=True):
        name, category = terms[j]
        if name == condition.name and distinct[j] and patients[category] > 1:
            table.loc[category] = row
    return table
