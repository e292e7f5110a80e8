"""Running one task for each file, here or on a dask cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from joblib import Parallel, delayed

from hrchy_sc._messages import InputError, progress_bar
from hrchy_sc._model.driver import Map

_WORKER_TIMEOUT_SECONDS = 60


@contextmanager
def workers(scheduler: str | None, shown: bool) -> Iterator[Map]:
    """Yield a map that runs on the scheduler's workers or, without one, on joblib's backend: one file at a time.

    The first argument of each call has the `path` of its file.
    """
    with nullcontext() if scheduler is None else _connect(scheduler) as client:

        def map_files(description: str, function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> list[Any]:
            calls = list(calls)
            results = {}
            with progress_bar(len(calls), description, shown) as bar:
                finished = _run_locally(function, calls) if client is None else _run_on_dask(client, function, calls)
                for position, result in finished:
                    results[position] = result
                    bar.update()
            return [results[position] for position in range(len(calls))]

        yield map_files


def _run_locally(function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
    """Yield each call's position and result, in order."""
    parallel = Parallel(return_as="generator", batch_size=1)
    results = parallel(delayed(function)(*arguments) for arguments in calls)
    return enumerate(results)


def _run_on_dask(
    client: Any, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]
) -> Iterator[tuple[int, Any]]:
    """Yield each call's position and result as it finishes.

    This avoids joblib's dask backend, which would wait for ever on a task that kills its workers.
    """
    from distributed import KilledWorker, as_completed

    position_of_future = {}
    for position, arguments in enumerate(calls):
        future = client.submit(_Task(function, arguments), pure=False)
        position_of_future[future] = position
    for future in as_completed(position_of_future, loop=client.loop):
        position = position_of_future[future]
        try:
            yield position, future.result()
        except KilledWorker as error:
            path = calls[position][0].path
            raise InputError(
                f"Every worker that took {path} has died, most likely for lack of memory. "
                "Start fewer workers with a higher `--memory-limit`, or split the file by sample."
            ) from error


class _Task:
    """A call that dask sends as it is, without searching its arguments for other tasks."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._function = function
        self._arguments = arguments

    def __call__(self) -> Any:
        return self._function(*self._arguments)


def _connect(scheduler: str) -> Any:
    """Return a dask client, once the scheduler has a worker."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("A scheduler needs dask.distributed. Install the extra `dask` of hrchy_sc.") from error
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No dask scheduler answers at {scheduler}. The manual's page on files starts one.") from error
    try:
        client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
    except TimeoutError as error:
        client.close()
        raise InputError(
            f"The scheduler at {scheduler} has no worker. The manual's page on files starts one."
        ) from error
    return client
