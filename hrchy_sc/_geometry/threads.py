"""Work on several samples at once. KD-trees, image filters and sparse products let other threads run."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from joblib import cpu_count

# Each thread holds one sample's arrays.
_MOST_THREADS = 8
_NAME = "hrchy_sc"
_WORTH_THREADS = 5000


def in_threads[Item, Value](function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """Return the function of each item, in order."""
    items = list(items)
    if len(items) < 2 or _in_a_pool():
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(min(cpu_count(), _MOST_THREADS), thread_name_prefix=_NAME)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def workers(n_points: int) -> int:
    """Return the `workers` of a KD-tree's query: all cores, where they are free and the points are many."""
    return 1 if n_points < _WORTH_THREADS or _in_a_pool() else -1


@contextmanager
def in_background[Item, Value](function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Iterator[Value]]:
    """Work through the items in one other thread while the block runs. Yield their results, which may need a wait."""
    pool = ThreadPoolExecutor(1, thread_name_prefix=_NAME)
    try:
        yield pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)


def _in_a_pool() -> bool:
    """Say whether this is one of our threads, which has no further core to spare."""
    return threading.current_thread().name.startswith(_NAME)
