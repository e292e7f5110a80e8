"""Seconds and peak memory of a call, and tables in Markdown."""

import ctypes
import gc
import logging
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context

import psutil
from helpers import fit, small


def warm_up(presets=("default", "paper")):
    """Load what the first fit loads, so that timings leave imports out."""
    logging.disable(logging.WARNING)
    for preset in presets:
        fit(small(), preset=preset)


def seconds(call, repeats=1):
    """The median time of some calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return sorted(times)[repeats // 2]


def cost(call, process=None):
    """Return the seconds, and the resident MB of a process before the call and at its peak."""
    process, done = process or psutil.Process(), threading.Event()
    gc.collect()
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # or memory that an earlier call has freed would hide this one's
    seen = [process.memory_info().rss]

    def watch():
        with suppress(psutil.NoSuchProcess):
            while not done.wait(0.01):
                seen.append(process.memory_info().rss)

    (watcher := threading.Thread(target=watch)).start()
    try:
        return seconds(call), seen[0] / 1e6, max(seen) / 1e6
    finally:
        done.set()
        watcher.join()


def alone(function, *arguments):
    """Call a function in a new process, whose memory has no history."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def show(title, table, digits=3):
    table = table.round(digits).reset_index(drop=table.index.names == [None])
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy(object, na_value="")]
    print(f"\n{title}\n", *(f"| {' | '.join(map(str, row))} |" for row in rows), sep="\n", flush=True)
