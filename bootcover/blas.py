"""Holding BLAS to one thread."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any


@cache
def _thread_pools() -> Any:
    # Finding the libraries takes milliseconds, so do it once, with SciPy's own BLAS loaded.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """More threads would multiply with the workers, change the rounding, and slow thin matrices down."""
    return _thread_pools().limit(limits=1)
