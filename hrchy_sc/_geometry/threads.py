"""Work on several samples at once. KD-trees, image filters and sparse products let other threads run."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count

Item = TypeVar("Item")
Value = TypeVar("Value")

# Each thread holds one sample's arrays.
_MOST_THREADS = 8


def in_threads(function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """Return the function of each item, in order."""
    items = list(items)
    if len(items) < 2:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(min(cpu_count(), _MOST_THREADS))
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
