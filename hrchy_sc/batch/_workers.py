"""Running one task for each file, here or on a dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from joblib import Parallel, delayed, parallel_config

from hrchy_sc._messages import InputError, progress_bar
from hrchy_sc._model.driver import Map


@contextmanager
def workers(scheduler: str | None, shown: bool) -> Iterator[Map]:
    """Yield a map that runs on the scheduler's workers or, without one, on joblib's backend: one file at a time."""

    def each(description: str, function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> list[Any]:
        tasks, results = [delayed(function)(*arguments) for arguments in calls], []
        with progress_bar(len(tasks), description, shown) as bar:
            for result in Parallel(return_as="generator", batch_size=1)(tasks):
                results.append(result)
                bar.update()
        return results

    with ExitStack() as stack:
        if scheduler is not None:
            stack.enter_context(_connect(scheduler))
            stack.enter_context(parallel_config(backend="dask", n_jobs=-1))
        yield each


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("A scheduler needs dask.distributed. Install the extra `dask` of hrchy_sc.") from error
    try:
        return Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"No dask scheduler answers at {scheduler}. Start one with `dask scheduler`.") from error
