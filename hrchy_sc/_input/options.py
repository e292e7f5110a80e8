"""Checks of plain options."""

from collections.abc import Collection
from numbers import Integral, Real

import numpy as np

from hrchy_sc._messages import InputError, listing

Rng = int | np.random.Generator | None


def whole_number(value: object, option: str, least: int = 1, most: int | None = None) -> int:
    """Return a count, or refuse it."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"`{option}` must be a whole number of at least {least}, not {value!r}.")
    if most is not None and int(value) > most:
        raise InputError(f"`{option}` is {int(value):,}, and the limit is {most:,}.")
    return int(value)


def positive(value: object, option: str, most: float = np.inf) -> float:
    """Return a finite number above zero, or refuse it."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf or float(value) > most:
        limit = f" and at most {most:g}" if most < np.inf else ""
        raise InputError(f"`{option}` must be a number above 0{limit}, not {value!r}.")
    return float(value)


def one_of(value: object, allowed: Collection[str], option: str) -> None:
    """Refuse a value that is not among the allowed."""
    if not isinstance(value, str) or value not in allowed:
        raise InputError(f"`{option}` must be one of {listing(allowed, 30)}, not {value!r}.")


def seed_of(rng: Rng) -> int:
    """Return the seed itself, or one drawn from a generator, so that it can be stored."""
    if rng is None or isinstance(rng, np.random.Generator):
        return int(np.random.default_rng(rng).integers(2**31))
    return whole_number(rng, "rng", least=0, most=2**63 - 1)
