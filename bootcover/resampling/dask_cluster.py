"""Running independent pieces of work on a Dask cluster."""

import logging
import pickle
import queue
import sys
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias

from bootcover.errors import BootcoverError

if TYPE_CHECKING:
    from distributed import Client
    from distributed.deploy import Cluster

Scheduler: TypeAlias = "str | Client | Cluster"

# Work is sent as their objects, and its results depend on them.
SHARED_LIBRARIES = ("bootcover", "numpy", "scipy", "pandas", "numba", "pyarrow")
TASKS_PER_THREAD = 2
POLL_SECONDS = 1.0
# A cluster's first workers may be in a queue for any time. Those that are lost get this long to return.
QUIET_WAIT_SECONDS, RETURN_SECONDS = 10.0, 600.0
_KEPT = "Finished work is kept"


def check_scheduler(scheduler: object) -> None:
    if scheduler is None or isinstance(scheduler, str):
        return
    dask = sys.modules.get("distributed")  # whoever has a client has imported it
    if dask is None or not isinstance(scheduler, dask.Client | dask.deploy.Cluster):
        raise BootcoverError(
            f"scheduler must be a Dask client, a cluster or an address, not {type(scheduler).__name__}."
        )
    if (status := getattr(scheduler.status, "name", scheduler.status)) in ("closing", "closed"):
        raise BootcoverError(f"The Dask {type(scheduler).__name__} is {status}. Start another.")
    if scheduler.asynchronous:
        raise BootcoverError("scheduler cannot be asynchronous. Give its address instead.")


def map_cluster(
    function: Callable[[Any], Any], items: Iterable[Any], scheduler: Scheduler, connect_seconds: float
) -> Generator[Any, None, None]:
    """`function` of each item, as they finish. Only a few items per thread are taken ahead."""
    running: set[Any] = set()
    with _connect(scheduler, connect_seconds) as client:
        try:
            yield from _results(client, function, iter(items), running)
        finally:
            if running and client.status == "running":  # a user's client lives on, and would keep them going
                with suppress(OSError, CancelledError):
                    client.cancel(list(running))


def _results(
    client: Any, function: Callable[[Any], Any], items: Iterator[Any], running: set[Any]
) -> Iterator[Any]:
    import cloudpickle

    versions, run = _remote_functions()
    address = getattr(client.scheduler, "address", "")
    ours, workforce = versions(), _Workforce(address)
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    while True:
        with _reaching(client, address):
            n_threads = sum(client.nthreads().values())
        workforce.count(n_threads)
        for item in islice(items, max(0, TASKS_PER_THREAD * max(n_threads, 1) - len(running))):
            # As bytes, which neither the scheduler nor a worker with other versions need open.
            work = cloudpickle.dumps((function, item))
            with _reaching(client, address), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                running.add(future := client.submit(run, work, ours, pure=False))
                future.add_done_callback(finished.put)
        if not running:
            return
        try:
            running.remove(future := finished.get(timeout=POLL_SECONDS))
        except queue.Empty:
            continue
        yield _result(client, address, future, ours)


def _remote_functions() -> tuple[Callable[[], dict[str, str]], Callable[..., Any]]:
    """Nested functions travel by value, so these run on a worker with any bootcover or none."""

    def versions() -> dict[str, str]:
        found = {"Python": "{}.{}".format(*sys.version_info)}
        for name in SHARED_LIBRARIES:
            try:
                found[name] = import_module(name).__version__
            except ImportError:
                found[name] = "missing"
        return found

    def run(work: bytes, expected: dict[str, str]) -> tuple[dict[str, str], str | None, bytes | None]:
        if (found := versions()) != expected:
            return found, None, None
        try:
            function, item = pickle.loads(work)
        except (ImportError, AttributeError) as error:
            return found, str(error), None
        return found, None, pickle.dumps(function(item))

    return versions, run


def _result(client: Any, scheduler: str, future: Any, ours: dict[str, str]) -> Any:
    from distributed import KilledWorker

    with _reaching(client, scheduler):
        error = future.exception()
        theirs, unknown, result = (ours, None, None) if error else future.result()
    if isinstance(error, KilledWorker):
        raise BootcoverError(
            f"One piece of work killed its Dask worker again and again, perhaps for lack of memory. {_KEPT}: "
            "give the workers more, and run it again."
        )
    if error:
        raise error
    if other := [f"{name} {theirs[name]}, not {ours[name]}" for name in ours if theirs[name] != ours[name]]:
        raise BootcoverError(f"A Dask worker has {'; '.join(other)}. Install the same versions on each.")
    if result is None:
        raise BootcoverError(f"A Dask worker cannot load the work ({unknown}). Install your code on each.")
    return pickle.loads(result)


class _Workforce:
    """Waits for workers, but not in silence, and not for ever once all have gone."""

    def __init__(self, scheduler: str) -> None:
        self._scheduler, self._last_seen = scheduler, time.monotonic()
        self._had_some = self._warned = False

    def count(self, n_threads: int) -> None:
        if n_threads:
            self._last_seen, self._had_some, self._warned = time.monotonic(), True, False
        waited = time.monotonic() - self._last_seen
        if self._had_some and not n_threads and waited > RETURN_SECONDS:
            raise BootcoverError(
                f"The Dask cluster at {self._scheduler!r} has lost all its workers. {_KEPT}: start some, "
                "and run it again."
            )
        if waited > QUIET_WAIT_SECONDS and not self._warned:
            self._warned = True
            warnings.warn(f"Waiting for workers to join the cluster at {self._scheduler!r}.", stacklevel=2)


@contextmanager
def _reaching(client: Any, scheduler: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # A client that is closing fails in many ways, some of them a bare Exception.
        if client.status == "running" and not isinstance(error, OSError | CancelledError):
            raise
        raise BootcoverError(
            f"The Dask scheduler at {scheduler!r} was lost. {_KEPT}: run it again to resume."
        ) from None


@contextmanager
def _connect(scheduler: Scheduler, seconds: float) -> Iterator[Any]:
    """A client that the user gives stays open."""
    try:
        from distributed import Client
    except ImportError:
        raise BootcoverError("A scheduler needs Dask: install bootcover[dask].") from None
    if isinstance(scheduler, Client):
        yield scheduler
        return
    try:
        client = Client(scheduler, timeout=seconds, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BootcoverError(f"No Dask scheduler answers at {scheduler!r}: {error}") from None
    try:
        yield client
    finally:
        # Closing cancels any attempt to reconnect, which Dask logs with a traceback.
        log = logging.getLogger("distributed.client")
        was_disabled, log.disabled = log.disabled, True
        try:
            client.close()
        finally:
            log.disabled = was_disabled
