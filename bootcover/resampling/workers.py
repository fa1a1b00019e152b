"""Running independent pieces of work on threads, processes or a Dask cluster."""

import os
import signal
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack
from numbers import Integral
from typing import Any, TypeVar

from bootcover.blas import one_blas_thread
from bootcover.errors import BootcoverError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Less remaining work than this does not repay importing joblib and starting threads.
WORTH_THREADS_SECONDS = 0.15
PROGRESS_DELAY_SECONDS = 2.0
CONNECT_SECONDS = 10


def resolve_jobs(n_jobs: int | None) -> int:
    """The number of workers. None and -1 mean the cores that affinity, cgroups and Slurm allow."""
    if n_jobs is None or n_jobs == -1:
        import joblib

        cores = joblib.cpu_count()
        allocation = os.environ.get("SLURM_CPUS_PER_TASK", "")
        return max(1, min(cores, int(allocation))) if allocation.isdecimal() else cores
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs < 1:
        raise BootcoverError(f"n_jobs must be a whole number of at least 1, not {n_jobs!r}.")
    return int(n_jobs)


def progress_bar(label: str, total: int, *, initial: int = 0, shown: bool = True) -> Any:
    """A tqdm bar on standard error that appears only on long work."""
    from tqdm import tqdm

    return tqdm(
        desc=label,
        total=total,
        initial=initial,
        disable=not shown,
        delay=PROGRESS_DELAY_SECONDS,
        mininterval=0.2 if os.isatty(2) else 10,  # a log file keeps every update
        leave=False,
    )


def map_threads(
    function: Callable[[Item], Result], items: Iterable[Item], *, n_jobs: int, progress: str | None = None
) -> Iterator[Result]:
    """`function` of each item, in order. It must release the GIL to gain from threads.

    The first item runs in the caller's thread: that compiles the kernels, and shows whether the rest is long.
    """
    items = list(items)
    if not items:
        return
    with one_blas_thread(), ExitStack() as stack:
        started = time.perf_counter()
        first = function(items[0])
        long_work = (time.perf_counter() - started) * (len(items) - 1) > WORTH_THREADS_SECONDS
        yield first

        results: Iterator[Result] = map(function, items[1:])
        if long_work and n_jobs > 1 and len(items) > 2:
            from joblib import Parallel, delayed

            threads = Parallel(n_jobs, backend="threading", return_as="generator")
            results = threads(delayed(function)(item) for item in items[1:])
        if not (long_work and progress):
            yield from results
            return
        bar = stack.enter_context(progress_bar(progress, len(items), initial=1))
        for result in results:
            bar.update()
            yield result


def map_processes(
    function: Callable[[Item], Result], items: Iterable[Item], *, n_jobs: int, scheduler: str | None = None
) -> Generator[Result, None, None]:
    """`function` of each item, as they finish, in `n_jobs` processes or on a Dask cluster."""
    if scheduler is None and n_jobs == 1:
        yield from (_call_with_one_blas_thread(function, item) for item in items)
        return
    from joblib import Parallel, delayed, parallel_config

    with warnings.catch_warnings(), ExitStack() as stack:
        # A caller that stops early has its reason, and joblib's advice on unused tasks would only hide it.
        warnings.filterwarnings("ignore", r"\d+ tasks ", UserWarning, "joblib")
        if scheduler is None:
            # No memory maps: they are read-only, and numba would compile its kernels again for them.
            stack.enter_context(parallel_config("loky", max_nbytes=None, initializer=_leave_ctrl_c_to_parent))
        else:
            stack.enter_context(_dask_client(scheduler))
            stack.enter_context(parallel_config("dask"))
        workers = Parallel(n_jobs if scheduler is None else -1, batch_size=1, return_as="generator_unordered")
        yield from workers(delayed(_call_with_one_blas_thread)(function, item) for item in items)


def _call_with_one_blas_thread(function: Callable[[Item], Result], item: Item) -> Result:
    # Set inside the task, because Dask ignores joblib's own limit.
    with one_blas_thread():
        return function(item)


def _leave_ctrl_c_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _dask_client(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise BootcoverError("A scheduler needs Dask: install bootcover[dask].") from None
    try:
        return Client(scheduler, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise BootcoverError(f"No Dask scheduler answers at {scheduler!r}: {error}") from None
