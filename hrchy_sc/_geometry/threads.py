"""Work on several samples at once. KD-trees, image filters and sparse products let other threads run."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count

Item = TypeVar("Item")
Value = TypeVar("Value")

# Each thread holds one sample's arrays.
_MOST_THREADS = 8
_NAME = "hrchy_sc"


def in_threads(function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """Return the function of each item, in order."""
    items = list(items)
    # A task that is in a thread already has no further core to spare.
    if len(items) < 2 or threading.current_thread().name.startswith(_NAME):
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(min(cpu_count(), _MOST_THREADS), thread_name_prefix=_NAME)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
