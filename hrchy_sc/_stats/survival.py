"""Cox regression and the log-rank test, on statsmodels, with NaN where the data allow no estimate."""

import warnings
from collections.abc import Hashable

import numpy as np
import pandas as pd
from scipy import optimize, stats
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import survdiff

from .design import design, estimable, is_continuous
from .permutation import permutation_test

# A standard error above this, for a standardised variable, is that of an estimate that diverges.
_DIVERGED = 20


def log_rank(time: np.ndarray, event: np.ndarray, group: np.ndarray) -> float:
    """Return the p-value of equal survival in all groups. Groups of one patient are left out."""
    sizes = np.bincount(group, minlength=1)
    kept = sizes[group] > 1
    n_groups = len(np.unique(group[kept]))
    if n_groups < 2 or not event[kept].any():
        return np.nan
    with warnings.catch_warnings(action="ignore"):
        try:
            statistic, _ = survdiff(time[kept], event[kept], group[kept])
        except np.linalg.LinAlgError:
            return np.nan
        return float(stats.chi2.sf(statistic, n_groups - 1))


def cox(time: np.ndarray, event: np.ndarray, variables: pd.DataFrame) -> pd.DataFrame:
    """Fit Cox's model with Efron's ties. Return a row for each number, and for each category against the first."""
    matrix, terms = design(variables)
    kept, has_events = _informative(event, variables, terms)
    spanning, identifiable = estimable(matrix[kept])

    estimates = np.full((len(terms), 2), np.nan)
    if spanning.any() and event.sum() > spanning.sum():
        columns = matrix[kept][:, spanning]
        spread = columns.std(axis=0)
        standardised = (columns - columns.mean(axis=0)) / spread
        estimates[spanning] = _fit(time[kept], event[kept], standardised) / spread[:, None]
    estimates[~(has_events & identifiable)] = np.nan

    coefficient, error = estimates.T
    margin = stats.norm.isf(0.025) * error
    table = pd.DataFrame(terms, columns=["variable", "category"])
    with np.errstate(all="ignore"):
        table["hazard_ratio"] = np.exp(coefficient)
        table["ci_low"] = np.exp(coefficient - margin)
        table["ci_high"] = np.exp(coefficient + margin)
        table["p_value"] = 2 * stats.norm.sf(abs(coefficient / error))
    return table


def _informative(
    event: np.ndarray, variables: pd.DataFrame, terms: list[tuple[Hashable, str]]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks of the patients to fit on, and of the terms whose two groups have an event and two patients."""
    kept = np.ones(len(event), bool)
    has_events = np.ones(len(terms), bool)
    for name, values in variables.items():
        if is_continuous(values) and values.nunique() != 2:
            continue
        by_group = pd.Series(event, index=values.index).groupby(values, observed=True)
        # The hazard of a group without deaths is 0, which takes its patients out of every risk set.
        kept &= by_group.transform("any").to_numpy()
        usable = by_group.any() & (by_group.size() > 1)
        for i, (variable, category) in enumerate(terms):
            if variable == name:
                # A number with two values has no category: its term is the larger one against the smaller.
                has_events[i] = usable.iloc[0] and usable.get(category, usable.iloc[-1])
    return kept, has_events


def permutation_p(
    time: np.ndarray, event: np.ndarray, values: np.ndarray, covariates: pd.DataFrame, n_tests: int = 1
) -> float:
    """Return the p-value of a variable from permutations of the martingale residuals of the covariates' Cox model.

    Their sum with the variable is Cox's score statistic, and for two groups without covariates that of the log-rank
    test. Its normal approximation fails where a few patients hold most of a structure.
    """
    matrix, _ = design(covariates)
    spanning, _ = estimable(matrix)
    matrix = matrix[:, spanning]
    residuals = _martingale_residuals(time, event, matrix)
    return permutation_test(residuals, values, matrix, studentise=False, n_tests=n_tests).p_value


def _martingale_residuals(time: np.ndarray, event: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return each patient's events less those that Cox's model expects, with Breslow's baseline hazard."""
    risk = np.ones(len(time))
    if matrix.size and event.any():
        standardised = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
        coefficients = _maximise(_cox_model(time, event, standardised)).x
        risk = np.exp(np.clip(standardised @ coefficients, -30, 30))
    _, time_code = np.unique(time, return_inverse=True)
    risk_leaving = np.bincount(time_code, risk)
    risk_remaining = risk_leaving[::-1].cumsum()[::-1]
    cumulative_hazard = np.cumsum(np.bincount(time_code, event) / risk_remaining)
    return event - risk * cumulative_hazard[time_code]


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
    estimates = np.column_stack([found.x, errors])
    finite = converged & (errors < _DIVERGED)
    estimates[~finite] = np.nan
    return estimates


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
