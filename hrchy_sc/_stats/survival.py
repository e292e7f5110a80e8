"""Cox regression and the log-rank test, on statsmodels, with NaN where the data allow no estimate."""

import warnings

import numpy as np
import pandas as pd
from scipy import optimize, stats
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import survdiff

from .design import design, estimable, is_continuous
from .permutation import permutation_test

# A standard error above this, for a variable of unit spread, is that of an estimate on its way to infinity.
_DIVERGED = 20


def log_rank(time: np.ndarray, event: np.ndarray, group: np.ndarray) -> float:
    """Return the p-value of equal survival in all groups. Groups of one patient are left out."""
    kept = np.bincount(group, minlength=1)[group] > 1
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


def permutation_p(
    time: np.ndarray, event: np.ndarray, values: np.ndarray, covariates: pd.DataFrame, n_tests: int = 1
) -> float:
    """Return the p-value of a variable from permutations of the martingale residuals of the covariates' Cox model.

    Their sum with the variable is Cox's score statistic, and for two groups without covariates that of the log-rank
    test. Its normal approximation fails where a few patients hold most of a structure.
    """
    matrix, _ = design(covariates)
    matrix = matrix[:, estimable(matrix)[0]]
    risk = np.ones(len(time))
    if matrix.size and event.any():
        standard = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
        risk = np.exp(np.clip(standard @ _maximise(_cox_model(time, event, standard)).x, -30, 30))
    _, moment = np.unique(time, return_inverse=True)
    at_risk = np.bincount(moment, risk)[::-1].cumsum()[::-1]
    hazard = np.cumsum(np.bincount(moment, event) / at_risk)
    return permutation_test(event - risk * hazard[moment], values, matrix, studentise=False, n_tests=n_tests).p_value


def _fit(time: np.ndarray, event: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return each column's coefficient and standard error, or NaN where the likelihood has no maximum."""
    model = _cox_model(time, event, columns)
    found = _maximise(model)
    with warnings.catch_warnings(action="ignore"):
        try:
            errors = np.sqrt(np.diag(np.linalg.inv(-model.hessian(found.x))))
        except np.linalg.LinAlgError:
            return np.full((columns.shape[1], 2), np.nan)
    converged = np.abs(found.jac).max() < 1e-4
    return np.where(converged & (errors[:, None] < _DIVERGED), np.column_stack([found.x, errors]), np.nan)


def _cox_model(time: np.ndarray, event: np.ndarray, columns: np.ndarray) -> PHReg:
    return PHReg(time, columns, status=event.astype(int), ties="efron")


def _maximise(model: PHReg) -> optimize.OptimizeResult:
    """Take Newton steps within a trust region. statsmodels' own are undamped, and can overshoot for good."""
    with warnings.catch_warnings(action="ignore"):
        return optimize.minimize(
            lambda beta: np.nan_to_num(-model.loglike(beta), nan=np.inf),
            np.zeros(model.exog.shape[1]),
            method="trust-ncg",
            jac=lambda beta: -model.score(beta),
            hess=lambda beta: -model.hessian(beta),
            options={"gtol": 1e-8, "max_trust_radius": 5, "maxiter": 100},
        )
