"""Holding BLAS to one thread."""

from contextlib import AbstractContextManager
from functools import cache
from threading import Lock
from typing import Any


@cache
def _thread_pools() -> Any:
    # Finding the libraries takes milliseconds, so do it once, with SciPy's own BLAS loaded.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _OneThread:
    """The limit is the whole process's, so the first caller sets it and the last one lifts it."""

    def __init__(self) -> None:
        self._lock, self._n_callers = Lock(), 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_callers:
                self._limit = _thread_pools().limit(limits=1)
            self._n_callers += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._n_callers -= 1
            if not self._n_callers:
                self._limit.restore_original_limits()


_ONE_THREAD = _OneThread()


def one_blas_thread() -> AbstractContextManager[None]:
    """More threads would multiply with the workers, change the rounding, and slow thin matrices down."""
    return _ONE_THREAD
