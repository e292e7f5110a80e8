"""Cox regression and the log-rank test, on statsmodels, with NaN where the data allow no estimate."""

import warnings

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import survdiff

from .design import design, estimable, is_continuous

# A standard error above this, for a variable of unit spread, is that of an estimate on its way to infinity.
_DIVERGED = 20


def log_rank(time: np.ndarray, event: np.ndarray, group: np.ndarray) -> float:
    """Return the p-value of equal survival in all groups. Groups of one patient are left out."""
    kept = np.bincount(group)[group] > 1
    if len(np.unique(group[kept])) < 2 or not event[kept].any():
        return np.nan
    with warnings.catch_warnings(action="ignore"):
        try:
            return float(
                stats.chi2.sf(survdiff(time[kept], event[kept], group[kept])[0], len(np.unique(group[kept])) - 1)
            )
        except np.linalg.LinAlgError:
            return np.nan


def cox(time: np.ndarray, event: np.ndarray, variables: pd.DataFrame) -> pd.DataFrame:
    """Fit Cox's model with Efron's ties. Return a row for each number, and for each category against the first."""
    matrix, terms = design(variables)
    table = pd.DataFrame(terms, columns=["variable", "category"]).assign(coefficient=np.nan, error=np.nan)
    kept, possible = np.ones(len(time), bool), np.ones(len(terms), bool)
    for name, values in variables.items():
        if not is_continuous(values) or values.nunique() == 2:
            by_group = pd.Series(event, index=values.index).groupby(values, observed=True)
            # The hazard of a group without deaths is 0, which takes its patients out of every risk set.
            kept &= by_group.transform("any").to_numpy()
            enough = by_group.any() & (by_group.size() > 1)
            own = [enough.iloc[0] and enough.get(category, enough.iloc[-1]) for _, category in terms]
            possible &= (table["variable"] != name).to_numpy() | np.array(own, bool)
    spanning, distinct = estimable(matrix[kept])
    if spanning.any() and event.sum() > spanning.sum():
        columns = matrix[kept][:, spanning]
        spread = columns.std(axis=0)
        estimates = _fit(time[kept], event[kept], (columns - columns.mean(axis=0)) / spread)
        table.loc[spanning, ["coefficient", "error"]] = estimates / spread[:, None]
    table.loc[~(possible & distinct), ["coefficient", "error"]] = np.nan

    coefficient, error = table.pop("coefficient"), table.pop("error")
    margin = stats.norm.isf(0.025) * error
    with np.errstate(over="ignore"):
        bounds = {"ci_low": np.exp(coefficient - margin), "ci_high": np.exp(coefficient + margin)}
        return table.assign(
            hazard_ratio=np.exp(coefficient), **bounds, p_value=2 * stats.norm.sf(abs(coefficient / error))
        )


def _fit(time: np.ndarray, event: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return each column's coefficient and standard error."""
    with warnings.catch_warnings(action="ignore"):
        try:
            fitted = PHReg(time, columns, status=event.astype(int), ties="efron").fit()
        except np.linalg.LinAlgError:
            return np.full((columns.shape[1], 2), np.nan)
        estimates = np.column_stack([fitted.params, fitted.bse])
    return np.where(estimates[:, 1:] < _DIVERGED, estimates, np.nan)
